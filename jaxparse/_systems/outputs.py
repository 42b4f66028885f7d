"""The strings that a parser predicts: labels and tags."""

import dataclasses
from collections.abc import Iterable, Sequence

import numpy as np
from jaxtyping import Int32

from jaxparse._recipes import LstmConfig, Recipe
from jaxparse._systems.vocabulary import Vocabularies, count
from jaxparse.treebank import Sentence

# The id of a head, label or tag that is not given, or that no classifier predicts.
ABSENT = -1

Ids = Int32[np.ndarray, " N"]


def with_root(ids: Iterable[int | None]) -> Ids:
    return np.array([ABSENT, *(ABSENT if id is None else id for id in ids)], np.int32)


class Outputs:
    """A parser's output vocabularies.

    The root label is not among the labels to classify: it stands exactly where the head is 0.
    """

    def __init__(self, recipe: Recipe, vocabularies: Vocabularies) -> None:
        self._column = recipe.tags
        # UD's labels stand in where the training data had none, as in one-word sentences.
        self.root_label = next(iter(vocabularies["root_labels"]), "root")
        self.labels = [name for name in vocabularies["labels"] if name != self.root_label]
        self.labels = self.labels or ["dep"]
        self.tags = list(vocabularies["predicted_tags"]) if _predicts_tags(recipe) else []
        if recipe.units == "characters":  # Their types need a tag, even if it is blank.
            self.tags = self.tags or ["_"]
        self._label_ids = {label: index for index, label in enumerate(self.labels)}
        self._tag_ids = {tag: index for index, tag in enumerate(self.tags)}

    def tags_of(self, sentence: Sentence) -> Sequence[str]:
        return getattr(sentence, self._column)

    def encode_tags(self, tags: Iterable[str | None]) -> Ids:
        return with_root(None if tag is None else self._tag_ids.get(tag) for tag in tags)

    def encode_labels(self, heads: Iterable[int | None], labels: Iterable[str | None]) -> Ids:
        pairs = zip(heads, labels, strict=True)
        return with_root(
            self._label_ids.get(label or "") if head else None for head, label in pairs
        )

    def decode_labels(self, heads: Iterable[int | None], ids: Iterable[int]) -> list[str]:
        return [
            self.root_label if head == 0 else self.labels[index]
            for head, index in zip(heads, ids, strict=True)
        ]

    def with_tags(self, sentence: Sentence, tags: Iterable[str]) -> Sentence:
        if self.tags == ["_"]:
            return sentence
        if self._column == "upos":
            return dataclasses.replace(sentence, upos=tuple(tags))
        return dataclasses.replace(sentence, xpos=tuple(tags))


def collect_outputs(recipe: Recipe, sentences: Sequence[Sentence]) -> Vocabularies:
    arcs = [
        (head, label)
        for sentence in sentences
        for head, label in zip(sentence.heads, sentence.labels, strict=True)
        if head is not None and label is not None
    ]
    root_labels = count(label for head, label in arcs if head == 0)
    root_label = next(iter(root_labels), "root")
    labels = count(label for head, label in arcs if head != 0 and label != root_label)
    vocabularies = {"labels": labels, "root_labels": root_labels}
    if _predicts_tags(recipe):
        tags = (tag for sentence in sentences for tag in getattr(sentence, recipe.tags))
        vocabularies["predicted_tags"] = count(tag for tag in tags if tag != "_")
    return vocabularies


def _predicts_tags(recipe: Recipe) -> bool:
    has_tagger = isinstance(recipe.encoder, LstmConfig) and recipe.encoder.tagger
    return recipe.units == "characters" or (has_tagger and recipe.inputs == "words")
