"""Examples of any length to batches of few shapes, since each shape is compiled separately."""

import bisect
import functools
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import jax
import numpy as np


def length(example: Any) -> int:
    """The number of tokens, without the root."""
    return max(map(len, jax.tree.leaves(example))) - 1


def stack(examples: Sequence[Any], rows: int, width: int) -> Any:
    """One batch of `rows` sentences of `width` tokens, filled up with zeros."""

    def pad(*arrays: np.ndarray) -> np.ndarray:
        batch = np.zeros((rows, width + 1, *arrays[0].shape[1:]), arrays[0].dtype)
        for row, array in enumerate(arrays):
            batch[row, : len(array)] = array
        return batch

    return jax.tree.map(pad, *examples)


def fill_buckets(lengths: Iterable[int], widths: Iterable[int]) -> dict[int, list[int]]:
    """For each width in use, the indices of the lengths that no narrower one would hold."""
    ordered, buckets = sorted(widths), defaultdict(list)
    for index, size in enumerate(lengths):
        buckets[ordered[bisect.bisect_left(ordered, size)]].append(index)
    return dict(sorted(buckets.items()))


def choose_widths(lengths: Sequence[int], most: int) -> tuple[int, ...]:
    """At most `most` bucket widths, chosen to leave the least padding.

    >>> choose_widths([3, 4, 4, 5, 19, 20], most=2)
    (5, 20)
    """
    counts = Counter(lengths)
    sizes = sorted(counts)
    below = np.cumsum([0, *(counts[size] for size in sizes)]).tolist()

    @functools.cache
    def best(end: int, buckets: int) -> tuple[int, tuple[int, ...]]:
        """The fewest padded tokens for sizes[:end], and the widths that give them."""
        if end == 0:
            return 0, ()
        options = []
        for start in range(end if buckets > 1 else 1):
            tokens, widths = best(start, buckets - 1)
            width = sizes[end - 1]
            options.append((tokens + width * (below[end] - below[start]), (*widths, width)))
        return min(options)

    return best(len(sizes), min(most, len(sizes)))[1]
