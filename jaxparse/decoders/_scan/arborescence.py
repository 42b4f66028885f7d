"""The best non-projective tree of one sentence, by Chu-Liu-Edmonds in O(n^2).

As in Tarjan's form, a path is grown backwards along best incoming arcs, and a cycle on it is
contracted into one group of words. Here a cycle is contracted two groups at a time. Every step
then makes one group out of one row of scores, and 2n - 1 steps always do: n that put a word
on the path and at most n - 1 that merge. A group is named by the step that made it.

For one root, an arc from the root ranks below every other allowed arc, whatever its score.
The algorithm only adds and compares, so under that order it finds the best of the trees with
fewest root arcs. No large penalty is added, which would round the scores away.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxparse.decoders._varying import varying_like


class Groups(NamedTuple):
    """The groups of words made by the T steps of the contraction.

    Group t holds the words that joined the path in steps `first_step[t]` to t. Unless that is
    a single word, its two halves are groups t - 1 and `beneath[t]`.

    Attributes:
        incoming: The score of the best arc from each head into the group, relative to the arc
            that the group chose, and `-inf` for heads inside the group.
        head: The head of the chosen arc.
        score: The score of that arc, relative to the one that it would displace.
        partial: Whether the group is only part of a cycle, and so has chosen nothing itself.
        joined_at: The step that put each word on the path.
    """

    incoming: Float[Array, "T N"]
    head: Int[Array, " T"]
    score: Float[Array, " T"]
    partial: Bool[Array, " T"]
    first_step: Int[Array, " T"]
    joined_at: Int[Array, " N"]

    @property
    def merged(self) -> Bool[Array, " T"]:
        return self.first_step < jnp.arange(len(self.head), dtype=jnp.int32)

    @property
    def beneath(self) -> Int[Array, " T"]:
        return jnp.roll(self.first_step, 1) - 1


def best_heads(arcs: Float[Array, "N N"], single_root: bool) -> Int[Array, " N"]:
    """The heads of a best tree, with 0 at the root.

    If no tree is allowed, they use a forbidden arc or too many root arcs: see `is_allowed`.
    """
    groups = contract(arcs, single_root)
    return heads_of(groups, expand(groups))


def is_allowed(
    arcs: Float[Array, "N N"], heads: Int[Array, " N"], single_root: bool
) -> Bool[Array, ""]:
    allowed = (arc_scores(arcs, heads)[1:] > -jnp.inf).all()
    return allowed & ((heads[1:] == 0).sum() <= 1) if single_root else allowed


def arc_scores(arcs: Float[Array, "N N"], heads: Int[Array, " N"]) -> Float[Array, " N"]:
    """The score of the arc into each word, and 0 at the root."""
    position = jnp.arange(len(heads))
    return jnp.where(position == 0, 0, arcs[heads, position])


class _Path(NamedTuple):
    """The state of the contraction. The top of the path is the group made last."""

    incoming: Float[Array, "T N"]
    first_step: Int[Array, " T"]
    joined_at: Int[Array, " N"]
    head: Int[Array, ""]  # chosen by the top
    start: Int[Array, ""]  # words that joined before this step already hang from the root


def contract(arcs: Float[Array, "N N"], single_root: bool) -> Groups:
    """Let every group choose its best incoming arc, merging the groups that form a cycle."""
    position = jnp.arange(len(arcs), dtype=jnp.int32)
    never = max(2 * len(arcs) - 3, 1)
    arcs_into = arcs.T

    def advance(path: _Path, step: Int[Array, ""]) -> tuple[_Path, tuple[Array, ...]]:
        # The top's head hangs from the root, or closes a cycle, or is a new word for the path.
        head_joined_at = path.joined_at[path.head]
        restart = head_joined_at < path.start
        merge = ~restart & (head_joined_at < step)
        # With no word left waiting this is the root, which no arc enters: an idle step.
        waiting = jnp.where(path.joined_at == never, position, 0).max()
        word = jnp.where(restart, waiting, path.head)
        joined_at = jnp.where(position == word, jnp.minimum(path.joined_at, step), path.joined_at)

        beneath = path.first_step[step - 1] - 1
        first_step = jnp.where(merge, path.first_step[beneath], step)
        into_either = jnp.maximum(path.incoming[step - 1], path.incoming[beneath])
        inside = (first_step <= joined_at) & (joined_at <= step)
        incoming = jnp.where(inside, -jnp.inf, jnp.where(merge, into_either, arcs_into[word]))

        # Among nothing but -inf, argmax gives 0: the root is the last resort.
        preferred = jnp.where(position == 0, -jnp.inf, incoming) if single_root else incoming
        partial = merge & (head_joined_at < first_step)
        head = jnp.where(partial, path.head, jax.lax.argmax(preferred, 0, jnp.int32))
        chosen = jnp.where(incoming[head] == -jnp.inf, 0, incoming[head])
        return _Path(
            path.incoming.at[step].set(incoming - chosen),
            path.first_step.at[step].set(first_step),
            joined_at,
            head,
            jnp.where(restart, step, path.start),
        ), (head, chosen, partial)

    empty = _Path(
        incoming=jnp.zeros((never, len(arcs)), arcs.dtype),
        first_step=jnp.zeros(never, jnp.int32),
        joined_at=jnp.where(position == 0, jnp.int32(-1), never),
        head=jnp.int32(0),
        start=jnp.int32(0),
    )
    choices: tuple[Array, ...]
    path, choices = jax.lax.scan(
        advance, varying_like(arcs, empty), jnp.arange(never, dtype=jnp.int32)
    )
    head, score, partial = choices
    return Groups(path.incoming, head, score, partial, path.first_step, path.joined_at)


def expand(groups: Groups) -> Int[Array, " T"]:
    """For each group, the group whose chosen arc enters it in the best tree.

    An arc into a group goes on into the half that it scores best in, and displaces that half's
    own choice. The other half keeps its own.
    """
    steps = jnp.arange(len(groups.head), dtype=jnp.int32)

    def split(chooser: Int[Array, " T"], group: tuple[Array, ...]) -> tuple[Array, None]:
        step, beneath, merged, partial = group
        head = groups.head[chooser[step]]
        on_top = groups.incoming[step - 1, head] >= groups.incoming[beneath, head]
        half = jnp.where(on_top, step - 1, beneath)
        entered = merged & ~(partial & (chooser[step] == step))
        return jnp.where(entered & (steps == half), chooser[step], chooser), None

    splits = (steps, groups.beneath, groups.merged, groups.partial)
    return jax.lax.scan(split, varying_like(groups, steps), splits, reverse=True)[0]


def heads_of(groups: Groups, chooser: Int[Array, " T"]) -> Int[Array, " N"]:
    return groups.head[chooser[groups.joined_at]].at[0].set(0)
