"""How the projective chart is laid out, and the two ways to address it.

An item runs from a head to an end, under a context that stands for the head's own head. Each
chart array has the axes `[width, context, direction, position, sentence]`. Leftward items are
stored as the rightward items of the mirrored sentence, so one recurrence serves both directions.

A recurrence splits a span in two: a piece that starts at its head and a piece that stops at its
end. So arrays come in two layouts:

    from head   [width, ..., position of the head]
    to end      [n - width, ..., position of the end]

In both, the pieces for all splits of all spans of one width form a contiguous block. Rows past n
in the second layout have negative width and stay `-inf`, which rules out splits beyond the end.
"""

import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxparse.decoders._factors import Arrays, Entries, Factor, Window

# From head:
COMPLETE = "complete"
INCOMPLETE = "incomplete"
# To end:
COMPLETE_TO_END = "complete_to_end"
FACING = "facing"  # Complete items of the other direction, whose head is at the end.
GAP = "gap"

STAGES = 4


def stages(n: int) -> list[range]:
    """Cut the widths 1..n into a few ranges, each of which becomes one loop.

    A loop has fixed shapes, so it pays for its widest span at each of its positions. One loop
    does six times the needed work and four do under twice, but each has to be compiled.
    """
    count = STAGES if n >= 8 else 1
    edges = [1 + n * stage // count for stage in range(count + 1)]
    return [range(first, stop) for first, stop in itertools.pairwise(edges)]


def empty_chart(n: int, contexts: int, like: Float[Array, "... B"], *, gaps: bool) -> Arrays:
    """A chart that holds only the items of width 0, with the dtype and batch size of `like`."""
    # The barrier keeps the compiler from storing whole charts in the program as constants.
    zero = jax.lax.optimization_barrier(jnp.array(-jnp.inf, like.dtype))
    overhang = max(len(widths) for widths in stages(n))

    def blank(size: int) -> Array:
        return jnp.full((size, contexts, 2, size, like.shape[-1]), zero)

    from_head = blank(n + 1).at[0].set(0)
    to_end = blank(n + 1 + overhang).at[n].set(0)
    chart = {COMPLETE: from_head, INCOMPLETE: from_head, COMPLETE_TO_END: to_end, FACING: to_end}
    return chart | {GAP: blank(n + 1 + overhang)} if gaps else chart


class AllSpans:
    """Every span of one width, with the axes `[split, context, direction, position, sentence]`.

    Shapes are those of the stage, so some spans run off the sentence. Their values are junk
    that no real item reads.
    """

    def __init__(
        self, width: Int[Array, ""], stage: range, n: int, contexts: int, batch: int
    ) -> None:
        self._width, self._first_width, self._n = width, stage.start, n
        self._shape = (stage.stop - 1, contexts, 2, n + 1 - stage.start, batch)
        self.split, self.context, self._direction, self._start = map(self._axis, range(4))
        self.sign = 1 - 2 * self._direction
        self.head = n * self._direction + self.sign * self._start
        self.end = self.head + self.sign * width

    def from_head(self, name: str, skip: int) -> Factor:
        """The items from the head to `split + skip` positions along."""
        return Window(name, (skip, 0, 0, 0, 0), self._shape)

    def to_end(self, name: str, skip: int, context: Array | None = None) -> Factor:
        """The items from `split + skip` positions along to the end, under another context."""
        if context is None:
            return Window(name, (self._n - self._width + skip, 0, 0, self._width, 0), self._shape)
        return self.entries_to_end(name, self.split + skip, context)

    def entries_to_end(self, name: str, offset: Array | int, context: Array) -> Entries:
        """The items from `offset` positions along to the end."""
        row = jnp.array(self._n - self._width + offset, ndmin=5)
        return Entries(name, (row, context, self._direction, self._start + self._width))

    def cells(self, name: str) -> Window:
        """Where these spans' own items are stored."""
        width, shape = self._width, (1, *self._shape[1:])
        if name in (COMPLETE, INCOMPLETE):
            return Window(name, (width, 0, 0, 0, 0), shape)
        position = self._first_width if name == FACING else width
        return Window(name, (self._n - width, 0, 0, position, 0), shape)

    def _axis(self, axis: int) -> Array:
        shape = [size if other == axis else 1 for other, size in enumerate(self._shape)]
        return jax.lax.broadcasted_iota(jnp.int32, shape, axis)


def oriented(name: str, cells: Array) -> Array:
    """Turn the cells of one width into the orientation of the array `name`, or back."""
    return jnp.flip(cells, (2, 3)) if name == FACING else cells


class OneSpan(NamedTuple):
    """One span in each sentence, with the axes `[split, sentence]`. Reads like `AllSpans`."""

    context: Int[Array, "1 B"]
    head: Int[Array, "1 B"]
    end: Int[Array, "1 B"]
    n: int

    @property
    def split(self) -> Int[Array, "n 1"]:
        return jnp.arange(self.n, dtype=jnp.int32)[:, None]

    @property
    def sign(self) -> Int[Array, "1 B"]:
        return jnp.sign(self.end - self.head)

    def from_head(self, name: str, skip: int) -> Factor:
        return Entries(name, (self.split + skip, self.context, *self._place(self.head)))

    def to_end(self, name: str, skip: int, context: Array | None = None) -> Factor:
        context = self.context if context is None else context
        return self.entries_to_end(name, self.split + skip, context)

    def entries_to_end(self, name: str, offset: Array | int, context: Array) -> Entries:
        row = self.n - jnp.abs(self.end - self.head) + offset
        return Entries(name, (row, context, *self._place(self.end)))

    def _place(self, position: Array) -> tuple[Array, Array]:
        leftward = self.end < self.head
        return leftward.astype(jnp.int32), jnp.where(leftward, self.n - position, position)


Spans = AllSpans | OneSpan
