"""The operands of a recurrence: places in named arrays whose last axis is the batch.

The inside pass reads a factor's values. The outside pass adds to the same places in arrays of
marginals, so it needs no second statement of the recurrences.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool

from jaxparse.decoders._semirings import Semiring

Arrays = dict[str, Array]


class Window(NamedTuple):
    """A contiguous block of an array."""

    name: str
    corner: tuple[ArrayLike, ...]
    shape: tuple[int, ...]

    def read(self, arrays: Arrays) -> Array:
        return jax.lax.dynamic_slice(
            arrays[self.name], self._corner(), self.shape, allow_negative_indices=False
        )

    def write(self, arrays: Arrays, values: Array) -> Arrays:
        array = jax.lax.dynamic_update_slice(
            arrays[self.name], values, self._corner(), allow_negative_indices=False
        )
        return arrays | {self.name: array}

    def add(self, arrays: Arrays, values: Array, semiring: Semiring) -> Arrays:
        values = _merge_to(self.shape, values, semiring)
        return self.write(arrays, semiring.merge(self.read(arrays), values))

    def _corner(self) -> list[Array]:
        return [jnp.asarray(start, jnp.int32) for start in self.corner]


class Entries(NamedTuple):
    """Scattered entries of an array. Where `when` is false the factor is left out."""

    name: str
    at: tuple[Array, ...]
    when: Bool[Array, "..."] | bool = True

    def read(self, arrays: Arrays) -> Array:
        return jnp.where(self.when, lookup(arrays[self.name], *self.at), 0)

    def add(self, arrays: Arrays, values: Array, semiring: Semiring) -> Arrays:
        array = arrays[self.name]
        shape = (*jnp.broadcast_shapes(*(i.shape for i in self.at))[:-1], array.shape[-1])
        values = _merge_to(shape, jnp.where(self.when, values, semiring.never), semiring)
        merge = semiring.merge_at(array.at[_index(array, self.at)])
        return arrays | {self.name: merge(values, mode="clip", wrap_negative_indices=False)}


class Forbid(NamedTuple):
    """The semiring's zero where `when` is true, and its one elsewhere."""

    when: Bool[Array, "..."]

    def read(self, arrays: Arrays) -> Array:
        return jnp.where(self.when, -jnp.inf, 0.0)

    def add(self, arrays: Arrays, values: Array, semiring: Semiring) -> Arrays:
        return arrays


Factor = Window | Entries | Forbid


def lookup(array: Array, *at: Array) -> Array:
    """`array[*at, b]` for each sentence b, with indices clipped into range."""
    return array.at[_index(array, at)].get(mode="clip", wrap_negative_indices=False)


def _index(array: Array, at: tuple[Array, ...]) -> tuple[Array, ...]:
    if all(index.shape[-1] == 1 for index in at):
        # The sentences agree on the place, so one contiguous read serves them all.
        return tuple(index[..., 0] for index in at)
    sentences = jnp.arange(array.shape[-1], dtype=jnp.int32)
    return (*at, jnp.expand_dims(sentences, range(at[0].ndim - 1)))


def _merge_to(shape: tuple[int, ...], values: Array, semiring: Semiring) -> Array:
    """Undo broadcasting."""
    axes = tuple(axis for axis, size in enumerate(shape) if size != values.shape[axis])
    return semiring.merge_along(values, axes, keepdims=True) if axes else values
