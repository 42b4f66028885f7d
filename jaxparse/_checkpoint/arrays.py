"""Pytrees of arrays, in folders that Orbax writes."""

import hashlib
import logging
import secrets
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


def write_arrays(directory: Path, kind: str, tree: Any) -> str:
    """Into a new folder, whose name is returned. Every host calls this, and writes its share."""
    name = from_first_host(f"{kind}-{secrets.token_hex(8)}")
    # Orbax logs the tracebacks of an error that it then raises.
    logger, drop = logging.getLogger("absl"), lambda _: False
    logger.addFilter(drop)
    try:
        with ocp.PyTreeCheckpointer() as checkpointer:
            checkpointer.save((directory / name).resolve(), tree)
    finally:
        logger.removeFilter(drop)
    return name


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
