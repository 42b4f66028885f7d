"""The bundled sample is a valid UD treebank with disjoint splits of the documented sizes."""

import subprocess
import sys
from pathlib import Path

import conllu
import pytest

SAMPLE = Path(__file__).parents[2] / "experiments" / "sample" / "UD_English-Sample"
SIZES = {"train": 150, "dev": 25, "test": 25}
MAX_WORDS = 24


def split_path(split):
    return SAMPLE / f"en_sample-ud-{split}.conllu"


def read_split(split):
    return conllu.parse(split_path(split).read_text(encoding="utf-8"))


def udvalidate(*paths):
    pytest.importorskip("udtools", reason="the official validator is in the dev extra")
    # The udvalidate script is on PATH only in an activated environment, so call its entry point.
    entry_point = "import sys; from udtools.cli import main; sys.exit(main())"
    command = [sys.executable, "-c", entry_point, "--lang", "en", "--level", "5", *paths]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_sample_passes_the_official_validator():
    result = udvalidate(*map(split_path, SIZES))
    assert result.returncode == 0, result.stdout + result.stderr


def test_validator_applies_the_english_rules(tmp_path):
    # Only the highest level knows which lemmas are English auxiliaries.
    text = split_path("train").read_text(encoding="utf-8")
    damaged = tmp_path / "damaged.conllu"
    damaged.write_text(text.replace("\twill\tAUX\t", "\twalk\tAUX\t"), "utf-8", newline="\n")
    result = udvalidate(damaged)
    assert result.returncode != 0
    assert "aux-lemma" in result.stdout + result.stderr


@pytest.mark.parametrize(("split", "size"), SIZES.items())
def test_split_has_its_size_and_only_short_sentences(split, size):
    lengths = [
        sum(isinstance(token["id"], int) for token in sentence) for sentence in read_split(split)
    ]
    assert len(lengths) == size
    assert max(lengths) <= MAX_WORDS


@pytest.mark.parametrize("key", ["sent_id", "text"])
def test_no_sentence_is_repeated_within_or_across_splits(key):
    values = [sentence.metadata[key].lower() for split in SIZES for sentence in read_split(split)]
    assert len(set(values)) == len(values)
