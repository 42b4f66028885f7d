"""Strings to ids."""

from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np
from jaxtyping import Int32

from jaxparse._models.interface import RESERVED, ROOT, UNKNOWN

# For each named column, its symbols with their counts, in the order of their ids. Plain JSON.
Vocabularies = Mapping[str, Mapping[str, int]]


def count(symbols: Iterable[str]) -> dict[str, int]:
    """Each symbol's count, most frequent first and otherwise in order of appearance."""
    return dict(Counter(symbols).most_common())


class Vocabulary:
    """Ids for an input column. The reserved ids have no string, so no word can be taken for one."""

    def __init__(self, counts: Mapping[str, int]) -> None:
        self._ids = {symbol: index for index, symbol in enumerate(counts, start=len(RESERVED))}
        self.counts = np.array([0] * len(RESERVED) + list(counts.values()), np.int32)

    def __len__(self) -> int:
        return len(self.counts)

    def __contains__(self, symbol: str) -> bool:
        return symbol in self._ids

    def encode(self, symbols: Iterable[str]) -> Int32[np.ndarray, " N"]:
        """The root's id, then each symbol's."""
        return np.array([ROOT, *(self._ids.get(symbol, UNKNOWN) for symbol in symbols)], np.int32)
