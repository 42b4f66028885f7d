"""Losses over trees and labels. Each is a maximum, hard or soft, less the gold score."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxparse._models.interface import PartScorer
from jaxparse._systems.search import Search


def tree_margin(
    search: Search, scorer: PartScorer, gold: Int[Array, "batch N"], lengths: Int[Array, " batch"]
) -> Float[Array, " batch"]:
    """max(0, max over trees T of (score(T) + wrong heads in T) - score(gold)).

    Only two trees' parts have a gradient, so the search runs without one and they are rescored.
    """
    is_wrong = jnp.arange(gold.shape[1])[None, :, None] != gold[:, None, :]
    scores = search.scores(jax.lax.stop_gradient(scorer), lengths, is_wrong.astype(jnp.float32))
    rival = search.decoder.decode(scores, lengths).heads
    both = search.word_scores(scorer, jnp.stack([rival, gold], axis=1))
    return jax.nn.relu((both[:, 0] - both[:, 1] + (rival != gold)).sum(axis=-1))


def tree_crf(
    search: Search, scorer: PartScorer, gold: Int[Array, "batch N"], lengths: Int[Array, " batch"]
) -> Float[Array, " batch"]:
    """log(sum over trees T of exp score(T)) - score(gold)."""
    scores = search.scores(scorer, lengths, jnp.zeros((*gold.shape, gold.shape[1])), keep=gold)
    gold_score = search.word_scores(scorer, gold).sum(axis=-1)
    return search.decoder.log_partition(scores, lengths) - gold_score


def label_margin(
    scores: Float[Array, "*words labels"], is_gold: Bool[Array, "*words labels"]
) -> Float[Array, "*words"]:
    best_rival = jnp.where(is_gold, -jnp.inf, scores + 1).max(axis=-1)
    return jax.nn.relu(best_rival - scores.sum(axis=-1, where=is_gold))


def label_cross_entropy(
    scores: Float[Array, "*words labels"], is_gold: Bool[Array, "*words labels"]
) -> Float[Array, "*words"]:
    return jax.nn.logsumexp(scores, axis=-1) - scores.sum(axis=-1, where=is_gold)


class Loss(NamedTuple):
    tree: Callable[[Search, PartScorer, Array, Array], Array]
    label: Callable[[Array, Array], Array]


LOSSES = {"margin": Loss(tree_margin, label_margin), "crf": Loss(tree_crf, label_cross_entropy)}
