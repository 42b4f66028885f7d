"""Models and batches that do not fit, as errors that say what to lower."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import jax
import psutil

from jaxparse._errors import JaxparseError


class OutOfMemoryError(JaxparseError, MemoryError, RuntimeError):
    """It is also what NumPy and XLA raise, for programs that catch those."""


@contextlib.contextmanager
def explaining_memory(advice: str) -> Iterator[None]:
    try:
        yield
    except OutOfMemoryError:
        raise
    except (MemoryError, RuntimeError, ValueError) as error:
        # XLA's status and Python's class for it depend on the device and on the operation.
        says_so = any(words in str(error) for words in ("RESOURCE_EXHAUSTED", "Out of memory"))
        if not (says_so or isinstance(error, MemoryError)):
            raise
        raise OutOfMemoryError(f"out of memory; {advice}") from error


def check_fits(shapes: Any) -> None:
    """The system may grant more than it has, and then kill the process without a word."""
    needed = sum(math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in jax.tree.leaves(shapes))
    stats = jax.local_devices()[0].memory_stats() or {}
    if needed > (available := stats.get("bytes_limit") or psutil.virtual_memory().total):
        raise OutOfMemoryError(
            f"out of memory: the weights and the optimiser's state need {needed / 1e9:,.1f} GB, "
            f"and the device has {available / 1e9:,.1f} GB; lower the model's sizes"
        )
