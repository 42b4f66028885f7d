"""The compilation cache, as JAX itself fills it. `process` stands for a new one."""

import contextlib
import os

import jax
import numpy as np
import pytest
from jax.experimental.compilation_cache import compilation_cache

from jaxparse._compilation import describe_cache, enable_compilation_cache

SETTINGS = (
    "jax_compilation_cache_dir",
    "jax_compilation_cache_max_size",
    "jax_persistent_cache_min_compile_time_secs",
)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("JAXPARSE_CACHE", str(tmp_path))
    return tmp_path / "compiled"


@contextlib.contextmanager
def process(**settings):
    before = {name: jax.config.values[name] for name in SETTINGS}
    try:
        for name, value in ({SETTINGS[0]: None, SETTINGS[1]: -1} | settings).items():
            jax.config.update(name, value)
        compilation_cache.reset_cache()
        enable_compilation_cache()
        yield
    finally:
        for name, value in before.items():
            jax.config.update(name, value)
        compilation_cache.reset_cache()


def compile_one(size=1):
    """Warnings are errors here, so an entry that JAX cannot read or write fails the test."""
    assert jax.jit(lambda x: x + 1)(np.zeros(size)).tolist() == [1] * size


@pytest.mark.parametrize("when", ["while it was written", "later"])
def test_an_entry_that_was_cut_short_is_written_anew(folder, when):
    with process():
        compile_one()
    [entry], [stamp] = folder.glob("*-cache"), folder.glob("*-atime")
    os.truncate(entry, 50)
    if when == "later":
        stamp.touch()  # JAX renews it even when it fails to read the entry.
    else:
        stamp.unlink()
    with process():
        compile_one()
    written = entry.stat()
    with process():
        compile_one()
    assert written.st_size > 50
    assert entry.stat().st_mtime_ns == written.st_mtime_ns


def test_the_cache_stays_under_its_limit(folder):
    assert describe_cache() == (folder, 0, 2**28)
    with process():
        assert jax.config.values["jax_compilation_cache_max_size"] == 2**28
        compile_one()
    limit = describe_cache().size * 5 // 2
    with process(jax_compilation_cache_max_size=limit):
        for size in range(2, 6):
            compile_one(size)
        assert 0 < describe_cache().size <= describe_cache().limit == limit


def test_a_cache_that_the_user_set_up_is_left_alone(folder, tmp_path):
    with process(jax_compilation_cache_dir=str(tmp_path / "own")):
        assert jax.config.values["jax_compilation_cache_max_size"] == -1
    assert not folder.exists()
