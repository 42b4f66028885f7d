"""The error for faults in users' data."""

from jaxparse._errors import JaxparseError


class TreebankError(JaxparseError):
    """Data that cannot be used. The message is `file:line: cause`, or `file: cause`."""


def quote(value: object, limit: int = 40) -> str:
    """Users' text for a message: escaped, on one line, and short."""
    text = repr(value)
    return text if len(text) <= limit else f"{text[:limit]}..."
