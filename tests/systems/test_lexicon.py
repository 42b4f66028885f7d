import dataclasses
import json
import unicodedata

import jax
import numpy as np
import pytest

from jaxparse import JaxparseError
from jaxparse._models.interface import RESERVED, UNKNOWN
from jaxparse._systems import new_system
from jaxparse._systems.lexicon import Lexicon
from jaxparse._systems.outputs import ABSENT
from jaxparse.treebank import Sentence
from tests.support import chinese, sample, tagged, tiny

RECIPE = tiny("lstm1-fo")


def collect(recipe, sentences):
    return new_system(recipe, sentences)[0].lexicon


def chain(forms, tags=None, root="root"):
    return tagged(forms, tags, list(range(len(forms))), [root] + ["dep"] * (len(forms) - 1))


def test_odd_forms_are_ordinary_words_also_after_saving():
    forms = ["_", "#", "#tag", "<pad>", "<unk>", "<root>", "a  b", "a\u2028b", "a\u3000b", "10 000"]
    sentence = chain(forms)
    original, _ = new_system(RECIPE, [sentence])
    restored = Lexicon(RECIPE, json.loads(json.dumps(original.vocabularies)))
    [before], [after] = original.lexicon.encode([sentence]), restored.encode([sentence])
    assert sorted(before.words[1:]) == list(range(len(RESERVED), len(RESERVED) + len(forms)))
    np.testing.assert_equal(before, after)


def test_case_accents_and_numbers_are_normalised():
    lexicon = collect(RECIPE, [chain(["läser", "3", "läser", "husets"])])
    forms = [unicodedata.normalize("NFD", "LÄSER"), "1,250.5", "huseten", "3rd"]
    [known, tokens] = lexicon.encode([chain(["läser", "3", "husets"]), chain(forms)])
    assert tokens.words.tolist() == [*known.words[:3], UNKNOWN, UNKNOWN]
    assert tokens.prefixes.tolist() == [*known.prefixes, UNKNOWN]
    assert tokens.counts[1:].tolist() == [2, 1, 0, 0]


def test_the_root_label_is_the_treebanks_own_and_is_never_classified():
    misplaced = tagged(["a", "b", "c"], None, [0, 1, 1], ["ROOT", "ROOT", "obj"])
    outputs = new_system(RECIPE, [misplaced])[0].outputs
    assert outputs.encode_labels(misplaced.heads, misplaced.labels).tolist() == [ABSENT] * 3 + [0]
    assert outputs.decode_labels([2, 0], [0, 0]) == ["obj", "ROOT"]


def test_one_word_sentences_alone_still_give_a_label():
    assert new_system(RECIPE, [chain(["Hej"])])[0].outputs.decode_labels([0, 1], [0, 0]) == [
        "root",
        "dep",
    ]


@pytest.mark.parametrize("tags", [["_", "_"], ["NOUN", "_"]])
def test_missing_tags_are_refused_with_the_remedy(tags):
    with pytest.raises(JaxparseError, match=r"UPOS is '_'.*--inputs words"):
        collect(RECIPE, sample("train")).encode([tagged(["a", "b"], tags)])


def test_training_without_tags_needs_a_recipe_that_reads_none():
    untagged = chain(["a", "b"], ["_", "_"])
    with pytest.raises(JaxparseError, match="UPOS is '_'"):
        collect(RECIPE, [untagged])
    lexicon = collect(RECIPE.override(["inputs=words"]), [untagged])
    bare, rich = lexicon.encode([Sentence.from_forms(["a", "b"]), chain(["a", "b"], ["X", "DET"])])
    np.testing.assert_equal(bare, rich)


def test_default_reads_forms_alone_or_else_tags_features_and_lemmas():
    gold = sample("dev")[0]
    changed = [
        dataclasses.replace(gold, **{column: (symbol,) * len(gold)})
        for column, symbol in [("upos", "NOUN"), ("feats", "Number=Plur"), ("lemmas", "the")]
    ]
    for inputs, is_read in [("words", False), ("tags", True)]:
        lexicon = collect(tiny("default", f"inputs={inputs}"), sample("train"))
        first, *others = (jax.tree.leaves(tokens) for tokens in lexicon.encode([gold, *changed]))
        assert [not all(map(np.array_equal, first, other)) for other in others] == [is_read] * 3


def test_an_unseen_word_shares_its_ngrams_with_seen_ones_however_it_is_composed():
    lexicon = collect(tiny("default"), [chain(["Läser", "Läser"])])
    forms = ["Läser", unicodedata.normalize("NFD", "Läser"), "reser"]
    [tokens] = lexicon.encode([Sentence.from_forms(forms)])
    seen, decomposed, unseen = (set(ids[ids > UNKNOWN]) for ids in tokens.ngrams.ids[1:])
    assert seen == decomposed
    assert len(seen & unseen) == len(["r", "er", "ser"])


def test_extended_vocabularies_keep_every_old_id():
    recipe, old_data = tiny("small-data", "inputs=tags"), sample("train")[:20]
    old, _ = new_system(recipe, old_data)
    new, _ = new_system(recipe, sample("train")[20:], old.vocabularies)
    assert new.sizes.words > old.sizes.words
    assert new.outputs.labels[: old.sizes.labels] == old.outputs.labels != new.outputs.labels
    for before, after in zip(old.read(old_data), new.read(old_data), strict=True):
        np.testing.assert_equal(before[:3], after[:3])
        is_known = before.ngrams.ids > UNKNOWN
        np.testing.assert_equal(before.ngrams.ids[is_known], after.ngrams.ids[is_known])


def test_extended_vocabularies_take_the_new_root_label_and_count_old_data_once():
    recipe, data = tiny("chinese"), chinese("train")
    old, _ = new_system(recipe, data)
    np.testing.assert_equal(
        new_system(recipe, data, old.vocabularies)[0].read(data, training=True),
        old.read(data, training=True),
    )
    new, _ = new_system(recipe, [chain(["我", "來"], root="ROOT")], old.vocabularies)
    assert (old.outputs.root_label, new.outputs.root_label) == ("root", "ROOT")


def test_missing_features_and_lemmas_give_a_warning():
    lexicon = collect(tiny("default", "inputs=tags"), sample("train"))
    with pytest.warns(UserWarning, match="reads LEMMA and FEATS"):
        lexicon.encode([tagged(["a", "b"])])


def test_xpos_can_be_the_tags():
    tags = collect(RECIPE.override(["tags=xpos"]), sample("train")).tags
    assert "NN" in tags
    assert "NOUN" not in tags


def test_many_unseen_tags_give_a_warning_and_a_few_do_not():
    lexicon = collect(RECIPE, sample("train"))
    [tokens] = lexicon.encode([tagged(["a"] * 10, ["NEW"] + ["NOUN"] * 9)])
    assert tokens.tags[1] == UNKNOWN
    with pytest.warns(UserWarning, match="UPOS tags were never seen in training"):
        lexicon.encode([tagged(["a", "b"], ["DT", "NN"])])
