"""Pytrees of arrays, in folders that Orbax writes."""

import hashlib
import logging
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp
from etils import epath

from jaxparse._checkpoint.disk import flush
from jaxparse._checkpoint.manifest import MANIFEST, Arrays
from jaxparse._errors import CheckpointError
from jaxparse._runtime.devices import Devices

# Orbax writes it when it has finished. It is empty here, so some ways of copying lose it.
MARKER = "commit_success.txt"


def write_arrays(folder: Path, tree: Any) -> None:
    """Every host calls this, and writes its share."""
    # All arrays go in one transaction, for which there must be no limit on the bytes in flight and
    # no file of their metadata. Separate writes would outlive one that fails, and print tracebacks.
    arrays = ocp.type_handlers.ArrayHandler(array_metadata_store=None)
    types = ocp.type_handlers.create_type_handler_registry((jax.Array, arrays))
    base = ocp.BasePyTreeCheckpointHandler(type_handler_registry=types)
    handler = ocp.PyTreeCheckpointHandler(handler_impl=base)
    logger = logging.getLogger("absl")
    logger.addFilter(_is_not_from_orbax)
    with ocp.Checkpointer(handler) as checkpointer:
        checkpointer.save(folder.resolve(), Devices(jax.devices()).replicate(tree))
    # After an error the filter stays, since Orbax's threads log it again when it has been raised.
    logger.removeFilter(_is_not_from_orbax)


def _is_not_from_orbax(record: logging.LogRecord) -> bool:
    return "orbax" not in Path(record.pathname).parts


def seal(folder: Path) -> Arrays:
    """Finish a folder that `write_arrays` made, on one host."""
    (folder / MARKER).write_bytes(b"")  # It held the absolute path, which is private.
    for path in [*folder.rglob("*"), folder]:
        flush(path)
    return Arrays(folder=folder.name, checksums=_checksums(folder))


def read_arrays(directory: Path, arrays: Arrays, shapes: Any) -> Any:
    """As NumPy arrays, whatever devices they were on. Needs no other host."""
    folder = directory / arrays.folder
    found = _checksums(folder)
    for name, checksum in arrays.checksums.items():
        if found.get(name) != checksum and name != MARKER:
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
