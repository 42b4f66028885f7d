"""The strings of a word-level parser: forms and tags in, labels out."""

import re
import unicodedata
import warnings
from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np
from jaxtyping import Int32

from jaxparse._errors import JaxparseError
from jaxparse._models.interface import UNKNOWN, Tokens
from jaxparse._recipes import Recipe
from jaxparse._systems.vocabulary import Vocabularies, Vocabulary, count
from jaxparse.treebank import Sentence

NUMBER = re.compile(r"\d+([.,: ]\d+)*")
PREFIX_LENGTH = 5
# With more of its tags unseen, the input probably uses another tag set.
UNSEEN_TAG_SHARE = 0.2
# The id of a label that the classifier does not predict.
NO_LABEL = -1


def normalise(form: str) -> str:
    """Composed and lower-cased, with all numbers as one.

    >>> [normalise(form) for form in ("Två", "10 000", "2nd")]
    ['två', '0', '2nd']
    """
    return "0" if NUMBER.fullmatch(form) else unicodedata.normalize("NFC", form.lower())


class Lexicon:
    """The vocabularies of a word-level parser.

    The root label is not among the labels to classify: it stands exactly where the head is 0.
    """

    def __init__(self, recipe: Recipe, vocabularies: Vocabularies) -> None:
        self._recipe = recipe
        self.vocabularies = vocabularies
        self.words = Vocabulary(vocabularies["words"])
        self.prefixes = Vocabulary(count(word[:PREFIX_LENGTH] for word in vocabularies["words"]))
        self.tags = Vocabulary(vocabularies["tags"])
        self.root_label, *_ = vocabularies["root_labels"]
        # One-word sentences alone teach no label, which leaves UD's unspecified one.
        self.labels = [name for name in vocabularies["labels"] if name != self.root_label] or [
            "dep"
        ]
        self._label_ids = {label: index for index, label in enumerate(self.labels)}

    @classmethod
    def collect(cls, recipe: Recipe, sentences: Sequence[Sentence]) -> Self:
        arcs = [
            (head, label)
            for sentence in sentences
            for head, label in zip(sentence.heads, sentence.labels, strict=True)
            if label is not None
        ]
        vocabularies = {
            "words": count(normalise(form) for sentence in sentences for form in sentence.forms),
            "tags": count(tag for sentence in sentences for tag in _tags(recipe, sentence)),
            "labels": count(label for head, label in arcs if head != 0),
            "root_labels": count(label for head, label in arcs if head == 0),
        }
        return cls(recipe, vocabularies)

    def encode(self, sentences: Sequence[Sentence]) -> list[Tokens]:
        encoded = [self._encode(sentence) for sentence in sentences]
        unseen = sum(np.count_nonzero(tokens.tags == UNKNOWN) for tokens in encoded)
        if unseen > UNSEEN_TAG_SHARE * sum(map(len, sentences)):
            warnings.warn(
                f"more than {UNSEEN_TAG_SHARE:.0%} of the {self._recipe.tags.upper()} tags were "
                "never seen in training; if the input uses another tag set, trees will be poor",
                stacklevel=1,
            )
        return encoded

    def encode_labels(self, sentence: Sentence) -> Int32[np.ndarray, " N"]:
        ids = (
            NO_LABEL if head == 0 or label is None else self._label_ids.get(label, NO_LABEL)
            for head, label in zip(sentence.heads, sentence.labels, strict=True)
        )
        return np.array([NO_LABEL, *ids], np.int32)

    def decode_labels(self, heads: Iterable[int], ids: Iterable[int]) -> list[str]:
        return [
            self.root_label if head == 0 else self.labels[index]
            for head, index in zip(heads, ids, strict=True)
        ]

    def _encode(self, sentence: Sentence) -> Tokens:
        tags = _tags(self._recipe, sentence)
        if "_" in tags and "_" not in self.tags:
            raise _missing_tags(self._recipe, sentence)
        forms = [normalise(form) for form in sentence.forms]
        words = self.words.encode(forms)
        prefixes = self.prefixes.encode(form[:PREFIX_LENGTH] for form in forms)
        return Tokens(words, prefixes, self.tags.encode(tags), self.words.counts[words])


def _tags(recipe: Recipe, sentence: Sentence) -> Sequence[str]:
    """The tags that the model reads. Without tag input, all words get the same one."""
    if recipe.inputs == "words":
        return ["word"] * len(sentence)
    tags = sentence.upos if recipe.tags == "upos" else sentence.xpos
    if set(tags) == {"_"}:
        raise _missing_tags(recipe, sentence)
    return tags


def _missing_tags(recipe: Recipe, sentence: Sentence) -> JaxparseError:
    other = "xpos" if recipe.tags == "upos" else "upos"
    return JaxparseError(
        f"{sentence.location}: {recipe.tags.upper()} is '_', but the recipe {recipe.name} reads "
        f"it. Tag the input first, or train a model with --inputs words or --set tags={other}"
    )
