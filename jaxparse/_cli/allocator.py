"""Settings of the C allocator and the garbage collector that only a program of its own may make."""

import ctypes
import gc
import platform

# From glibc's malloc.h.
M_TRIM_THRESHOLD, M_MMAP_MAX, M_ARENA_MAX = -1, -4, -8


def reuse_freed_memory() -> None:
    """Otherwise each step on a CPU maps its scratch space anew, and faults in every page of it.

    It must be called before JAX starts its threads.
    """
    if platform.libc_ver()[0] == "glibc":
        for option, value in [(M_ARENA_MAX, 1), (M_MMAP_MAX, 0), (M_TRIM_THRESHOLD, 2**30)]:
            ctypes.CDLL(None).mallopt(option, value)


def collect_garbage_rarely() -> None:
    """Importing, tracing and reading make many objects that live on, and hardly any cycles."""
    gc.set_threshold(200_000)
