"""Losses over trees and classes. Each is a maximum, hard or soft, less the gold score."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxparse._models.interface import Column, PartScorer
from jaxparse._systems.outputs import ABSENT
from jaxparse._systems.search import Search
from jaxparse.decoders import constrain

Lengths = Int[Array, " batch"]
PerSentence = Float[Array, " batch"]


class Gold(NamedTuple):
    """A sentence's annotation, in which `ABSENT` stands for what is not given."""

    heads: Column
    labels: Column
    # The whole tree to train towards: the nearest to the gold one that the decoder can reach.
    target: Column
    # If any training sentence is partly annotated, the heads of `target` that were given.
    known: Column | None = None


def tree_margin(search: Search, scorer: PartScorer, gold: Gold, lengths: Lengths) -> PerSentence:
    """max(0, max over trees T of (score(T) + wrong heads in T) - score(gold)).

    Only two trees' parts have a gradient, so the search runs without one and they are rescored.
    Of a partial tree, the best completion counts as gold.
    """
    target = _words_only(gold.target, lengths)
    known = target if gold.known is None else _words_only(gold.known, lengths)
    heads = jnp.arange(known.shape[1])[None, :, None]
    is_wrong = (heads != known[:, None, :]) & (known != ABSENT)[:, None, :]
    keep = None if gold.known is None else target
    scores = search.scores(jax.lax.stop_gradient(scorer), lengths, is_wrong.astype(float), keep)
    rival = search.decoder.decode(scores, lengths).heads
    if gold.known is not None:
        target = search.decoder.decode(constrain(scores, known), lengths).heads
    both = search.word_scores(scorer, jnp.stack([rival, target], axis=1))
    cost = (rival != known) & (known != ABSENT)
    return jax.nn.relu((both[:, 0] - both[:, 1] + cost).sum(axis=-1))


def tree_crf(search: Search, scorer: PartScorer, gold: Gold, lengths: Lengths) -> PerSentence:
    """log(sum over trees T of exp score(T)), less the same over the trees that fit the gold."""
    target = _words_only(gold.target, lengths)
    scores = search.scores(scorer, lengths, jnp.zeros((*target.shape, target.shape[1])), target)
    if gold.known is None:
        gold_score = search.word_scores(scorer, target).sum(axis=-1)
    else:
        fitting = constrain(scores, _words_only(gold.known, lengths))
        gold_score = search.decoder.log_partition(fitting, lengths)
    return search.decoder.log_partition(scores, lengths) - gold_score


def head_selection(search: Search, scorer: PartScorer, gold: Gold, lengths: Lengths) -> PerSentence:
    """The cross-entropy of each word's head, whether or not the choices make a tree."""
    batch, size = gold.heads.shape
    position = jnp.arange(size)
    in_sentence = position[None, None, :] <= lengths[:, None, None]
    is_candidate = in_sentence & ~jnp.eye(size, dtype=bool)[None]
    scores = jnp.where(is_candidate, search.arcs(scorer, batch, size).mT, -1e30)
    return class_loss(cross_entropy, scores, gold.heads, lengths)


def margin(
    scores: Float[Array, "*words classes"], is_gold: Bool[Array, "*words classes"]
) -> Float[Array, "*words"]:
    best_rival = jnp.where(is_gold, -jnp.inf, scores + 1).max(axis=-1)
    return jax.nn.relu(best_rival - scores.sum(axis=-1, where=is_gold))


def cross_entropy(
    scores: Float[Array, "*words classes"], is_gold: Bool[Array, "*words classes"]
) -> Float[Array, "*words"]:
    return jax.nn.logsumexp(scores, axis=-1) - scores.sum(axis=-1, where=is_gold)


def class_loss(
    loss: Callable[[Array, Array], Array],
    scores: Float[Array, "batch N classes"],
    gold: Column,
    lengths: Lengths,
) -> PerSentence:
    """The sum of a loss over the words that have a gold class."""
    gold = _words_only(gold, lengths)
    losses = loss(scores, jax.nn.one_hot(gold, scores.shape[-1], dtype=bool))
    return losses.sum(axis=-1, where=gold != ABSENT)


class Loss(NamedTuple):
    tree: Callable[[Search, PartScorer, Gold, Lengths], PerSentence]
    label: Callable[[Array, Array], Array]

    def of_labels(self, scorer: PartScorer, gold: Gold, lengths: Lengths) -> PerSentence:
        return class_loss(
            self.label, scorer.label(jnp.maximum(gold.heads, 0)), gold.labels, lengths
        )

    def __call__(
        self, search: Search, scorer: PartScorer, gold: Gold, lengths: Lengths
    ) -> PerSentence:
        return self.tree(search, scorer, gold, lengths) + self.of_labels(scorer, gold, lengths)


LOSSES = {
    "margin": Loss(tree_margin, margin),
    "crf": Loss(tree_crf, cross_entropy),
    "heads": Loss(head_selection, cross_entropy),
}


def _words_only(column: Column, lengths: Lengths) -> Int[Array, "batch N"]:
    position = jnp.arange(column.shape[1])[None, :]
    return jnp.where((position > 0) & (position <= lengths[:, None]), column, ABSENT)
