import json
import unicodedata

import numpy as np
import pytest

from jaxparse import JaxparseError
from jaxparse._models.interface import RESERVED, UNKNOWN
from jaxparse._systems.lexicon import NO_LABEL, Lexicon
from jaxparse.treebank import Sentence
from tests.support import sample, tagged, tiny

RECIPE = tiny("lstm1-fo")


def chain(forms, tags=None, root="root"):
    return tagged(forms, tags, list(range(len(forms))), [root] + ["dep"] * (len(forms) - 1))


def test_odd_forms_are_ordinary_words_also_after_saving():
    forms = ["_", "#", "#tag", "<pad>", "<unk>", "<root>", "a  b", "a\u2028b", "a\u3000b", "10 000"]
    sentence = chain(forms)
    original = Lexicon.collect(RECIPE, [sentence])
    restored = Lexicon(RECIPE, json.loads(json.dumps(original.vocabularies)))
    [before], [after] = original.encode([sentence]), restored.encode([sentence])
    assert sorted(before.words[1:]) == list(range(len(RESERVED), len(RESERVED) + len(forms)))
    np.testing.assert_array_equal(before, after)


def test_case_accents_and_numbers_are_normalised():
    lexicon = Lexicon.collect(RECIPE, [chain(["läser", "3", "läser", "husets"])])
    forms = [unicodedata.normalize("NFD", "LÄSER"), "1,250.5", "huseten", "3rd"]
    [known, tokens] = lexicon.encode([chain(["läser", "3", "husets"]), chain(forms)])
    assert tokens.words.tolist() == [*known.words[:3], UNKNOWN, UNKNOWN]
    assert tokens.prefixes.tolist() == [*known.prefixes, UNKNOWN]
    assert tokens.counts[1:].tolist() == [2, 1, 0, 0]


def test_the_root_label_is_the_treebanks_own_and_is_never_classified():
    misplaced = tagged(["a", "b", "c"], None, [0, 1, 1], ["ROOT", "ROOT", "obj"])
    lexicon = Lexicon.collect(RECIPE, [misplaced])
    assert lexicon.encode_labels(misplaced).tolist() == [NO_LABEL, NO_LABEL, NO_LABEL, 0]
    assert lexicon.decode_labels([2, 0], [0, 0]) == ["obj", "ROOT"]


def test_one_word_sentences_alone_still_give_a_label():
    assert Lexicon.collect(RECIPE, [chain(["Hej"])]).decode_labels([0, 1], [0, 0]) == [
        "root",
        "dep",
    ]


@pytest.mark.parametrize("tags", [["_", "_"], ["NOUN", "_"]])
def test_missing_tags_are_refused_with_the_remedy(tags):
    with pytest.raises(JaxparseError, match=r"UPOS is '_'.*--inputs words"):
        Lexicon.collect(RECIPE, sample("train")).encode([tagged(["a", "b"], tags)])


def test_training_without_tags_needs_a_recipe_that_reads_none():
    untagged = chain(["a", "b"], ["_", "_"])
    with pytest.raises(JaxparseError, match="UPOS is '_'"):
        Lexicon.collect(RECIPE, [untagged])
    lexicon = Lexicon.collect(RECIPE.override(["inputs=words"]), [untagged])
    bare, rich = lexicon.encode([Sentence.from_forms(["a", "b"]), chain(["a", "b"], ["X", "DET"])])
    np.testing.assert_array_equal(bare, rich)


def test_xpos_can_be_the_tags():
    tags = Lexicon.collect(RECIPE.override(["tags=xpos"]), sample("train")).tags
    assert "NN" in tags
    assert "NOUN" not in tags


def test_many_unseen_tags_give_a_warning_and_a_few_do_not():
    lexicon = Lexicon.collect(RECIPE, sample("train"))
    [tokens] = lexicon.encode([tagged(["a"] * 10, ["NEW"] + ["NOUN"] * 9)])
    assert tokens.tags[1] == UNKNOWN
    with pytest.warns(UserWarning, match="UPOS tags were never seen in training"):
        lexicon.encode([tagged(["a", "b"], ["DT", "NN"])])
