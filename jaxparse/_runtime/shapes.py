"""The batches in which sentences are predicted.

Where the model allows it, all but the longest sentences are packed into rows of one width. The
others are padded to the next of a few widths. Either way a sentence's width follows from its own
length, and nothing is summed across rows, so its neighbours cannot change its tree. An accelerator
may yet round otherwise in its small batches than in its full ones.
"""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from jaxparse._runtime.hardware import batch_for, power_of_two
from jaxparse.features import (
    Axis,
    Batch,
    Example,
    Packed,
    axis_lengths,
    fill_buckets,
    fill_rows,
    pack,
    stack,
)

# The cells of score tables that a batch may hold for each of its tokens.
CELLS_A_TOKEN = 2**11

# For each sentence's index, its row in a batch and the position of its root there.
Members = dict[int, tuple[int, int]]


class Layout(NamedTuple):
    """How a model's sentences may be laid out in batches."""

    # The most in one device's batch, and in the smaller one that a few sentences get.
    tokens: int
    few_tokens: int
    # Sentences up to this length share rows.
    packed_width: int
    # The padded lengths of the others, and further ones that no batch may span.
    widths: Sequence[int]
    breaks: Sequence[int]
    # The memory for a sentence of a padded length, in cells of a score table.
    cells: Callable[[int], int]


class PlannedBatch(NamedTuple):
    """One batch, which is made when its turn comes."""

    members: Members
    batch: Callable[[], Batch | Packed]


class Shape(NamedTuple):
    """The batches that one compiled program runs."""

    batches: list[PlannedBatch]
    # Whether one sentence alone is over the budget, so that no other batch may run beside it.
    is_large: bool = False


def shapes(layout: Layout, queries: Sequence[Example], devices: int) -> Iterator[Shape]:
    tokens, longest = layout.tokens, layout.packed_width
    if short := {i: query.length for i, query in enumerate(queries) if query.length <= longest}:
        yield _packed(queries, fill_rows(short, longest), tokens, longest, devices)
    widths = [*(width for width in layout.widths if width > 2 * longest), *layout.breaks]
    rest = [index for index in range(len(queries)) if index not in short]
    for (width, axes), members in _buckets(queries, rest, widths).items():
        size = max([width, *(size // axis.per_token - 1 for axis, size in axes)])
        cost = layout.cells(width)
        full, small = (
            devices * power_of_two(min(most // size, CELLS_A_TOKEN * most // cost))
            for most in (tokens, layout.few_tokens)
        )
        rows = batch_for(len(members), full, small)
        batches = []
        for start in range(0, len(members), rows):
            own = members[start : start + rows]
            batch = functools.partial(stack, [queries[i] for i in own], rows, width, dict(axes))
            batches.append(PlannedBatch({index: (row, 0) for row, index in enumerate(own)}, batch))
        yield Shape(batches, cost > CELLS_A_TOKEN * tokens)


def _packed(
    queries: Sequence[Example], rows: list[list[int]], tokens: int, width: int, devices: int
) -> Shape:
    # A caller with a sentence or two should not wait for a whole batch of padding.
    count, batches = devices * (1 if len(rows) == 1 else power_of_two(tokens // (width + 1))), []
    for start in range(0, len(rows), count):
        own = rows[start : start + count]
        members: Members = {}
        for at, row in enumerate(own):
            roots = itertools.accumulate((queries[i].length + 2 for i in row), initial=0)
            members |= {index: (at, root) for index, root in zip(row, roots, strict=False)}
        examples = [[queries[index] for index in row] for row in own]
        batches.append(PlannedBatch(members, functools.partial(pack, examples, count, width)))
    return Shape(batches)


def _buckets(
    queries: Sequence[Example], indices: list[int], widths: list[int]
) -> dict[tuple[int, tuple[tuple[Axis, int], ...]], list[int]]:
    """The sentences by their padded lengths, along the tokens and along any other axis."""
    buckets: dict[tuple[int, tuple[tuple[Axis, int], ...]], list[int]] = {}
    for width, members in fill_buckets((queries[i].length for i in indices), widths).items():
        for index in (indices[member] for member in members):
            lengths = axis_lengths([queries[index]]).items()
            axes = tuple((axis, _padded(axis, length, width)) for axis, length in lengths)
            buckets.setdefault((width, axes), []).append(index)
    return buckets


def _padded(axis: Axis, length: int, width: int) -> int:
    """The usual length for this width, doubled as often as it takes."""
    usual = axis.per_token * (width + 1)
    return usual << ((length - 1) // usual).bit_length()
