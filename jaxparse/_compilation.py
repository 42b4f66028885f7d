"""JAX's persistent compilation cache, which only entry points switch on."""

import os

from jaxparse.treebank._download import cache_directory


def enable_compilation_cache() -> None:
    """Keep compiled programs on disk, so that later processes start sooner.

    They go under `JAXPARSE_CACHE`, or else the user's cache folder. A cache that is already
    configured in JAX is left alone, and a folder that cannot be written means no cache.
    """
    import jax

    if jax.config.values["jax_compilation_cache_dir"] is not None:
        return
    folder = cache_directory() / "compiled"
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return
    if os.access(folder, os.W_OK):
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
