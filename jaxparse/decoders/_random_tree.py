"""An exact sample from the non-projective trees of one sentence, in O(n^3 log n).

Let a walk go from each word to a head, picked in proportion to the arcs' weights. Then

    P(head of d is h)  is proportional to  w[h, d] * P(a walk from h meets the root before d)

Heads are drawn one by one, and each draw leaves its word only that arc. The second factor comes
from bypassing every other word, which needs no subtraction (see `_matrix_tree`). Halving the
sentence recursively lets the draws share most of that work. Wilson's algorithm would be simpler,
but peaked scores can trap its walks in a cycle for any length of time.
"""

from collections.abc import Iterator

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxparse.decoders._arborescence import arc_scores, best_heads, is_allowed
from jaxparse.decoders._matrix_tree import log_partition


def sample_heads(
    key: PRNGKeyArray, arcs: Float[Array, "N N"], single_root: bool
) -> Int[Array, " N"]:
    """The heads of a random tree, or all -1 if no tree is allowed."""
    position = jnp.arange(len(arcs))
    best = best_heads(arcs, single_root)
    has_tree = is_allowed(arcs, best, single_root)
    # Without a tree any finite scores will do, as long as they keep NaN away.
    arcs = jnp.where(has_tree, arcs - arc_scores(arcs, best)[None, :], 0)
    root_key, head_key = jax.random.split(key)
    if single_root:
        on_root = jax.grad(log_partition)(arcs, single_root)[0]
        child = jax.random.categorical(root_key, jnp.log(on_root))
        arcs = arcs.at[0].set(jnp.where(position == child, 0, -jnp.inf))
    return jnp.where(has_tree, _draw_heads(head_key, arcs), -1)


def _draw_heads(key: PRNGKeyArray, arcs: Float[Array, "N N"]) -> Int[Array, " N"]:
    """Sample with any number of root arcs.

    `landing[j, x]` is the log probability that j is the first position not bypassed on a walk
    from x. There is one such table for each level of the recursion.
    """
    size = len(arcs)
    position = jnp.arange(size, dtype=jnp.int32)
    noisy_arcs = arcs + jax.random.gumbel(key, arcs.shape, arcs.dtype)

    def advance(state: tuple[Array, Array], task: Int[Array, " 4"]) -> tuple[tuple, None]:
        landings, heads = state
        word, source, target, draw = task
        landing = landings[source]
        drawn = jax.lax.argmax(noisy_arcs[:, word] + landing[0], 0, jnp.int32)
        heads = jnp.where((position == word) & (draw == 1), drawn, heads)
        only_drawn = jnp.where(position == heads[word], 0, -jnp.inf)
        steps = jnp.where(heads[word] < 0, arcs[:, word], only_drawn)
        return (landings.at[target].set(_bypass(landing, word, steps)), heads), None

    tasks = jnp.array(list(_schedule(range(1, size), level=0)), jnp.int32)
    nothing_bypassed = jnp.log(jnp.eye(size, dtype=arcs.dtype))
    landings = jnp.broadcast_to(nothing_bypassed, (size.bit_length(), size, size))
    (_, heads), _ = jax.lax.scan(advance, (landings, jnp.full(size, -1, jnp.int32)), tasks)
    return heads


def _bypass(
    landing: Float[Array, "N N"], word: Int[Array, ""], steps: Float[Array, " N"]
) -> Float[Array, "N N"]:
    """Send the walks that land on `word` onwards, by `steps`, until they land somewhere else."""
    is_word = jnp.arange(len(landing)) == word
    onwards = jax.nn.logsumexp(landing + steps[None, :], axis=1)
    onwards = jax.nn.log_softmax(jnp.where(is_word, -jnp.inf, onwards))
    landing = jnp.logaddexp(landing, onwards[:, None] + landing[word][None, :])
    return jnp.where(is_word[:, None], -jnp.inf, landing)


def _schedule(words: range, level: int) -> Iterator[tuple[int, int, int, bool]]:
    """Unroll the recursion into (word to bypass, level read, level written, draw its head first).

    On entry, the table at `level` has bypassed everything but `words` and the root.
    """
    if len(words) == 1:
        yield words[0], level, level, True
        return
    first, second = words[: len(words) // 2], words[len(words) // 2 :]
    for word in second:
        yield word, level if word == second[0] else level + 1, level + 1, False
    yield from _schedule(first, level + 1)
    for word in first:
        yield word, level, level, False
    yield from _schedule(second, level)
