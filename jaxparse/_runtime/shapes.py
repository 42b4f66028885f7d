"""The batches in which sentences are predicted.

Where the model allows it, all but the longest sentences are packed into rows of one width. The
others are padded to the next of a few widths. Either way a sentence's width follows from its own
length, and nothing is summed across rows, so its neighbours cannot change its tree.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from jaxparse._hardware import batch_tokens, power_of_two
from jaxparse._heads import Request
from jaxparse._stages import Ensemble, Stage
from jaxparse.features._batches import Axis, Batch, Example, axis_lengths, fill_buckets, stack
from jaxparse.features._packing import SLOTS, Packed, fill_rows, pack
from jaxparse.features._units import UNITS

# The cells of score tables that a batch may hold for each of its tokens.
CELLS_A_TOKEN = 2**11


class Share(NamedTuple):
    """One batch, which is made when its turn comes."""

    # For each sentence's index, its row of the result.
    members: dict[int, int]
    batch: Callable[[], Batch | Packed]


class Shape(NamedTuple):
    """The batches that one compiled program runs."""

    shares: list[Share]
    # Whether one sentence alone is over the budget, so that no other batch may run beside it.
    is_large: bool = False


def shapes(
    stage: Stage | Ensemble, queries: Sequence[Example], request: Request, devices: int
) -> Iterator[Shape]:
    units = UNITS[stage.recipe.units]
    tokens, longest = batch_tokens(units.batch_tokens), units.packed_width * stage.packs(request)
    if short := {i: query.length for i, query in enumerate(queries) if query.length <= longest}:
        yield _packed(queries, fill_rows(short, longest), tokens, longest, devices)
    widths = [width for width in units.widths if width > 2 * longest]
    widths += [limit for head in stage.outputs for limit in head.breaks]
    rest = [index for index in range(len(queries)) if index not in short]
    for (width, axes), members in _buckets(queries, rest, widths).items():
        size = max([width, *(size // axis.per_token - 1 for axis, size in axes)])
        cost = max(head.cost(width) for head in stage.outputs) * (request.top_k or 1)
        rows = devices * power_of_two(min(tokens // size, CELLS_A_TOKEN * tokens // cost))
        shares = []
        for start in range(0, len(members), rows):
            own = members[start : start + rows]
            batch = functools.partial(stack, [queries[i] for i in own], rows, width, dict(axes))
            shares.append(Share({index: row for row, index in enumerate(own)}, batch))
        yield Shape(shares, cost > CELLS_A_TOKEN * tokens)


def _packed(
    queries: Sequence[Example], rows: list[list[int]], tokens: int, width: int, devices: int
) -> Shape:
    # A caller with a sentence or two should not wait for a whole batch of padding.
    count, shares = devices * (1 if len(rows) == 1 else power_of_two(tokens // (width + 1))), []
    for start in range(0, len(rows), count):
        own = rows[start : start + count]
        members = {i: at for n, row in enumerate(own) for at, i in enumerate(row, n * SLOTS)}
        examples = [[queries[index] for index in row] for row in own]
        shares.append(Share(members, functools.partial(pack, examples, count, width)))
    return Shape(shares)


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
