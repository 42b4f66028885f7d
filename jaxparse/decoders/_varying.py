"""Types under `jax.shard_map`, which says of every array whether it varies between devices."""

from typing import Any, TypeVar

import jax

Tree = TypeVar("Tree")


def varying_like(reference: Any, tree: Tree) -> Tree:
    """Mark the arrays of `tree` as varying wherever one of `reference` does.

    A loop's state must have its final type from the start. Outside `shard_map` this does nothing.
    """
    axes = frozenset().union(*map(_varying_axes, jax.tree.leaves(reference)))

    def mark(array: jax.Array) -> jax.Array:
        return jax.lax.pcast(array, tuple(axes - _varying_axes(array)), to="varying")

    return jax.tree.map(mark, tree)


def _varying_axes(array: jax.Array) -> frozenset[Any]:
    return jax.typeof(array).manual_axis_type.varying
