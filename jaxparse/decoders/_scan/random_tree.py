"""An exact sample from the non-projective trees of one sentence, in O(n^3 log n).

Let a walk go from each word to a head, picked in proportion to the arcs' weights. Then

    P(head of d is h)  is proportional to  w[h, d] * P(a walk from h meets the root before d)

Heads are drawn one by one, and each draw leaves its word only that arc. The second factor comes
from bypassing every other word, which needs no subtraction (see `matrix_tree`). Halving the
sentence recursively lets the draws share most of that work. Wilson's algorithm would be simpler,
but peaked scores can trap its walks in a cycle for any length of time.
"""

from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxparse.decoders._scan.matrix_tree import FORBIDDEN, Detours, Weights, centre, sum_trees
from jaxparse.decoders._varying import varying_like


class _Task(NamedTuple):
    """Bypass words `start..stop-1` in the table at level `source`, and keep it at `target`.

    If that leaves a single word, it is `draw`, whose head can now be drawn. Otherwise that is 0.
    """

    source: int
    target: int
    start: int
    stop: int
    draw: int


def sample_heads(
    key: PRNGKeyArray, arcs: Float[Array, "N N"], single_root: bool
) -> tuple[Int[Array, " N"], Float[Array, ""]]:
    """The heads of a random tree, or all -1 if no tree is allowed, and the log partition."""
    arcs, swap, best_score, has_tree = centre(arcs, single_root)
    log_total, probabilities = sum_trees(arcs, single_root)
    root_key, head_key = jax.random.split(key)
    if single_root:
        child = jax.random.categorical(root_key, jnp.log(probabilities[0]))
        arcs = arcs.at[0].set(jnp.where(jnp.arange(len(arcs)) == child, 0, FORBIDDEN))
    heads = swap[_draw_heads(head_key, arcs)[swap]]
    return jnp.where(has_tree, heads, -1), jnp.where(has_tree, best_score + log_total, -jnp.inf)


def _draw_heads(key: PRNGKeyArray, arcs: Float[Array, "N N"]) -> Int[Array, " N"]:
    """Sample with any number of root arcs.

    `landing[j, x]` is the log probability that j is the first position not bypassed on a walk
    from x. There is one such table for each level of the recursion.
    """
    size = len(arcs)
    noise = jax.random.gumbel(key, arcs.shape, arcs.dtype)
    certain = jnp.where(jnp.eye(size, dtype=bool), 0, jnp.full_like(arcs, FORBIDDEN))

    def run(state: tuple[Array, Array], task: _Task) -> tuple[tuple[Array, Array], None]:
        landings, arcs_into = state
        landing = _bypass(landings[task.source], arcs_into, task.start, task.stop)
        # Normalised first, or large scores would round the noise away.
        logits = jax.nn.log_softmax(arcs_into[task.draw] + landing[0])
        head = (logits + noise[task.draw]).argmax()
        arcs_into = arcs_into.at[task.draw].set(certain[head])
        return (landings.at[task.target].set(landing), arcs_into), None

    tasks = _Task(*jnp.array(list(_schedule(range(0), range(1, size), 0, 0))).T)
    landings = jnp.broadcast_to(certain, (size.bit_length(), size, size))
    (_, arcs_into), _ = jax.lax.scan(run, (varying_like(arcs, landings), arcs.T), tasks)
    return arcs_into.argmax(axis=1)


def _bypass(
    landing: Float[Array, "N N"], arcs_into: Float[Array, "N N"], start: int, stop: int
) -> Float[Array, "N N"]:
    """Send the walks that land on each of the words onwards, until they land somewhere else."""

    def bypass(word: Int[Array, ""], state: tuple) -> tuple[Weights, Detours, Array]:
        landing, by_previous_word, first_step = state
        landing = landing.plus(by_previous_word)
        onwards = jax.nn.logsumexp(landing.peak + first_step[None, :], axis=1, b=landing.scale)
        # A word is bypassed for good: nothing lands on it, or on those before it, again.
        gone = (start <= position) & (position <= word)
        onwards = jax.nn.log_softmax(jnp.where(gone, FORBIDDEN, onwards))
        return landing, Detours(onwards, landing.logs(word)), arcs_into[word + 1]

    position = jnp.arange(len(landing))
    state = Weights.from_logs(landing), Detours.none(landing), arcs_into[start]
    weights, by_last_word, _ = jax.lax.fori_loop(start, stop, bypass, state)
    gone = (start <= position) & (position < stop)
    return jnp.where(gone[:, None], FORBIDDEN, weights.plus(by_last_word).logs())


def _schedule(bypassed: range, words: range, source: int, target: int) -> Iterator[_Task]:
    """Unroll the recursion that draws the heads of `words`, once `bypassed` are out of the way."""
    yield _Task(source, target, bypassed.start, bypassed.stop, words[0] if len(words) == 1 else 0)
    if len(words) > 1:
        first, second = words[: len(words) // 2], words[len(words) // 2 :]
        yield from _schedule(second, first, target, target + 1)
        yield from _schedule(first, second, target, target)
