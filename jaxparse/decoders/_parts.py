"""The parts that a tree is made of."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Int


class Parts(NamedTuple):
    """Positions, each in 0..n, of the words in a set of parts."""

    grandparent: Int[Array, "..."]
    head: Int[Array, "..."]
    sibling: Int[Array, "..."]
    dependent: Int[Array, "..."]


def tree_parts(heads: Int[Array, "*batch N"]) -> Parts:
    """Each word's part: entry d of every field belongs to dependent d.

    Entries at position 0 and where `heads` is -1 are in range but mean nothing.

    >>> parts = tree_parts(jnp.array([-1, 3, 3, 0]))
    >>> parts.sibling[1:].tolist()
    [2, 3, 0]
    """
    heads = jnp.asarray(heads, jnp.int32)
    last = heads.shape[-1] - 1
    dependent = jnp.broadcast_to(jnp.arange(last + 1, dtype=jnp.int32), heads.shape)
    heads = jnp.where(dependent == 0, -1, heads)
    head = jnp.clip(heads, 0, last)
    grandparent = jnp.take_along_axis(head, head, axis=-1)

    # Axes [..., d, s]: the sibling is the child of d's head that is last on the way to d.
    h, d, s = head[..., :, None], dependent[..., :, None], dependent[..., None, :]
    on_the_way = (jnp.minimum(h, d) < s) & (s < jnp.maximum(h, d))
    reach = jnp.where(on_the_way & (heads[..., None, :] == h), jnp.abs(s - h), 0).max(axis=-1)
    sibling = head + jnp.sign(dependent - head) * reach
    return Parts(grandparent, head, sibling, dependent)
