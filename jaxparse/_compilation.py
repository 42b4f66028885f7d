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
        # The check reads with JAX's own code, which is private. The cache works without it.
        with contextlib.suppress(ImportError, OSError):
            _remove_damaged(folder)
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


def _remove_damaged(folder: Path) -> None:
    """JAX writes entries in place and never replaces one, so a damaged one would stay for ever.

    An entry without its time stamp goes too: with a size limit, it makes every write fail.
    """
    from jax._src.compilation_cache import decompress_executable

    marker = folder / ".checked"
    checked = marker.stat().st_mtime_ns if marker.exists() else 0
    marker.touch()
    for entry in folder.glob("*-cache"):
        stamp = entry.with_name(entry.name.removesuffix("cache") + "atime")
        try:
            stamp.stat()
            if entry.stat().st_mtime_ns >= checked:
                decompress_executable(entry.read_bytes())
        except Exception:  # Each of JAX's codecs has an error of its own.
            entry.unlink(missing_ok=True)
            stamp.unlink(missing_ok=True)
