"""How the projective chart is laid out, and the ways to address it.

An item runs from a head to an end, under a context that stands for the head's own head. Each
kind of item has an array with the axes `[width, context, direction, head, sentence]`. Leftward
items are stored as the rightward items of the mirrored sentence, so that one recurrence serves
both directions.

A recurrence splits a span into a near piece, which starts at the head, and a far piece, which
stops at the end. For all splits of all spans of one width, the near pieces are a contiguous block.
To make the far pieces one too, a chart without contexts keeps copies of them with the axes
`[n - width, context, direction, end, sentence]`.

In both layouts the rows past n stay `-inf`. A split that lies beyond the end finds its far piece
there, which rules it out.
"""

import itertools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Int

from jaxparse.decoders._scan.factors import Entries, Window, merged
from jaxparse.decoders._scan.semirings import blocks

COMPLETE = "complete"
INCOMPLETE = "incomplete"
GAP = "gap"
# The copies: by the item's end, and by its head as seen from the other direction.
BY_END = {COMPLETE: "complete_by_end", GAP: "gap_by_end"}
FACING = "complete_facing"
COPIES = (*BY_END.values(), FACING)


class Spans:
    """Some spans and the ways to split them, as arrays that broadcast to `[split, ..., sentence]`.

    Attributes:
        context: The context of the spans' own items.
        sign: 1 for rightward spans and -1 for leftward ones.
        split: The distance from the head to the split.
        middle: The position of the split.
    """

    def __init__(
        self, n: int, split: Array, context: Array, head: Array, sign: Array, width: Array
    ) -> None:
        self.n, self.split, self.context = n, split, context
        self.head, self.sign, self.width = head, sign, width
        self.middle = head + sign * split
        self.end = head + sign * width

    def _item(self, name: str, context: Array, head: Array, sign: Array, width: Array) -> Entries:
        """Any items at all. Those of negative width are `-inf`."""
        leftward = sign < 0
        row = jnp.where(width < 0, self.n + 1, width)
        start = jnp.where(leftward, self.n - head, head)
        return Entries(name, (row, context, leftward.astype(jnp.int32), start))

    def near(self, name: str, skip: int = 0) -> Window | Entries:
        """The items from the head to `skip` past the split, in the span's own context."""
        return self._item(name, self.context, self.head, self.sign, self.split + skip)

    def far(self, name: str, context: Array, skip: int = 0) -> Window | Entries:
        """The items from `skip` past the split to the end."""
        head = self.middle + self.sign * skip
        return self._item(name, context, head, self.sign, self.width - self.split - skip)

    def facing(self, context: Array) -> Window | Entries:
        """The complete items from the end back to just past the split."""
        return self._item(COMPLETE, context, self.end, -self.sign, self.width - self.split - 1)


class AllSpans(Spans):
    """Every span of a width, with the axes `[split, context, direction, head, sentence]`.

    Reads blocks wherever the layout has them. The shape is that of a whole stage, so some spans
    run off the sentence. Their values are junk that no real item reads.
    """

    def __init__(self, n: int, width: Array, shape: tuple[int, ...], *, copies: bool) -> None:
        split, context, direction, start = (_along(shape, axis) for axis in range(4))
        sign = 1 - 2 * direction
        super().__init__(n, split, context, n * direction + sign * start, sign, width)
        self._shape, self._copies = shape, copies

    def near(self, name: str, skip: int = 0) -> Window | Entries:
        # This is just `skip`, but XLA adds to a block in place only if its corner is not constant.
        row = jnp.minimum(self.width.squeeze(), skip)
        return Window(name, (row, 0, 0, 0), self._shape)

    def far(self, name: str, context: Array, skip: int = 0) -> Window | Entries:
        return self._copy(BY_END[name], skip) if self._copies else super().far(name, context, skip)

    def facing(self, context: Array) -> Window | Entries:
        return self._copy(FACING, skip=1) if self._copies else super().facing(context)

    def cells(self, name: str) -> Window:
        """Where the array `name` stores the spans' own items."""
        width, shape = self.width.squeeze(), (1, *self._shape[1:])
        if name in BY_END.values():
            return Window(name, (self.n - width, 0, 0, width), shape)
        if name == FACING:  # Mirroring takes the heads 0, 1, ... to the ends n, n - 1, ...
            return Window(name, (self.n - width, 0, 0, self.n + 1 - shape[3]), shape)
        return Window(name, (width, 0, 0, 0), shape)

    def oriented(self, name: str, values: Array) -> Array:
        """Turn the spans' values into the orientation of the array `name`, or back."""
        if name != FACING:
            return values
        return merged(jnp.flip(self.unmerged(values), (2, 3)))

    def rightward(self) -> "AllSpans":
        """Only the spans of the first direction."""
        splits, contexts, _, *rest = self._shape
        return AllSpans(self.n, self.width, (splits, contexts, 1, *rest), copies=self._copies)

    def reversed(self, values: Array, fill: float) -> Array:
        """Move each span's value to the place of the same span in the other direction."""
        *_, heads, batch = self._shape
        flipped = merged(jnp.flip(self.unmerged(values), 3))
        padded = jnp.concatenate([flipped, jnp.full_like(flipped, fill)], axis=3)
        junk_heads = heads - (self.n + 1 - self.width.squeeze())
        return jax.lax.dynamic_slice_in_dim(padded, junk_heads * batch, heads * batch, axis=3)

    def unmerged(self, values: Array) -> Array:
        """The values with an axis each for heads and sentences."""
        return values.reshape(*values.shape[:-1], *self._shape[-2:])

    def own(self, values: Array) -> Array:
        """The spans' entries in an array that broadcasts to the whole chart, `merged`."""
        corner = [self.width.squeeze(), *[jnp.int32(0)] * 4]
        sizes = (1, *map(min, self._shape[1:], values.shape[1:]))
        return merged(jax.lax.dynamic_slice(values, corner, sizes, allow_negative_indices=False))

    def _copy(self, name: str, skip: int) -> Window:
        width = self.width.squeeze()
        return Window(name, (self.n - width + skip, 0, 0, width), self._shape)


class Layout:
    """The shapes of a chart, and of the loops that fill it.

    A loop has fixed shapes, so it pays for its widest span at each of its heads. One loop over all
    widths does six times the needed work. Four, each over a range of widths, do under twice.

    Attributes:
        stages: The widths of each loop.
    """

    def __init__(self, n: int, batch: int, contexts: Callable[[int], int] | None) -> None:
        """`contexts` gives their number for items of at least some width, if there are any."""
        # Each loop has to be compiled, which takes longer with contexts.
        count = 1 if n < 8 else 4 if contexts is None else 3
        edges = [1 + n * stage // count for stage in range(count + 1)]
        self.stages = [range(first, stop) for first, stop in itertools.pairwise(edges)]
        self._n, self._batch, self._contexts = n, batch, contexts

    def spans(self, stage: range, width: Int[Array, ""]) -> AllSpans:
        """The spans of one of a stage's widths."""
        shape = self._shape(_split_count(stage), stage.start)
        return AllSpans(self._n, width.reshape(1, 1, 1, 1, 1), shape, copies=not self._contexts)

    def every_span(self) -> AllSpans:
        """The spans of the whole chart, with the width in place of the split."""
        shape = self._array_shape(COMPLETE)
        return AllSpans(self._n, _along(shape, 0), shape, copies=False)

    def new_array(self, name: str, dtype: DTypeLike) -> Array:
        """One of the chart's arrays, holding only the items of width 0."""
        shape = self._array_shape(name)
        has_width_0 = _along(shape, 0) == (self._n if name in COPIES else 0)
        # The barrier keeps the compiler from storing the whole array in the program as a constant.
        zero = jax.lax.optimization_barrier(jnp.array(-jnp.inf, dtype))
        return jnp.broadcast_to(jnp.where(has_width_0, 0, zero), shape)

    def _array_shape(self, name: str) -> tuple[int, ...]:
        if name in COPIES:
            size = self._n + 1 + max(_split_count(s) + 1 - s.start for s in self.stages)
            return (size, 1, 2, size, self._batch)
        rows = 1 + max(self._n + 1, *map(_split_count, self.stages))
        return self._shape(rows, 0)

    def _shape(self, rows: int, least_width: int) -> tuple[int, ...]:
        contexts = self._contexts(least_width) if self._contexts else 1
        return (rows, contexts, 2, self._n + 1 - least_width, self._batch)


def _split_count(stage: range) -> int:
    """The number of splits of the stage's widest span, rounded up to whole blocks."""
    return math.prod(blocks(stage[-1]))


def _along(shape: tuple[int, ...], axis: int) -> Int[Array, "..."]:
    """0, 1, ... along one axis of `shape`, ready to broadcast along the others."""
    sizes = [size if other == axis else 1 for other, size in enumerate(shape)]
    return jax.lax.broadcasted_iota(jnp.int32, sizes, axis)
