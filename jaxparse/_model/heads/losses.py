"""The losses of `jaxparse.losses` on a `PartScorer`, which need not fill every table."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxparse import losses
from jaxparse._model.heads.base import PerSentence
from jaxparse._model.heads.search import Search
from jaxparse.decoders import constrain, not_negative, word_mask
from jaxparse.features import ABSENT
from jaxparse.nn import (
    AnyArray,
    Column,
    Ids,
    LabelScores,
    Lengths,
    PartScorer,
    TableScorer,
    dense_table,
)

# Which labels a word may take, and which a root may: in each sentence, or in all.
Allowed = Bool[AnyArray, "_ 2 _"]


class Gold(NamedTuple):
    """A sentence's annotation, in which `ABSENT` stands for what is not given."""

    heads: Column
    labels: Column
    # The whole tree to train towards: the nearest to the gold one that the decoder can reach.
    target: Column
    # If any training sentence is partly annotated, the heads of `target` that were given.
    known: Column | None = None
    # The labels of the model that the batch belongs to, if another model's stage computes its loss.
    allowed: Allowed | None = None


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
    rival = search.best(scores, lengths)
    if gold.known is not None:
        target = search.best(constrain(scores, known), lengths)
    both = search.word_scores(scorer, jnp.stack([rival, target], axis=1))
    cost = (rival != known) & (known != ABSENT)
    return jax.nn.relu((both[:, 0] - both[:, 1] + cost).sum(axis=-1))


def tree_crf(search: Search, scorer: PartScorer, gold: Gold, lengths: Lengths) -> PerSentence:
    """log(sum over trees T of exp score(T)), less the same over the trees that fit the gold."""
    target = _words_only(gold.target, lengths)
    scores = search.scores(scorer, lengths, jnp.zeros((*target.shape, target.shape[1])), target)
    if gold.known is not None:
        return losses.crf(scores, gold.known, lengths, decoder=search.decoder, **search.options)
    total = search.decoder.log_partition(scores, lengths, **search.options)
    loss = total - search.word_scores(scorer, target).sum(axis=-1)  # One tree needs no chart.
    return not_negative(loss)


def head_selection(search: Search, scorer: PartScorer, gold: Gold, lengths: Lengths) -> PerSentence:
    return losses.head_selection(
        dense_table(scorer, "arcs", *gold.heads.shape), gold.heads, lengths
    )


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
    scores: LabelScores,
    gold: Ids,
    lengths: Lengths,
    loss: Callable[[Array, Array], Array] = cross_entropy,
) -> PerSentence:
    """The sum of a loss over the words that have a gold class."""
    gold = _words_only(gold, lengths)
    by_word = loss(scores, jax.nn.one_hot(gold, scores.shape[-1], dtype=bool))
    return by_word.sum(axis=-1, where=gold != ABSENT)


class Loss(NamedTuple):
    tree: Callable[[Search, PartScorer, Gold, Lengths], PerSentence]
    label: Callable[[Array, Array], Array]


LOSSES = {
    "margin": Loss(tree_margin, margin),
    "crf": Loss(tree_crf, cross_entropy),
    "heads": Loss(head_selection, cross_entropy),
}


def tree_loss(
    loss: str, search: Search, scorer: PartScorer, gold: Gold, lengths: Lengths
) -> PerSentence:
    """The named loss, and with `decoder.pruning_loss` the same again on the arcs alone.

    A gold arc that is pruned is missing from every rival tree. If the other parts make up for its
    score, the pruned search finds no fault with it, and only the second term brings it back.
    """
    terms, config = [(search, scorer)], search.config
    if search.is_mean_field:
        costs = jnp.zeros((*gold.heads.shape, gold.heads.shape[1]))
        terms = [
            (search.first_order, TableScorer({"arcs": search.scores(scorer, lengths, costs).arcs}))
        ]
    if config.pruning_loss and config.parts and (loss != "heads" or search.is_mean_field):
        terms.append((search.first_order, scorer))
    return jnp.asarray(sum(LOSSES[loss].tree(*each, gold, lengths) for each in terms))


def _words_only(column: Ids, lengths: Lengths) -> Ids:
    return jnp.where(word_mask(lengths, column.shape[1]), column, ABSENT)
