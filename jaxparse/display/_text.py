"""Users' text on display: made harmless, measured, and given a direction."""

import html
import re
import unicodedata
from collections.abc import Iterable

from wcwidth import wcwidth

# What commands a terminal, breaks a line, reorders its neighbours or is not allowed in XML.
_UNPRINTABLE = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufeff\ufffe\uffff]"
)
_DIRECTIONS = {"L": 1, "R": -1, "AL": -1}


def printable(text: str) -> str:
    r"""The text with its control characters spelled out.

    >>> print(printable("\x1b[2J"))
    \x1b[2J
    """
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def escape(text: str) -> str:
    """Printable text for an element or a quoted attribute of HTML or XML."""
    return html.escape(printable(text))


def ems(text: str) -> float:
    """The width in a sans-serif font. The viewer picks the font, so this errs on the wide side."""
    return sum(map(_ems, text))


def is_right_to_left(words: Iterable[str]) -> bool:
    """Whether most words are. The first alone may be a Latin name in a Hebrew sentence."""
    return sum(map(_direction, words)) < 0


def _ems(character: str) -> float:
    if character in "fijlrtI.,:;!'() ":
        return 0.38
    if character in "mwMW@%æœжмфшщыюЖМФШЩЫЮ":
        return 0.98
    if (width := wcwidth(character)) == 0:
        return 0.0
    if unicodedata.category(character) == "So":  # emoji, mostly
        return 1.25
    if width == 2 or character >= "\u0900":  # from Devanagari on, many scripts are square
        return 1.0
    return 0.76 if character.isupper() else 0.64


def _direction(word: str) -> int:
    """That of the first letter: 1 for left to right, -1 for right to left, 0 without letters."""
    return next(filter(None, map(_DIRECTIONS.get, map(unicodedata.bidirectional, word))), 0)
