"""The sentences of a run: checked, split and fingerprinted."""

import hashlib
import numbers
import os
from collections.abc import Callable, Iterable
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
FEWEST_HELD_OUT, MOST_HELD_OUT = 10, 300
# The epochs of a model that goes on differ less, so it takes more sentences to tell them apart.
FEWEST_HELD_OUT_GOING_ON = 50
# Earlier releases held out as few as this, whatever a starting model had seen.
FEWEST_HELD_OUT_EARLIER = 5
MOST_WEIGHT = 1000


class Corpus(NamedTuple):
    train: list[Sentence]
    dev: list[Sentence]
    too_long: int
    held_out: int
    # How often an epoch holds each training sentence, unless it holds each once.
    weights: list[float] | None = None
    # The split of earlier releases, if it differs, for the runs that they began.
    earlier_split: "Corpus | None" = None

    def per_epoch(self, size: Callable[[Sentence], int]) -> float:
        """The total size of an epoch's sentences."""
        return float(np.dot(list(map(size, self.train)), self.weights or np.ones(len(self.train))))

    @property
    def partial(self) -> int:
        return len(self.train) - len(_whole(self.train))

    def fingerprint(self, arrays: Any) -> str:
        """A hash of the sentences, and of the arrays that training starts from."""
        digest = hashlib.sha256()
        for sentences in (self.train, self.dev):
            digest.update("".join(map(Sentence.to_conllu, sentences)).encode() + b"\0")
        for array in jax.tree.leaves((arrays, self.weights)):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()


def prepare_corpus(
    recipe: Recipe,
    train: Trees,
    dev: Trees | None,
    weights: Iterable[float] | None = None,
    is_new: Callable[[Sentence], bool] | None = None,
) -> Corpus:
    """With `is_new`, training goes on from a model, which must not be scored on what it knows."""
    sentences, dev_sentences = _checked(train, partial=True), _checked(dev or (), partial=False)
    if not sentences:
        raise JaxparseError("found no sentences to train on")
    if all(head is None for sentence in sentences for head in sentence.heads):
        raise JaxparseError(f"{sentences[0].location}: no training sentence has any HEAD")

    sentences = _with_labelled_roots(sentences)
    given = _checked_weights(weights, len(sentences))
    limit, length = recipe.training.max_length, UNITS[recipe.units].length

    def split(held_out: set[int]) -> Corpus:
        rest = [index for index in range(len(sentences)) if index not in held_out]
        kept = [index for index in rest if limit is None or length(sentences[index]) <= limit]
        if not kept:
            raise JaxparseError(
                f"every training sentence is longer than training.max_length, which is {limit}"
            )
        return Corpus(
            [sentences[index] for index in kept],
            dev_sentences + [sentences[index] for index in sorted(held_out)],
            len(rest) - len(kept),
            len(held_out),
            given and [given[index] for index in kept],
        )

    whole, share = [] if dev_sentences else _whole(sentences), recipe.training.hold_out
    if is_new is None:
        held_out = _hold_out(whole, share, FEWEST_HELD_OUT)
    else:
        new = [index for index in whole if is_new(sentences[index])]
        held_out = _hold_out(new, share, FEWEST_HELD_OUT_GOING_ON)
    earlier = _hold_out(whole, share, FEWEST_HELD_OUT_EARLIER)
    return split(held_out)._replace(earlier_split=None if earlier == held_out else split(earlier))


def _checked_weights(weights: Iterable[float] | None, sentences: int) -> list[float] | None:
    if weights is None:
        return None
    given = list(weights) if isinstance(weights, Iterable) else [weights]
    if len(given) != sentences:
        raise JaxparseError(
            f"give one weight for each of the {sentences:,} training sentences, not {len(given):,}"
        )
    for weight in given:
        if not (isinstance(weight, numbers.Real) and 0 < float(weight) <= MOST_WEIGHT):
            raise JaxparseError(f"a weight is above 0 and at most {MOST_WEIGHT}, not {weight!r}")
    return None if set(given) == {1} else list(map(float, given))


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


def _hold_out(indices: list[int], share: float, fewest: int) -> set[int]:
    """Evenly spaced, so the same for every seed."""
    size = min(int(share * len(indices)), MOST_HELD_OUT)
    return {indices[i * len(indices) // size] for i in range(size)} if size >= fewest else set()


def _whole(sentences: list[Sentence]) -> list[int]:
    """The indices of those with every head, and with every label unless the treebank has none."""
    has_labels = any(any(sentence.labels) for sentence in sentences)
    return [i for i, s in enumerate(sentences) if None not in s.heads + s.labels * has_labels]
