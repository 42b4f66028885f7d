"""Sums over the non-projective trees of one sentence, by the matrix-tree theorem in O(n^3).

The partition function is a determinant, but the usual factorisations subtract nearly equal
numbers when the scores are peaked. Instead, as in the Grassmann-Taksar-Heyman algorithm, words
are eliminated from the last to the first with sums and products only, which can be done in
log space. With w the weights of the arcs among positions 0..k, eliminating word k is

    pivot[k] = sum over h < k of w[h, k]
    w[h, d] += w[h, k] / pivot[k] * w[k, d]     for h, d < k

and the partition function is the product of the pivots. Trees with one root arc are the
first-order term when the root's weights tend to 0, so the root drops out of every pivot but
the last.
"""

import functools
import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxparse.decoders._arborescence import arc_scores, best_heads, is_allowed

_FORBIDDEN = -1e30
"""Stands for `-inf` among scores relative to the best tree, so that no derivative is NaN."""

_STAGES = 3
"""Each stage is a loop over a smaller corner of the table: less work, but more to compile."""


class Centred(NamedTuple):
    """A sentence rearranged so that the elimination is safe.

    Attributes:
        arcs: Scores relative to the best tree's arc into the same word, so that sums stay near
            0 where floats are dense. A root child of that tree is swapped to position 1 and so
            eliminated last. It reaches every word, hence no pivot is 0.
        swap: That exchange of positions, which is its own inverse.
        best_score: What the centring took from every tree's score.
        has_tree: If false, `arcs` holds harmless zeros.
    """

    arcs: Float[Array, "N N"]
    swap: Int[Array, " N"]
    best_score: Float[Array, ""]
    has_tree: Bool[Array, ""]


def centre(arcs: Float[Array, "N N"], single_root: bool) -> Centred:
    constant = jax.lax.stop_gradient(arcs)
    heads = best_heads(constant, single_root)
    has_tree = is_allowed(constant, heads, single_root)
    best = jnp.where(has_tree, arc_scores(constant, heads), 0)

    position = jnp.arange(len(arcs))
    child = (heads[1:] == 0).argmax() + 1
    swap = jnp.where(position == 1, child, jnp.where(position == child, 1, position))
    relative = jnp.clip(arcs - best[None, :], _FORBIDDEN, -_FORBIDDEN)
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
    """Autodiff would keep a table for every word; the explicit backward pass keeps two."""
    centred = centre(*primals, single_root)
    table, pivots = _eliminate(centred.arcs, single_root)
    value = jnp.where(centred.has_tree, centred.best_score + pivots.sum(), -jnp.inf)
    gradient = _restore(centred, _arc_probabilities(centred.arcs, table, pivots, single_root))
    return value, (gradient * tangents[0]).sum()


def entropy(arcs: Float[Array, "N N"], single_root: bool) -> Float[Array, ""]:
    centred = centre(arcs, single_root)
    table, pivots = _eliminate(centred.arcs, single_root)
    probabilities = _arc_probabilities(centred.arcs, table, pivots, single_root)
    expected = (probabilities * jnp.where(probabilities > 0, centred.arcs, 0)).sum()
    return jnp.where(centred.has_tree, _clip_rounding(pivots.sum() - expected, 0, None), 0)


def _restore(centred: Centred, probabilities: Float[Array, "N N"]) -> Float[Array, "N N"]:
    return jnp.where(centred.has_tree, probabilities, 0)[centred.swap][:, centred.swap]


def _stages(size: int) -> list[range]:
    """Split the words 1..size-1 into runs, shorter where each word costs more."""
    bounds = [1 + round((size - 1) * (stage / _STAGES) ** 0.7) for stage in range(_STAGES + 1)]
    return [range(low, high) for low, high in itertools.pairwise(bounds) if low < high]


def _in_pivot(size: int, word: Int[Array, ""], single_root: bool) -> Bool[Array, " N"]:
    head = jnp.arange(size)
    return (head < word) & ((head > 0) | (word == 1)) if single_root else head < word


def _detours(
    table: Float[Array, "N N"], word: Int[Array, ""], pivot: Float[Array, ""]
) -> Float[Array, "N N"]:
    """The log weight of going from h to d by way of `word`, for the h and d that remain."""
    remains = jnp.arange(len(table)) < word
    into = jnp.where(remains, table[:, word] - pivot, 2 * _FORBIDDEN)
    out_of = jnp.where(remains, table[word], 2 * _FORBIDDEN)
    return into[:, None] + out_of[None, :]


def _eliminate(
    arcs: Float[Array, "N N"], single_root: bool
) -> tuple[Float[Array, "N N"], Float[Array, " n"]]:
    """Return each log weight as it was when its head or dependent went, and the log pivots."""

    @jax.checkpoint
    def eliminate(table: Array, word: Int[Array, ""]) -> tuple[Array, Array]:
        in_pivot = _in_pivot(len(table), word, single_root)
        pivot = jax.nn.logsumexp(jnp.where(in_pivot, table[:, word], _FORBIDDEN))
        return _log_add(table, _detours(table, word, pivot)), pivot

    table, pivots = arcs, []
    for words in reversed(_stages(len(arcs))):
        corner = slice(words.stop), slice(words.stop)
        done, stage_pivots = jax.lax.scan(eliminate, table[corner], jnp.array(words), reverse=True)
        table = table.at[corner].set(done)
        pivots.append(stage_pivots)
    return table, jnp.concatenate(pivots[::-1])


def _arc_probabilities(
    arcs: Float[Array, "N N"],
    table: Float[Array, "N N"],
    pivots: Float[Array, " n"],
    single_root: bool,
) -> Float[Array, "N N"]:
    """The gradient of the log partition function, by undoing the elimination word by word.

    `usage[h, d]` is the derivative with respect to `table[h, d]`. Each detour and the original
    arc get their share of it. All of these are probabilities, so subtraction is harmless here.
    """

    @jax.checkpoint
    def restore(usage: Array, word: Int[Array, ""]) -> tuple[Array, None]:
        size = len(usage)
        corner, pivot = table[:size, :size], pivots[word - 1]
        flow = usage * _share(_detours(corner, word, pivot), corner)
        from_head, to_dependent = flow.sum(axis=1), flow.sum(axis=0)
        in_pivot = _in_pivot(size, word, single_root)
        pivot_share = jnp.where(in_pivot, _share(corner[:, word], pivot), 0)
        into = from_head + pivot_share * (1 - from_head.sum())
        is_word = jnp.arange(size) == word
        usage = jnp.where(is_word[:, None], to_dependent[None, :], usage)
        return jnp.where(is_word[None, :], into[:, None], usage), None

    usage = jnp.zeros((1, 1), arcs.dtype)
    for words in _stages(len(arcs)):
        usage, _ = jax.lax.scan(restore, jnp.pad(usage, (0, len(words))), jnp.array(words))
    probabilities = jnp.where(arcs > _FORBIDDEN, usage * _share(arcs, table), 0)
    return _clip_rounding(probabilities, 0, 1)


def _share(part: Array, whole: Array) -> Array:
    """exp(part - whole), kept from overflowing where rounding or a mask puts `part` on top."""
    return jnp.exp(jnp.where(part > whole, 0, part - whole))


def _log_add(a: Array, b: Array) -> Array:
    """`jnp.logaddexp` for finite numbers. Its two derivatives sum to 1 at any magnitude."""
    high, low = jnp.where(a > b, a, b), jnp.where(a > b, b, a)
    return high + jnp.log1p(jnp.exp(low - high))


def _clip_rounding(value: Array, low: float, high: float | None) -> Array:
    """Clip a value that only rounding can take out of range, and keep its derivatives."""
    constant = jax.lax.stop_gradient(value)
    return jnp.clip(constant, low, high) + (value - constant)
