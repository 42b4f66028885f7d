"""How much work this machine takes at a time."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from contextvars import ContextVar

import jax

# What an accelerator's memory is divided by. It leaves room for several batches at once.
BYTES_A_TOKEN = 2**20
MOST_TOKENS = 2**14

_tokens: ContextVar[int | None] = ContextVar("tokens", default=None)


def batch_tokens(on_cpu: int) -> int:
    """The tokens in one device's batch in prediction: as set, or else by the device's memory."""
    if given := _tokens.get():
        return given
    if memory := (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit"):
        return min(power_of_two(memory // BYTES_A_TOKEN), MOST_TOKENS)
    return on_cpu


def batch_for(needed: int, full: int, small: int) -> int:
    """Returns a batch's size. Little work gets a small one, and each further size would compile."""
    return min(full, small) if needed <= small else full


def batch_widths(on_cpu: Sequence[int]) -> Sequence[int]:
    """The padded lengths. An accelerator compiles scans for each, and minds padding less."""
    if jax.default_backend() == "cpu":
        return on_cpu
    return [width for width in on_cpu if width in (power_of_two(width), on_cpu[-1])]


@contextlib.contextmanager
def batches_of(tokens: int | None) -> Iterator[None]:
    """Sets `batch_tokens` for this thread, down to a transformer among a model's features."""
    earlier = _tokens.set(tokens)
    try:
        yield
    finally:
        _tokens.reset(earlier)


def is_out_of_memory(error: Exception) -> bool:
    """XLA's status and Python's class for it depend on the device and on the operation."""
    says_so = any(words in str(error) for words in ("RESOURCE_EXHAUSTED", "Out of memory"))
    return says_so or isinstance(error, MemoryError)


def power_of_two(most: int) -> int:
    """The largest that is at most `most`, or else 1. Such sizes suit vector units."""
    return 1 << (max(1, most).bit_length() - 1)


def cores() -> int:
    usable = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else ()
    return len(usable) or os.cpu_count() or 1
