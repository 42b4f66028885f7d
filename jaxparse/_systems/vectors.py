"""Pretrained word or character vectors, in word2vec's text format."""

import itertools
from collections.abc import Callable, Container, Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Float16

from jaxparse._errors import JaxparseError
from jaxparse._models.interface import RESERVED
from jaxparse.treebank import TreebankError
from jaxparse.treebank._text import read_lines


class Vectors(NamedTuple):
    words: list[str]
    # With a zero row for each reserved id, and scaled to the size of the other embeddings.
    table: Float16[np.ndarray, "rows size"]


def read_vectors(
    path: str, normalise: Callable[[str], str], most: int, wanted: Container[str]
) -> Vectors:
    """The first `most` words, which such files make the most frequent, and all `wanted` ones."""
    rows: dict[str, np.ndarray] = {}
    for place, word, numbers in _entries(path):
        word = normalise(word)
        if word not in rows and (len(rows) < most or word in wanted):
            try:
                rows[word] = np.array(numbers, np.float64)
            except ValueError as error:
                raise JaxparseError(f"{place}: {error}") from None
            if not np.isfinite(rows[word]).all():
                raise JaxparseError(f"{place}: the vector of {word!r} is not finite")
    if not rows:
        raise JaxparseError(f"{path}: found no vectors")
    table = np.stack(list(rows.values()))
    table *= 0.1 / (np.sqrt(np.square(table).mean()) or 1)
    return Vectors(list(rows), np.pad(table.astype(np.float16), ((len(RESERVED), 0), (0, 0))))


def _entries(path: str) -> Iterator[tuple[str, str, list[str]]]:
    """Each line's place, word and numbers. The header `COUNT SIZE` is optional, as in GloVe."""
    lines = (
        (f"{path}:{number}", fields)
        for number, line in enumerate(_lines(path), 1)
        if (fields := list(filter(None, line.lstrip("\ufeff").replace("\t", " ").split(" "))))
    )
    if (first := next(lines, None)) is None:
        return
    has_header = len(first[1]) == 2 and all(map(str.isdecimal, first[1]))
    size = int(first[1][1]) if has_header else len(first[1]) - 1
    for place, fields in lines if has_header else itertools.chain([first], lines):
        if not 0 < size < len(fields):
            raise JaxparseError(
                f"{place}: expected a word and {size or 'its'} numbers, found {len(fields)} fields"
            )
        yield place, " ".join(fields[:-size]), fields[-size:]


def _lines(path: str) -> Iterator[str]:
    try:
        yield from read_lines(path, None)
    except TreebankError as error:
        cause = str(error).partition(";")[0]
        raise JaxparseError(f"{cause}; encoder.vectors takes word2vec text in UTF-8") from None
