"""Confidences, alternatives and kept annotation, against the enumeration of all trees."""

import re

import numpy as np
import pytest
from scipy.special import softmax

from jaxparse import JaxparseError, Parser
from jaxparse.treebank import Sentence, read, write
from tests.decoders import oracle
from tests.support import sample, tagged, tiny, untrained

FORMS = ["She", "reads", "the", "book"]
TAGS = ["PRON", "VERB", "DET", "NOUN"]
RECIPES = {
    "default": ["default"],
    "dense": ["small-data"],
    "pruned": ["biaffine-so", "loss=crf", "decoder.exact_up_to=0", "decoder.candidates=4"],
}
EVERYTHING = {"confidence": True, "keep_annotated": True}


@pytest.fixture(
    scope="module",
    params=[n if n == "default" else pytest.param(n, marks=pytest.mark.slow) for n in RECIPES],
)
def parser(request):
    return untrained(tiny(*RECIPES[request.param]), sample("train"))


@pytest.fixture(scope="module")
def default():
    return untrained(tiny("default"), sample("train"))


def all_parses(parser, sentence):
    [parses] = parser.parse_top_k([sentence], 64, **EVERYTHING)
    return parses


def comment(sentence, key):
    [value] = re.findall(rf"^# {key} = (.*)$", sentence.to_conllu(), re.MULTILINE)
    return float(value)


@pytest.mark.parametrize(
    ("heads", "labels", "fits"),
    [
        ("____", "____", lambda tree: True),
        (["_", "_", 4, "_"], "____", lambda tree: tree[2] == 4),
        ("____", ["_", "ROOT", "_", "_"], lambda tree: tree[1] == 0),
        ("____", ["nsubj", "_", "brand:new", "_"], lambda tree: 0 not in (tree[0], tree[2])),
    ],
)
def test_all_the_fitting_trees_come_ranked_and_their_shares_are_the_confidences(
    parser, heads, labels, fits
):
    given = tagged(FORMS, TAGS, heads, labels)
    parses = all_parses(parser, given)
    projective = parser.recipe.decoder.kind == "eisner"
    trees = [tuple(t[1:]) for t in oracle.all_trees(4, projective=projective, single_root=True)]
    assert sorted(parse.heads for parse in parses) == sorted(filter(fits, trees))

    scores = [comment(parse, "score") for parse in parses]
    assert scores == sorted(scores, reverse=True)
    assert [comment(parse, "rank") for parse in parses] == list(range(1, len(parses) + 1))
    table = np.array([parse.heads for parse in parses])
    for parse in parses:
        assert parse.confidences == pytest.approx(
            softmax(scores) @ (table == parse.heads), abs=1e-3
        )
        assert parse.upos == given.upos
        assert all(old in (None, new) for old, new in zip(given.labels, parse.labels, strict=True))


def test_an_annotation_that_allows_no_tree_is_named(parser, tmp_path):
    write([tagged(FORMS, TAGS), tagged(FORMS, TAGS, [0, 0, "_", "_"])], tmp_path / "file")
    with pytest.raises(JaxparseError, match="file:6: the annotation allows no tree"):
        parser.parse_top_k(read(tmp_path / "file"), 64, **EVERYTHING)
    with pytest.raises(JaxparseError, match="'root' stands exactly where HEAD is 0"):
        all_parses(parser, tagged(FORMS, TAGS, [2, "_", "_", "_"], ["root", "_", "_", "_"]))
    with pytest.raises(ValueError, match="cycle"):
        all_parses(parser, tagged(FORMS, TAGS, [2, 1, "_", "_"]))


def test_a_subtype_of_the_root_label_marks_the_root(parser):
    given = tagged(FORMS, TAGS, ["_"] * 4, ["_", "_", "root:x", "_"])
    assert {(tree.heads[2], tree.labels[2]) for tree in all_parses(parser, given)} == {
        (0, "root:x")
    }


def test_without_being_asked_nothing_given_is_kept_and_no_old_confidence_either(default):
    bare, full = Sentence.from_forms(FORMS), tagged(FORMS, TAGS, [0, 1, 2, 3], ["root", *"abc"])
    best = all_parses(default, bare)[0]
    assert best.upos != full.upos
    for parsed in default.parse([bare, full, best]):
        assert (parsed.heads, parsed.labels, parsed.upos) == (best.heads, best.labels, best.upos)
        assert parsed.confidences == (None,) * 4
        assert "#" not in parsed.to_conllu()
    assert comment(all_parses(default, best)[0], "rank") == 1


def test_the_commands_write_and_rate_confidences(default, run, monkeypatch):
    monkeypatch.setattr(Parser, "load", lambda *_, **__: default)
    partial = tagged(FORMS, TAGS, [2, 0, "_", "_"])
    write([partial.with_metadata(sent_id=1, text=partial.text)], "partial")
    result = run("parse model partial --top-k 64 --confidence --keep-annotated")
    expected = all_parses(default, next(read("partial")))
    assert result.out == "".join(parse.to_conllu() for parse in expected)
    write(sample("dev"), "gold")
    report = run("evaluate model gold --confidence").out
    assert all(part in report for part in ("nsubj", "\nlength", "expected calibration error"))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--confidence", "lstm1-fo cannot give confidences"),
        ("--top-k 0", "from 1 to 100"),
        ("--top-k 101", "from 1 to 100"),
    ],
)
def test_what_cannot_be_given_is_refused_before_the_input_is_read(run, monkeypatch, flags, message):
    margin = untrained(tiny("lstm1-fo"), sample("train"))
    monkeypatch.setattr(Parser, "load", lambda *_, **__: margin)
    result = run("parse model -", flags)
    assert result.status == 1
    assert message in result.err
