"""The sentences of a run: checked, split and fingerprinted."""

import hashlib
import os
from collections.abc import Iterable
from typing import Any, NamedTuple

import conllu
import jax
import numpy as np

from jaxparse._errors import JaxparseError
from jaxparse._parser import as_sentence
from jaxparse._recipes import Recipe
from jaxparse.features._units import UNITS
from jaxparse.treebank import Sentence, check_tree

Trees = Iterable[Sentence | conllu.TokenList]

# More dev sentences would hardly sharpen the choice of an epoch, and fewer only add noise.
FEWEST_HELD_OUT, MOST_HELD_OUT = 5, 300


class Corpus(NamedTuple):
    train: list[Sentence]
    dev: list[Sentence]
    too_long: int
    held_out: int

    @property
    def partial(self) -> int:
        return len(self.train) - len(_whole(self.train))

    def fingerprint(self, arrays: Any) -> str:
        """A hash of the sentences, and of the arrays that training starts from."""
        digest = hashlib.sha256()
        for sentences in (self.train, self.dev):
            digest.update("".join(map(Sentence.to_conllu, sentences)).encode() + b"\0")
        for array in jax.tree.leaves(arrays):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()


def prepare_corpus(recipe: Recipe, train: Trees, dev: Trees | None) -> Corpus:
    sentences, dev_sentences = _checked(train, partial=True), _checked(dev or (), partial=False)
    if not sentences:
        raise JaxparseError("found no sentences to train on")
    if all(head is None for sentence in sentences for head in sentence.heads):
        raise JaxparseError(f"{sentences[0].location}: no training sentence has any HEAD")

    sentences = _with_labelled_roots(sentences)
    held_out = set() if dev_sentences else _hold_out(sentences, recipe.training.hold_out)
    dev_sentences += [sentences[index] for index in sorted(held_out)]
    rest = [sentence for index, sentence in enumerate(sentences) if index not in held_out]
    limit, length = recipe.training.max_length, UNITS[recipe.units].length
    kept = [sentence for sentence in rest if limit is None or length(sentence) <= limit]
    if not kept:
        raise JaxparseError(
            f"every training sentence is longer than training.max_length, which is {limit}"
        )
    return Corpus(kept, dev_sentences, len(rest) - len(kept), len(held_out))


def _checked(given: Trees, *, partial: bool) -> list[Sentence]:
    if isinstance(given, str | os.PathLike):
        raise JaxparseError(f"train takes sentences; pass treebank.read({str(given)!r})")
    sentences = [as_sentence(sentence) for sentence in given]
    for sentence in sentences:
        check_tree(sentence, partial=partial, labelled=False)
    return sentences


def _with_labelled_roots(sentences: list[Sentence]) -> list[Sentence]:
    """A label that only roots have says what a word's head is, even where HEAD is left open."""
    arcs = {arc for s in sentences for arc in zip(s.heads, s.labels, strict=True) if arc[1]}
    on_roots = {label for head, label in arcs if head == 0} or {"root"}
    on_roots -= {label for head, label in arcs if head}

    def complete(sentence: Sentence) -> Sentence:
        pairs = zip(sentence.heads, sentence.labels, strict=True)
        heads = [0 if head is None and label in on_roots else head for head, label in pairs]
        return sentence.with_tree(heads, sentence.labels)

    return [complete(sentence) if None in sentence.heads else sentence for sentence in sentences]


def _hold_out(sentences: list[Sentence], share: float) -> set[int]:
    """Evenly spaced among the whole trees, so the same for every seed."""
    whole = _whole(sentences)
    size = min(int(share * len(whole)), MOST_HELD_OUT)
    return (
        {whole[i * len(whole) // size] for i in range(size)} if size >= FEWEST_HELD_OUT else set()
    )


def _whole(sentences: list[Sentence]) -> list[int]:
    """The indices of those with every head, and with every label unless the treebank has none."""
    has_labels = any(any(sentence.labels) for sentence in sentences)
    return [i for i, s in enumerate(sentences) if None not in s.heads + s.labels * has_labels]
