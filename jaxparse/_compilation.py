"""JAX's persistent compilation cache, which only entry points switch on."""

import contextlib
import os
from pathlib import Path
from typing import NamedTuple

from jaxparse.treebank._download import cache_directory

_LIMIT = 2**28


class Cache(NamedTuple):
    """Where compiled programs are kept, and their size and its limit in bytes."""

    folder: Path
    size: int
    limit: int


def enable_compilation_cache() -> None:
    """Keep compiled programs on disk, so that later processes start sooner.

    They go under `JAXPARSE_CACHE`, or else the user's cache folder. Past 256 MiB, or JAX's own
    `JAX_COMPILATION_CACHE_MAX_SIZE` in bytes, the least recently used ones are removed. So is a
    program whose file was cut short. A cache that is already configured in JAX is left alone, and
    a folder that cannot be written means no cache.
    """
    import jax

    if jax.config.values["jax_compilation_cache_dir"] is not None:
        return
    folder = _folder()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return
    if os.access(folder, os.W_OK):
        _remove_unfinished(folder)
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_compilation_cache_max_size", _limit())
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def describe_cache() -> Cache:
    """The cache that `enable_compilation_cache` sets up."""
    return Cache(_folder(), sum(e.stat().st_size for e in _folder().glob("*-cache")), _limit())


def _folder() -> Path:
    return cache_directory() / "compiled"


def _limit() -> int:
    import jax

    given = jax.config.values["jax_compilation_cache_max_size"]
    return _LIMIT if given == -1 else given


def _remove_unfinished(folder: Path) -> None:
    """JAX writes entries in place and never replaces one, so a damaged one would stay for ever.

    With a size limit, it writes an 8-byte time stamp beside an entry once that is whole.
    """
    for entry in folder.glob("*-cache"):
        stamp = entry.with_name(entry.name.removesuffix("cache") + "atime")
        with contextlib.suppress(OSError):  # There is no stamp, or another process was first.
            stamped = stamp.stat()
            if stamped.st_size == 8 and stamped.st_mtime_ns >= entry.stat().st_mtime_ns:
                continue
        with contextlib.suppress(OSError):
            entry.unlink()
            stamp.unlink()
