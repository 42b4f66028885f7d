"""Sums over the non-projective trees of one sentence, by the matrix-tree theorem in O(n^3).

The partition function is a determinant, but the usual factorisations subtract nearly equal
numbers when the scores are peaked. Instead, as in the Grassmann-Taksar-Heyman algorithm, words
are eliminated from the last to the first with sums and products only, which can be done in
log space. With w the weights of the arcs among positions 0..k, eliminating word k is

    pivot[k] = sum over h < k of w[h, k]
    w[h, d] += w[h, k] / pivot[k] * w[k, d]     for h, d < k

and the partition function is the product of the pivots. Trees with one root arc are the
first-order term as the root's weights tend to 0, so there the root drops out of every pivot
but the last.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxparse.decoders._rounding import not_negative
from jaxparse.decoders._scan.arborescence import (
    Groups,
    arc_scores,
    contract,
    expand,
    heads_of,
    is_allowed,
)

FORBIDDEN = -1e30
"""Stands for `-inf` among scores relative to the best tree, so that no derivative is NaN."""

HUGE = 2.0**90
"""Scores beyond this count as this, so that sums of them are exact and do not overflow."""

WIDEST_GAP = 256.0
"""A tree that is this far behind has no weight in float32, and so might as well be further."""


class Centred(NamedTuple):
    """A sentence rearranged so that the elimination is safe.

    Attributes:
        arcs: Scores relative to the best tree's arc into the same word, so that sums stay near
            0 where floats are dense. A root child of that tree is swapped to position 1 and so
            eliminated last. It reaches every word that it has to, hence no pivot is 0.
        swap: That exchange of positions, which is its own inverse.
        best_score: What the centring took from every tree's score.
        has_tree: If false, `arcs` holds harmless zeros.
    """

    arcs: Float[Array, "N N"]
    swap: Int[Array, " N"]
    best_score: Float[Array, ""]
    has_tree: Bool[Array, ""]


class Detours(NamedTuple):
    """The log weight of going from h to d by way of one word is `into[h] + out_of[d]`.

    Loops carry these from one step to the next. Worked out in the step that uses them, their
    slices and masks would be fused into the O(n^2) update and stop it from vectorising.
    """

    into: Float[Array, " N"]
    out_of: Float[Array, " N"]

    @classmethod
    def none(cls, table: Float[Array, "N N"]) -> "Detours":
        return cls(jnp.full_like(table[0], FORBIDDEN), jnp.full_like(table[0], FORBIDDEN))

    def logs(self) -> Float[Array, "N N"]:
        return self.into[:, None] + self.out_of[None, :]


class Weights(NamedTuple):
    """Sums of exponentials, kept as `scale * exp(peak)` so that adding a term takes no logarithm.

    `peak` is the largest exponent so far, and `scale` stays between 1 and the number of terms.
    """

    peak: Float[Array, "N N"]
    scale: Float[Array, "N N"]

    @classmethod
    def from_logs(cls, logs: Float[Array, "N N"]) -> "Weights":
        return cls(logs, jnp.ones_like(logs))

    def logs(self, *index: Array | slice) -> Float[Array, "..."]:
        return self.peak[index] + jnp.log(self.scale[index])

    def plus(self, detours: Detours) -> "Weights":
        # `where` throughout: at a tie, the derivatives of `maximum` and `abs` would not add up.
        term = detours.logs()
        higher = term > self.peak
        ratio = jnp.exp(jnp.where(higher, self.peak - term, term - self.peak))
        scale = jnp.where(higher, self.scale * ratio + 1, self.scale + ratio)
        return Weights(jnp.where(higher, term, self.peak), scale)


def centre(arcs: Float[Array, "N N"], single_root: bool) -> Centred:
    bounded = jnp.where(arcs == -jnp.inf, arcs, jnp.clip(arcs, -HUGE, HUGE))
    groups = contract(jax.lax.stop_gradient(bounded), single_root)
    heads = heads_of(groups, expand(groups))
    has_tree = is_allowed(arcs, heads, single_root)

    narrowed = _narrow_gaps(bounded, groups)
    best = jnp.where(has_tree, arc_scores(jax.lax.stop_gradient(narrowed), heads), 0)
    relative = jnp.where(has_tree, jnp.maximum(narrowed - best[None, :], FORBIDDEN), 0)

    position = jnp.arange(len(arcs), dtype=jnp.int32)
    child = jax.lax.argmax(heads[1:] == 0, 0, jnp.int32) + 1
    swap = jnp.where(position == 1, child, jnp.where(position == child, 1, position))
    best_score = arc_scores(jax.lax.stop_gradient(arcs), heads).sum()
    return Centred(relative[swap][:, swap], swap, best_score, has_tree)


def _narrow_gaps(arcs: Float[Array, "N N"], groups: Groups) -> Float[Array, "N N"]:
    """Take out of the scores any mask, such as -1e9, that every tree has to cross.

    Such a mask shows in Chu-Liu-Edmonds as a group of words whose best way in scores very low.
    Raising all arcs into the group alike keeps the distribution, as long as a second one stays
    out of the question. Left in, the mask would round away the other scores that it is added to.
    """
    steps = jnp.arange(len(groups.head), dtype=jnp.int32)
    mask = jnp.where(jnp.abs(groups.score) > WIDEST_GAP, groups.score, 0)
    gap = jnp.where(groups.merged & (mask < 0), WIDEST_GAP, 0).astype(mask.dtype)
    joined_at = groups.joined_at[None, :]
    is_outside = (joined_at < groups.first_step[:, None]) | (joined_at > steps[:, None])
    by_head = jnp.where(is_outside[:, None, :], jnp.stack([mask, gap], axis=1)[:, :, None], 0)

    def pass_to_halves(sums: Float[Array, "T 2 N"], group: tuple[Array, ...]) -> tuple[Array, None]:
        step, beneath, merged = group
        passed = jnp.where(merged, sums[step], 0)
        return sums.at[step - 1].add(passed).at[beneath].add(passed), None

    halves = (steps, groups.beneath, groups.merged)
    sums, _ = jax.lax.scan(pass_to_halves, by_head, halves, reverse=True)
    masks, gaps = sums[groups.joined_at].transpose(1, 2, 0)
    return arcs - masks - gaps


def distribution(
    centred: Centred, single_root: bool
) -> tuple[Float[Array, ""], Float[Array, "N N"], Float[Array, ""]]:
    """The log partition function, the arcs' probabilities and the entropy."""
    arcs, swap, best_score, has_tree = centred
    log_total, probabilities = sum_trees(arcs, single_root)
    expected = (probabilities * jnp.where(probabilities > 0, arcs, 0)).sum()
    return (
        jnp.where(has_tree, best_score + log_total, -jnp.inf),
        jnp.where(has_tree, probabilities, 0)[swap][:, swap],
        jnp.where(has_tree, not_negative(log_total - expected), 0),
    )


def sum_trees(
    arcs: Float[Array, "N N"], single_root: bool
) -> tuple[Float[Array, ""], Float[Array, "N N"]]:
    """The log partition function of `Centred.arcs`, and its gradient: the arcs' probabilities.

    The gradient comes from undoing the elimination word by word. `usage[h, d]` is the derivative
    with respect to `table[h, d]`, of which each detour and the original arc get their share.
    All of these are probabilities, so here a subtraction does no harm.
    """
    table, pivots = _eliminate(arcs, single_root)

    def detours_by(word: Int[Array, ""]) -> Detours:
        return _detours(table[:, word] - pivots[word - 1], table[word], word)

    @jax.checkpoint
    def restore(state: tuple[Array, Detours], word: Int[Array, ""]) -> tuple[tuple, None]:
        usage, detours = state
        flow = usage * _share(detours.logs() - table)
        from_head = flow.sum(axis=1)
        pivot_share = jnp.where(_in_pivot(len(arcs), word, single_root), _share(detours.into), 0)
        usage = usage.at[word].set(flow.sum(axis=0))
        usage = usage.at[:, word].set(from_head + pivot_share * (1 - from_head.sum()))
        return (usage, detours_by(jnp.minimum(word + 1, len(pivots)))), None

    words = jnp.arange(1, len(arcs))
    (usage, _), _ = jax.lax.scan(restore, (jnp.zeros_like(table), detours_by(words[0])), words)
    probabilities = jnp.where(arcs > FORBIDDEN, usage * _share(arcs - table), 0)
    # Scores of many different, huge sizes can leave more than a rounding error.
    constant = jax.lax.stop_gradient(probabilities)
    probabilities = jnp.clip(constant, 0, 1) + (probabilities - constant)
    by_word = jax.lax.stop_gradient(probabilities).sum(axis=0, keepdims=True)
    return pivots.sum(), probabilities / jnp.where(by_word > 0, by_word, 1)


def _eliminate(
    arcs: Float[Array, "N N"], single_root: bool
) -> tuple[Float[Array, "N N"], Float[Array, " n"]]:
    """Each log weight as it was when its head or its dependent went, and the log pivots."""

    @jax.checkpoint
    def eliminate(state: tuple[Weights, Detours], word: Int[Array, ""]) -> tuple[tuple, Array]:
        weights, by_previous_word = state
        weights = weights.plus(by_previous_word)
        into, out_of = weights.logs(slice(None), word), weights.logs(word)
        pivot = jax.nn.logsumexp(
            jnp.where(_in_pivot(len(arcs), word, single_root), into, FORBIDDEN)
        )
        return (weights, _detours(into - pivot, out_of, word)), pivot

    state = Weights.from_logs(arcs), Detours.none(arcs)
    (weights, _), pivots = jax.lax.scan(eliminate, state, jnp.arange(1, len(arcs)), reverse=True)
    return weights.logs(), pivots


def _detours(into: Float[Array, " N"], out_of: Float[Array, " N"], word: Int[Array, ""]) -> Detours:
    """The detours by `word` between the positions that remain when it goes."""
    remains = jnp.arange(len(into)) < word
    return Detours(jnp.where(remains, into, FORBIDDEN), jnp.where(remains, out_of, FORBIDDEN))


def _in_pivot(size: int, word: Int[Array, ""], single_root: bool) -> Bool[Array, " N"]:
    head = jnp.arange(size)
    return (head < word) & ((head > 0) | (word == 1)) if single_root else head < word


def _share(log_ratio: Array) -> Array:
    """A part's share of a whole. Only unused entries exceed 1, and they must not overflow."""
    return jnp.exp(jnp.where(log_ratio > 0, 0, log_ratio))
