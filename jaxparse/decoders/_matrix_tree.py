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

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxparse.decoders._arborescence import arc_scores, best_heads, is_allowed

FORBIDDEN = -1e30
"""Stands for `-inf` among scores relative to the best tree, so that no derivative is NaN."""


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
    constant = jax.lax.stop_gradient(arcs)
    heads = best_heads(constant, single_root)
    has_tree = is_allowed(constant, heads, single_root)
    best = jnp.where(has_tree, arc_scores(constant, heads), 0)

    position = jnp.arange(len(arcs), dtype=jnp.int32)
    child = jax.lax.argmax(heads[1:] == 0, 0, jnp.int32) + 1
    swap = jnp.where(position == 1, child, jnp.where(position == child, 1, position))
    relative = jnp.clip(arcs - best[None, :], FORBIDDEN, -FORBIDDEN)
    return Centred(jnp.where(has_tree, relative, 0)[swap][:, swap], swap, best.sum(), has_tree)


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def log_partition(arcs: Float[Array, "N N"], single_root: bool) -> Float[Array, ""]:
    centred = centre(arcs, single_root)
    _, pivots = _eliminate(centred.arcs, single_root)
    return jnp.where(centred.has_tree, centred.best_score + pivots.sum(), -jnp.inf)


@log_partition.defjvp
def _log_partition_jvp(
    single_root: bool, primals: tuple[Array], tangents: tuple[Array]
) -> tuple[Array, Array]:
    """Autodiff would keep a table for every word. The explicit backward pass needs O(n^2)."""
    centred = centre(*primals, single_root)
    log_total, probabilities = sum_trees(centred.arcs, single_root)
    value = jnp.where(centred.has_tree, centred.best_score + log_total, -jnp.inf)
    gradient = jnp.where(centred.has_tree, probabilities, 0)[centred.swap][:, centred.swap]
    return value, (gradient * tangents[0]).sum()


def entropy(arcs: Float[Array, "N N"], single_root: bool) -> Float[Array, ""]:
    centred = centre(arcs, single_root)
    log_total, probabilities = sum_trees(centred.arcs, single_root)
    expected = (probabilities * jnp.where(probabilities > 0, centred.arcs, 0)).sum()
    return jnp.where(centred.has_tree, _clip_rounding(log_total - expected, 0, None), 0)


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
    return pivots.sum(), _clip_rounding(probabilities, 0, 1)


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


def _clip_rounding(value: Array, low: float, high: float | None) -> Array:
    """Clip a value that only rounding can take out of range, and keep its derivatives."""
    constant = jax.lax.stop_gradient(value)
    return jnp.clip(constant, low, high) + (value - constant)
