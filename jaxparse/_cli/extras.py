"""The message for a command that needs a library which is not installed."""

import contextlib
from collections.abc import Iterator

from jaxparse._errors import JaxparseError


@contextlib.contextmanager
def needing(extra: str) -> Iterator[None]:
    """Turns a failed import into an error that names the extra to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise JaxparseError(
            f"this needs {error.name}; run pip install 'jaxparse[{extra}]'"
        ) from error
