import copy
import dataclasses

import conllu
import numpy as np
import pytest

from jaxparse.treebank import MAX_WORDS, Sentence, TreebankError, Word
from tests.treebank.samples import CLEAN, FIRST, ODD_FORMS, SECOND, read_data


def test_with_tree_replaces_two_columns_only(tmp_path):
    [gold] = read_data(tmp_path, SECOND)
    parsed = gold.with_tree(np.array([2, 0], np.int32), np.array(["nsubj", "root"]))
    expected = SECOND.replace("\t0\troot", "\t2\tnsubj").replace("\t1\tadvmod:emph", "\t0\troot")
    assert parsed.to_conllu() == expected
    assert [parsed] == read_data(tmp_path, expected)
    assert {type(value) for value in parsed.heads + parsed.labels} == {int, str}
    assert parsed.location == gold.location
    assert gold.to_conllu() == SECOND


def test_with_tree_can_erase():
    bare = Sentence.from_forms(["a", "b"])
    assert bare.with_tree([2, 0], ["x", "y"]).with_tree([None, None], [None, "_"]) == bare


@pytest.mark.parametrize(
    ("heads", "labels", "cause"),
    [
        ([-1, 0, 1], ["a", "b"], "2 words, got 3 heads and 2 labels"),
        ([0, 3], ["a", "b"], "head 3 is outside 0..2"),
        ([0, -1], ["a", "b"], "head -1"),
        ([0, 1.0], ["a", "b"], "integers"),
        ([0, 1], ["a", "b\tc"], "tab"),
        ([0, 1], ["a", ""], "empty"),
        ([0, 1], ["a", 7], "not a string"),
    ],
)
def test_with_tree_refuses(heads, labels, cause):
    with pytest.raises(TreebankError, match=cause):
        Sentence.from_forms(["a", "b"]).with_tree(heads, labels)


def test_equality_ignores_location(tmp_path):
    first, _, again, _ = read_data(tmp_path, CLEAN * 2)
    assert first.location != again.location
    assert len({first, again, copy.deepcopy(first)}) == 1
    assert [first] != read_data(tmp_path, FIRST.replace("sent_id = 1", "sent_id = 9"))
    with pytest.raises(dataclasses.FrozenInstanceError):
        first.heads = ()


@pytest.mark.parametrize(
    ("forms", "cause"),
    [
        ([], "no words"),
        (["a", ""], "2.* is empty"),
        ([" "], "empty"),
        (["a\tb"], "tab"),
        (["a\nb"], "line break"),
        (["a\r"], "line break"),
        (["\ud800"], "surrogate"),
        (["a", 3], "3, not a string"),
        ([None], "None, not a string"),
        (["w"] * (MAX_WORDS + 1), "limit of 1024 words"),
    ],
)
def test_bad_forms(forms, cause):
    with pytest.raises(TreebankError, match=cause):
        Sentence.from_forms(forms)
    with pytest.raises(TreebankError, match=cause):
        Sentence.from_tokenlist(conllu.TokenList([{"form": form} for form in forms]))


@pytest.mark.parametrize("value", ["Hon läser", None, 3])
def test_things_that_are_not_sentences(value):
    with pytest.raises(TreebankError, match="list of words"):
        Sentence.from_forms(value)
    with pytest.raises(TreebankError, match="TokenList"):
        Sentence.from_tokenlist(value)


def test_tokenlists_agree_with_the_conllu_package(tmp_path):
    [sentence], [tokens] = read_data(tmp_path, SECOND), conllu.parse(SECOND)
    assert sentence.to_tokenlist() == tokens
    assert Sentence.from_tokenlist(tokens) == sentence


def test_tokenlists_are_not_shared():
    [tokens] = conllu.parse(FIRST)
    before = copy.deepcopy(tokens)
    sentence = Sentence.from_tokenlist(tokens)
    sentence.with_tree([0, 1, 1, 1], "abcd").to_tokenlist()[1]["feats"]["Mood"] = "Ind"
    assert tokens == before
    tokens[1]["form"] = "changed"
    assert sentence.to_conllu() == before.serialize()


def test_odd_forms_survive_a_tokenlist():
    sentence = Sentence.from_forms(ODD_FORMS)
    assert Sentence.from_tokenlist(sentence.to_tokenlist()) == sentence


def test_tokens_are_read_by_key():
    tokens = conllu.TokenList([{"upostag": "PRON", "form": "Hon"}, {"head": 0, "form": "går"}])
    sentence = Sentence.from_tokenlist(tokens)
    assert (sentence.upos, sentence.heads) == (("PRON", "_"), (None, 0))


@pytest.mark.parametrize(
    ("token", "metadata", "cause"),
    [
        ({"id": 2}, {}, "'2' where 1"),
        ({"id": "#"}, {}, "id cannot be"),
        ({"lemma": "a\nb"}, {}, "lemma holds"),
        ({"feats": {"a": object()}}, {}, "feats cannot be"),
        ({}, {"text": "two\nlines"}, "metadata"),
    ],
)
def test_bad_tokenlists(token, metadata, cause):
    with pytest.raises(TreebankError, match=cause):
        Sentence.from_tokenlist(conllu.TokenList([{"form": "a", **token}], metadata))


def test_words_are_objects(tmp_path):
    [sentence] = read_data(tmp_path, FIRST)
    cells = "Do", "do", "AUX", "VB", "Mood=Imp", 3, "aux", "3:aux", "Gloss=do=IMP"
    assert sentence[0] == Word(1, *cells, start=None, end=None)
    assert [(w.id, w.form) for w in sentence] == [(1, "Do"), (2, "n't"), (3, "go"), (4, "!")]
    assert (sentence[-1].id, sentence[1:3]) == (4, list(sentence)[1:3])
    with pytest.raises(IndexError):
        sentence[4]


def test_tokens_group_the_words(tmp_path):
    [sentence] = read_data(tmp_path, FIRST)
    tokens = [(token.form, list(token.ids), token.is_multiword) for token in sentence.tokens]
    assert tokens == [("Don't", [1, 2], True), ("go", [3], False), ("!", [4], False)]
    assert sentence.multiword_tokens == sentence.tokens[:1]


@pytest.mark.parametrize("name", ["lemmas", "upos", "xpos", "feats", "labels", "deps", "misc"])
def test_any_column_is_written_back_alone(tmp_path, name):
    [sentence] = read_data(tmp_path, SECOND)
    changed = sentence.with_columns(**{name: np.array(["new", None])})
    assert getattr(changed, name) == ("new", None if name == "labels" else "_")
    assert [changed] == read_data(tmp_path, changed.to_conllu())
    assert changed.with_columns(**{name: getattr(sentence, name)}) == sentence


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"forms": ["a"]}, "unknown column 'forms'"),
        ({"upos": ["X", "X"]}, "2 upos for 1 words"),
        ({"feats": ["a\nb"]}, "line break"),
    ],
)
def test_with_columns_refuses(columns, cause):
    with pytest.raises(TreebankError, match=cause):
        Sentence.from_forms(["a"]).with_columns(**columns)


def test_metadata_is_changed_in_place_or_added(tmp_path):
    [sentence] = read_data(tmp_path, FIRST)
    changed = sentence.with_metadata(genre="news", sent_id=7)
    assert changed.comments == ("# sent_id = 7", *sentence.comments[1:], "# genre = news")
    assert changed.metadata["note"] == "second"


def test_a_corrected_head_loses_its_confidence_and_the_tree_its_rank():
    tree = Sentence.from_forms(["a", "b", "c"]).with_tree([2, 0, 2], ["x", "root", "y"])
    rated = tree.with_columns(confidences=[0.5, 0.6, 0.7]).with_rank(1, -2.0)
    corrected = rated.with_tree([2, 0, 1], rated.labels)
    assert (corrected.confidences, corrected.comments) == ((0.5, 0.6, None), ())
    relabelled = rated.with_tree(rated.heads, ["z", "root", "z"])
    assert (relabelled.confidences, relabelled.comments) == (rated.confidences, rated.comments)


def test_a_corrected_label_or_tag_loses_only_the_confidences_that_speak_of_it():
    kinds = ("confidences", "labelled_confidences", "tag_confidences")
    tree = Sentence.from_forms(["a", "b", "c"]).with_tree([0, 1, 1], ["root", "x", "x"])
    rated = tree.with_columns(**dict.fromkeys(kinds, (0.5, 0.5, 0.5)))
    corrected = rated.with_columns(upos=["X", "_", "_"], labels=["root", "y", "x"], heads=[0, 1, 2])
    assert [getattr(corrected, kind) for kind in kinds] == [
        (0.5, 0.5, None),
        (0.5, None, None),
        (None, 0.5, 0.5),
    ]
    assert rated.without_ratings() == tree
