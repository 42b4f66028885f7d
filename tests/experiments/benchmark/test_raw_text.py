import gzip
import sys
from pathlib import Path

import pytest

from experiments.benchmark import _raw_text, _raw_text_systems
from experiments.benchmark._raw_text import System
from jaxparse.treebank import read


def test_each_text_gives_an_equal_share_in_whole_lines(tmp_path):
    (tmp_path / "a").write_text("a a a\nb b\nc\n")
    (tmp_path / "b.gz").write_bytes(gzip.compress(b"d d d d\ne\n"))
    assert _raw_text.mixed([tmp_path / "a", tmp_path / "b.gz"], 8) == "a a a\nb b\nd d d d\n"


def test_ratios_are_to_spacy_and_for_all_cores_to_one_core():
    spacy, ours = System("spaCy", sys.executable, None), System("en", sys.executable, Path("en"))
    times = {
        spacy: {"one core": [30], "new process": [1], "warm call": [0.006]},
        ours: {"one core": [9, 10, 20], "all cores": [5], "new process": [2], "empty cache": [4]},
    }
    times[ours]["warm call"] = [0.002]
    accuracy = {spacy: {"Words": 99.0}, ours: {"LAS": 80.0, "Test LAS": 81.0}}
    report = _raw_text._report(times, accuracy, 1000, 10, "en_sample")
    assert " | ".join(report.table[1]) == (
        "spaCy | 99.0 | - | - | - | - | - | - | 30.00 s | 33 | - | 1.00 s | - | 6.00 ms"
    )
    assert " | ".join(report.table[2][6:]) == (
        "80.0 | 81.0 | 10.00 s, 3.00x | 100 | 5.00 s, 2.00x | 2.00 s, 0.50x | 4.00 s, 0.25x | "
        "2.00 ms, 3.00x"
    )
    assert report.chart.startswith(b"\x89PNG")


@pytest.mark.parametrize(("name", "published"), [("en_ewt", [(10, False)]), ("en_gum", [])])
def test_a_published_peer_is_drawn_for_its_own_treebank_and_marked(monkeypatch, name, published):
    monkeypatch.setattr(_raw_text, "accuracy_by_speed", lambda points, _: points)
    spacy = System("spaCy", sys.executable, None)
    times = {spacy: {"one core": [10], "new process": [1], "warm call": [1]}}
    points = _raw_text._report(times, {spacy: {}}, 1000, 10, name).chart
    assert [(p.words_per_second, p.is_measured) for p in points] == [(100, True), *published]


def test_spacys_second_sentence_counts_its_heads_from_its_own_start(tmp_path):
    spacy = pytest.importorskip("spacy")
    annotation = {"heads": [0, 2, 2, 2], "deps": ["ROOT", "nsubj", "ROOT", "punct"]}
    annotation["spaces"] = [True, True, False, False]
    doc = spacy.tokens.Doc(spacy.vocab.Vocab(), ["Hi", "She", "left", "."], **annotation)
    (tmp_path / "out").write_text("".join(map(_raw_text_systems.to_conllu, doc.sents)))
    found = [(sentence.text, sentence.heads) for sentence in read(tmp_path / "out")]
    assert found == [("Hi", (0,)), ("She left.", (2, 0, 2))]
