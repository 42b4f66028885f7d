"""The bundled samples are valid UD treebanks with disjoint splits of the documented sizes."""

import subprocess
import sys
from pathlib import Path

import conllu
import pytest

SAMPLES = Path(__file__).parents[2] / "experiments" / "sample"
FOLDERS = {"en": "UD_English-Sample", "zh": "UD_Chinese-Sample"}
SPLITS = ("train", "dev", "test")
SIZES = {"en": [150, 25, 25], "zh": [110, 20, 20]}
MAX_WORDS = 24
MAX_CHINESE_CHARACTERS = 32


def split_path(language, split):
    return SAMPLES / FOLDERS[language] / f"{language}_sample-ud-{split}.conllu"


def read_split(language, split):
    return conllu.parse(split_path(language, split).read_text(encoding="utf-8"))


def read_sample(language):
    return [sentence for split in SPLITS for sentence in read_split(language, split)]


def udvalidate(language, *paths):
    pytest.importorskip("udtools", reason="the official validator is in the dev extra")
    # The udvalidate script is on PATH only in an activated environment, so call its entry point.
    entry_point = "import sys; from udtools.cli import main; sys.exit(main())"
    command = [sys.executable, "-c", entry_point, "--lang", language, "--level", "5", *paths]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("language", FOLDERS)
def test_sample_passes_the_official_validator(language):
    result = udvalidate(language, *(split_path(language, split) for split in SPLITS))
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize(
    ("language", "auxiliary", "verb"), [("en", "will", "walk"), ("zh", "想", "走")]
)
def test_validator_applies_the_rules_of_the_language(tmp_path, language, auxiliary, verb):
    # Only the highest level knows which lemmas are a language's auxiliaries.
    text = split_path(language, "train").read_text(encoding="utf-8")
    text = text.replace(f"\t{auxiliary}\tAUX\t", f"\t{verb}\tAUX\t")
    damaged = tmp_path / "damaged.conllu"
    damaged.write_text(text, "utf-8", newline="\n")
    result = udvalidate(language, damaged)
    assert result.returncode != 0
    assert "aux-lemma" in result.stdout + result.stderr


@pytest.mark.parametrize("language", FOLDERS)
def test_splits_have_their_sizes(language):
    assert [len(read_split(language, split)) for split in SPLITS] == SIZES[language]


@pytest.mark.parametrize("language", FOLDERS)
def test_sentences_have_few_words(language):
    for sentence in read_sample(language):
        assert sum(isinstance(token["id"], int) for token in sentence) <= MAX_WORDS


def test_chinese_sentences_have_few_characters():
    for sentence in read_sample("zh"):
        assert len(sentence.metadata["text"]) <= MAX_CHINESE_CHARACTERS


@pytest.mark.parametrize("split", ["dev", "test"])
def test_most_held_out_chinese_words_occur_in_training(split):
    known = {token["form"] for sentence in read_split("zh", "train") for token in sentence}
    forms = [token["form"] for sentence in read_split("zh", split) for token in sentence]
    assert sum(form in known for form in forms) / len(forms) > 0.9


@pytest.mark.parametrize("language", FOLDERS)
@pytest.mark.parametrize("key", ["sent_id", "text"])
def test_no_sentence_is_repeated_within_or_across_splits(language, key):
    values = [sentence.metadata[key].lower() for sentence in read_sample(language)]
    assert len(set(values)) == len(values)
