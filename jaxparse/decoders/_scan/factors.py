"""The operands of a recurrence: places in the chart's arrays and in the score tables.

The inside pass reads a factor's values. The outside pass adds to the same places in arrays of
marginals, so it needs no second statement of the recurrences. Values always have the sentence as
their last axis, where it is also in the chart. Score tables keep it first, and are never copied.
"""

import functools
import operator
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool

from jaxparse.decoders._scan.semirings import Semiring

Arrays = dict[str, Array]


class Window(NamedTuple):
    """A contiguous block of a chart array, for all sentences. Its values are `merged`.

    Where `when` is false the factor is left out. That may depend only on the first axis.
    """

    name: str
    corner: tuple[Array | int, ...]
    shape: tuple[int, ...]
    when: Bool[Array, "..."] | None = None

    def read(self, arrays: Arrays) -> Array:
        values = self._block(arrays)
        return values if self.when is None else jnp.where(merged(self.when), values, 0)

    def write(self, arrays: Arrays, values: Array) -> Arrays:
        array = arrays[self.name]
        written = jax.lax.dynamic_update_slice(
            merged(array), values, self._merged_corner(), allow_negative_indices=False
        )
        return arrays | {self.name: written.reshape(array.shape)}

    def add(self, arrays: Arrays, values: Array, semiring: Semiring) -> Arrays:
        if self.when is not None:
            values = jnp.where(merged(self.when), values, semiring.never)
        return self.write(arrays, semiring.merge(self._block(arrays), values))

    def _block(self, arrays: Arrays) -> Array:
        *sizes, positions, batch = self.shape
        return jax.lax.dynamic_slice(
            merged(arrays[self.name]),
            self._merged_corner(),
            (*sizes, positions * batch),
            allow_negative_indices=False,
        )

    def _merged_corner(self) -> list[Array]:
        *starts, position = self.corner
        return [jnp.asarray(start, jnp.int32) for start in (*starts, position * self.shape[-1])]


class Entries(NamedTuple):
    """Scattered entries of an array. Where `when` is false the factor is left out."""

    name: str
    at: tuple[Array, ...]
    when: Bool[Array, "..."] | None = None
    batch_axis: int = -1

    def read(self, arrays: Arrays) -> Array:
        values = lookup(arrays[self.name], *self.at, batch_axis=self.batch_axis)
        return values if self.when is None else jnp.where(self.when, values, 0)

    def add(self, arrays: Arrays, values: Array, semiring: Semiring) -> Arrays:
        array = arrays[self.name]
        batch = array.shape[self.batch_axis]
        *shape, _ = jnp.broadcast_shapes(*(index.shape for index in self.at))
        values = values.reshape(*values.shape[: len(shape) - 1], shape[-1], batch)
        if self.when is not None:
            values = jnp.where(self.when, values, semiring.never)
        # An entry that was broadcast takes the shares of all its copies.
        axes = tuple(axis for axis, size in enumerate(shape) if size != values.shape[axis])
        values = semiring.merge_along(values, axes, keepdims=True)
        merge = semiring.merge_at(array.at[_index(array, self.at, self.batch_axis)])
        return arrays | {self.name: merge(values, mode="clip", wrap_negative_indices=False)}


class Forbid(NamedTuple):
    """The semiring's zero where `when` is true, and its one elsewhere."""

    when: Bool[Array, "..."]

    def read(self, arrays: Arrays) -> Array:
        return jnp.where(self.when, -jnp.inf, 0.0)

    def add(self, arrays: Arrays, values: Array, semiring: Semiring) -> Arrays:
        return arrays


Factor = Window | Entries | Forbid


def product(factors: Sequence[Factor], arrays: Arrays) -> Array:
    """The semiring product, which is the sum of the scores. It is `merged` if a factor is.

    The first factor is added last, as in the kernels, so that both round and break ties alike.
    """
    windows = [factor.read(arrays) for factor in factors if isinstance(factor, Window)]
    others = [factor.read(arrays) for factor in factors if not isinstance(factor, Window)]
    if windows and others:
        others = [merged(functools.reduce(operator.add, others))]
    near, *rest = windows + others
    return near + functools.reduce(operator.add, rest) if rest else near


def merged(array: Array) -> Array:
    """Positions and sentences as one axis, which is long enough to vectorise in any batch."""
    return jax.lax.collapse(array, -2)


def lookup(array: Array, *at: Array, batch_axis: int = -1) -> Array:
    """Each sentence's own entries `at` some indices, which are clipped into range."""
    return array.at[_index(array, at, batch_axis)].get(mode="clip", wrap_negative_indices=False)


def _index(array: Array, at: tuple[Array, ...], batch_axis: int) -> tuple[Array, ...]:
    if batch_axis == -1 and all(index.shape[-1] == 1 for index in at):
        # The sentences agree on the place, so one contiguous read serves them all.
        return tuple(index[..., 0] for index in at)
    sentences = jnp.arange(array.shape[batch_axis], dtype=jnp.int32)
    sentences = jnp.expand_dims(sentences, range(at[0].ndim - 1))
    return (sentences, *at) if batch_axis == 0 else (*at, sentences)
