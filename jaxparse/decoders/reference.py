"""Eisner's algorithm as plainly as it can be written, to read and to test the rest against.

These are the recurrences of Figure 1 in the encoder and decoder study, for one sentence, in
Python floats. Position 0 is the root. An item runs from a head h to an end on either side of it:

    complete(h, e)      h with all its descendants on that side, the last of which is e
    incomplete(h, m)    the arc h -> m, with all the words between them

Each item is the best way to build it, as its score and its arcs. `eisner` gives the same scores
thousands of times faster. The recursion is as deep as a few times the sentence's length.
"""

import functools
import math
from collections.abc import Callable

import numpy as np
from jaxtyping import Float

__all__ = ["first_order", "grandparent"]

_Item = tuple[float, tuple[tuple[int, int], ...]]


def first_order(
    arcs: Float[np.ndarray, "N N"], *, single_root: bool = True
) -> tuple[list[int], float]:
    """The heads and the score of the best projective tree under `arcs[h, d]`, in O(n^3) steps.

    >>> first_order(np.array([[0.0, 1.0, 5.0], [0.0, 0.0, 2.0], [0.0, 3.0, 0.0]]))
    ([-1, 2, 0], 8.0)
    """

    @functools.cache
    def complete(h: int, e: int) -> _Item:
        if h == e:
            return 0.0, ()
        return max(_join(incomplete(h, m), complete(m, e)) for _, m in _neighbours(h, e))

    @functools.cache
    def incomplete(h: int, m: int) -> _Item:
        arc = float(arcs[h, m]), ((h, m),)
        splits = [(0, 1)] if h == 0 and single_root else _neighbours(h, m)
        return max(_join(arc, complete(h, r), complete(m, after_r)) for r, after_r in splits)

    return _tree(len(arcs), complete)


def grandparent(
    arcs: Float[np.ndarray, "N N"],
    grandparents: Float[np.ndarray, "N N N"],
    *,
    single_root: bool = True,
) -> tuple[list[int], float]:
    """The same with `grandparents[g, h, d]` added for each word, in O(n^4) steps.

    Every item also knows g, the head of its head. The root counts as its own head.

    >>> chain = np.zeros((4, 4, 4))
    >>> chain[3, 2, 1] = 5.0
    >>> grandparent(np.zeros((4, 4)), chain)
    ([-1, 2, 3, 0], 5.0)
    """

    @functools.cache
    def complete(g: int, h: int, e: int) -> _Item:
        if h == e:
            return 0.0, ()
        return max(_join(incomplete(g, h, m), complete(h, m, e)) for _, m in _neighbours(h, e))

    @functools.cache
    def incomplete(g: int, h: int, m: int) -> _Item:
        arc = float(arcs[h, m]) + float(grandparents[g, h, m]), ((h, m),)
        splits = [(0, 1)] if h == 0 and single_root else _neighbours(h, m)
        return max(_join(arc, complete(g, h, r), complete(h, m, after_r)) for r, after_r in splits)

    return _tree(len(arcs), functools.partial(complete, 0))


def _neighbours(start: int, end: int) -> list[tuple[int, int]]:
    """Each pair of adjacent positions on the way from `start` to `end`."""
    step = 1 if start < end else -1
    return [(position, position + step) for position in range(start, end, step)]


def _join(*items: _Item) -> _Item:
    return sum(score for score, _ in items), sum((arcs for _, arcs in items), ())


def _tree(size: int, complete: Callable[[int, int], _Item]) -> tuple[list[int], float]:
    """The root's complete item over the whole sentence. All heads are -1 if no tree is allowed."""
    score, arcs = complete(0, size - 1)
    heads = {d: h for h, d in arcs} if score > -math.inf else {}
    return [heads.get(d, -1) for d in range(size)], score
