"""Running text as a stream of paragraphs, of which none has to fit in memory."""

import itertools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from jaxparse.treebank._addresses import atoms
from jaxparse.treebank._text import BYTE_ORDER_MARK, PIECE

# For each format of raw text, how many line breaks end a paragraph.
RAW_FORMATS = {"sentences": 1, "text": 1, "document": 2}
# More characters without white space are passed on in parts.
LONGEST_CHUNK = 4096

# Joining files leaves byte order marks and DOS's end of file between words.
_SPACE = r"\s\ufeff\x1a"
_CHUNK = re.compile(rf"([^{_SPACE}]+)([{_SPACE}]*)")
_LINE_BREAK = re.compile(r"\r\n?|\n")

# What white space sets apart, and the white space after it.
Chunk = tuple[str, str]


class Document(NamedTuple):
    """A file or a string, in pieces that may be cut anywhere."""

    name: str
    pieces: Iterable[str]
    # For its first sentence.
    comments: tuple[str, ...] = ()

    @classmethod
    def of(cls, text: str, name: str = "text") -> "Document":
        return cls(name, (text[at : at + PIECE] for at in range(0, len(text), PIECE)))


class Place(NamedTuple):
    """Where in a document a paragraph or a sentence starts."""

    name: str
    line: int | None = None
    offset: int = 0
    # The white space that opens the document.
    before: str = ""
    comments: tuple[str, ...] = ()

    @property
    def location(self) -> str:
        return self.name if self.line is None else f"{self.name}:{self.line}"

    def after(self, text: str) -> "Place":
        line = self.line and self.line + len(_LINE_BREAK.findall(text))
        return Place(self.name, line, self.offset + len(text))


def paragraphs(document: Document, format: str) -> Iterator[tuple[Place, Iterator[Chunk]]]:
    """Each paragraph's chunks must be read to their end before the next one is asked for."""
    chunks = _chunks(document.pieces)
    _, before = next(chunks)
    place = Place(document.name, 1).after(before)
    place = place._replace(before=before.lstrip(BYTE_ORDER_MARK), comments=document.comments)

    def paragraph(first: Chunk) -> Iterator[Chunk]:
        nonlocal place
        size = lines = 0
        for chunk, gap in itertools.chain([first], chunks):
            yield chunk, gap
            breaks = 0 if gap == " " else len(_LINE_BREAK.findall(gap))
            size, lines = size + len(chunk) + len(gap), lines + breaks
            if breaks >= RAW_FORMATS[format]:
                break
        place = Place(document.name, (place.line or 1) + lines, place.offset + size)

    for first in chunks:
        yield place, paragraph(first)


def split_chunks(text: str) -> list[Chunk]:
    """
    >>> split_chunks(" Hon  sov.")
    [('Hon', '  '), ('sov.', '')]
    """
    return _CHUNK.findall(text)


def _chunks(pieces: Iterable[str]) -> Iterator[Chunk]:
    """First an empty chunk, with the white space that opens the text."""
    rest, has_begun = "", False
    for piece in pieces:
        rest += piece
        if not (first := _CHUNK.search(piece)):
            continue
        if not has_begun:
            yield "", rest[: len(rest) - len(piece) + first.start()]
            has_begun = True
        found = split_chunks(rest)
        for number, (chunk, gap) in enumerate(found, 1):
            while len(chunk) > LONGEST_CHUNK:
                size = LONGEST_CHUNK - len(atoms(chunk[:LONGEST_CHUNK])[-1]) or LONGEST_CHUNK
                yield chunk[:size], ""
                chunk = chunk[size:]
            if number < len(found):
                yield chunk, gap
            else:  # The next piece may go on with it.
                rest = chunk + gap
    yield from split_chunks(rest) if has_begun else [("", rest)]
