"""Pytrees of arrays, in folders that Orbax writes."""

import contextlib
import gc
import hashlib
import logging
import secrets
import sys
import time
import traceback
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp
from etils import epath

from jaxparse._checkpoint.disk import flush
from jaxparse._checkpoint.manifest import MANIFEST, Arrays
from jaxparse._devices import from_first_host
from jaxparse._errors import CheckpointError

# When one array's write fails, the others are still under way, and there is no way to join them.
LATE_WRITES_SECONDS = 2


def write_arrays(directory: Path, kind: str, tree: Any) -> str:
    """Into a new folder, whose name is returned. Every host calls this, and writes its share."""
    name = from_first_host(f"{kind}-{secrets.token_hex(8)}")
    with _muted("absl"), _failing_quietly(), ocp.PyTreeCheckpointer() as checkpointer:
        checkpointer.save((directory / name).resolve(), tree)
    return name


@contextlib.contextmanager
def _failing_quietly() -> Iterator[None]:
    """Orbax raises a failed write's error, and then prints pages of tracebacks about it too."""
    hook = sys.unraisablehook

    def unless_a_late_write(unraisable: Any) -> None:
        if str(unraisable.exc_value) != "Event loop is closed":
            hook(unraisable)

    sys.unraisablehook = unless_a_late_write
    try:
        yield
    except (OSError, ValueError) as error:
        _discard_late_writes(error)
        raise
    finally:
        sys.unraisablehook = hook


def _discard_late_writes(error: Exception) -> None:
    """Abandoned tasks complain when they are collected, so collect them now, and in silence."""
    # This filter stays, for any write that outlasts the wait.
    logging.getLogger("asyncio").addFilter(_is_not_about_a_late_write)
    with _muted("asyncio"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "coroutine .* was never awaited", RuntimeWarning)
        time.sleep(LATE_WRITES_SECONDS)
        traceback.clear_frames(error.__traceback__)  # Their locals keep the tasks alive.
        gc.collect()


@contextlib.contextmanager
def _muted(logger_name: str) -> Iterator[None]:
    logger, drop = logging.getLogger(logger_name), lambda _: False
    logger.addFilter(drop)
    try:
        yield
    finally:
        logger.removeFilter(drop)


def _is_not_about_a_late_write(record: logging.LogRecord) -> bool:
    return not (record.exc_info and ".orbax-checkpoint-tmp" in str(record.exc_info[1]))


def seal(folder: Path) -> Arrays:
    """Finish a folder that `write_arrays` made, on one host."""
    # Orbax only looks for this file, and writes the absolute path in it, which is private.
    (folder / "commit_success.txt").write_bytes(b"")
    for path in [*folder.rglob("*"), folder]:
        flush(path)
    return Arrays(folder=folder.name, checksums=_checksums(folder))


def read_arrays(directory: Path, arrays: Arrays, shapes: Any) -> Any:
    """As NumPy arrays, whatever devices they were on. Needs no other host."""
    folder = directory / arrays.folder
    found = _checksums(folder)
    for name, checksum in arrays.checksums.items():
        if found.get(name) != checksum:
            state = "truncated or damaged" if name in found else "missing"
            raise CheckpointError(f"{folder / name}: this file of the weights is {state}")

    alone = ocp.options.MultiprocessingOptions(
        primary_host=jax.process_index(), active_processes={jax.process_index()}
    )
    handler = ocp.PyTreeCheckpointHandler(multiprocessing_options=alone)
    stored = handler.metadata(epath.Path(folder.resolve())).tree
    if jax.tree.map(lambda leaf: leaf.shape, stored) != jax.tree.map(np.shape, shapes):
        raise CheckpointError(f"{folder}: the weights do not fit the model in {MANIFEST}")
    as_numpy = jax.tree.map(lambda _: ocp.RestoreArgs(restore_type=np.ndarray), shapes)
    request = ocp.args.PyTreeRestore(restore_args=as_numpy)
    return handler.restore(epath.Path(folder.resolve()), args=request)


def _checksums(folder: Path) -> dict[str, str]:
    def checksum(path: Path) -> str:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): checksum(path) for path in files}
