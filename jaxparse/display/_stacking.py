"""Levels for lines that run beside the words, so that no two lie on each other."""

from collections.abc import Mapping
from typing import TypeVar

Key = TypeVar("Key")


def stack(spans: Mapping[Key, range]) -> dict[Key, int]:
    """Give each span the lowest free level, from 1, above all the spans that it contains.

    >>> stack({"inner": range(1, 2), "crossing": range(2, 5), "outer": range(0, 4)})
    {'inner': 1, 'crossing': 1, 'outer': 2}
    """
    levels: dict[Key, int] = {}
    placed: list[tuple[int, int, int]] = []
    for key, span in sorted(spans.items(), key=lambda item: len(item[1])):
        start, stop = span.start, span.stop
        taken = {level for low, high, level in placed if low < stop and start < high}
        inside = [level for low, high, level in placed if start <= low and high <= stop]
        level = max(inside, default=0) + 1
        while level in taken:
            level += 1
        levels[key] = level
        placed.append((start, stop, level))
    return levels
