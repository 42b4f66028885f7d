"""The error for faults in users' data."""

from typing import NamedTuple

from jaxparse._errors import JaxparseError


class TreebankError(JaxparseError):
    """Data that cannot be used. The message is `file:line: cause`, or `file: cause`."""


class Invalid(NamedTuple):
    """A sentence that cannot be used, with its lines if they can be passed on as CoNLL-U."""

    error: TreebankError
    lines: list[str]


def quote(value: object, limit: int = 40) -> str:
    """Users' text for a message: escaped, on one line, and short."""
    text = repr(value)
    return text if len(text) <= limit else f"{text[:limit]}..."
