"""Pytrees of arrays, in folders that Orbax writes."""

import hashlib
import json
import logging
from pathlib import Path
from typing import Any

import jax
import tensorstore

from jaxparse._checkpoint.disk import flush
from jaxparse._checkpoint.manifest import MANIFEST, Arrays
from jaxparse._errors import CheckpointError
from jaxparse._runtime.devices import Devices

# Orbax writes it when it has finished. It is empty here, so some ways of copying lose it.
MARKER = "commit_success.txt"


def write_arrays(folder: Path, tree: Any) -> None:
    """Every host calls this, and writes its share."""
    import orbax.checkpoint as ocp  # Slow to import, and parsing does not need it.

    # All arrays go in one transaction, for which there must be no limit on the bytes in flight and
    # no file of their metadata. Separate writes would outlive one that fails, and print tracebacks.
    arrays = ocp.type_handlers.ArrayHandler(array_metadata_store=None)
    types = ocp.type_handlers.create_type_handler_registry((jax.Array, arrays))
    base = ocp.BasePyTreeCheckpointHandler(
        type_handler_registry=types, use_ocdbt=True, use_zarr3=False
    )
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

    # Orbax keeps each array as a Zarr array in one key-value store, under its keys joined by dots.
    listed = json.loads((folder / "_METADATA").read_bytes())["tree_metadata"].values()
    store = {"driver": "ocdbt", "base": {"driver": "file", "path": f"{folder.resolve()}/"}}
    context = tensorstore.Context()
    opened = {
        name: tensorstore.open({"driver": "zarr", "kvstore": store, "path": name}, context=context)
        for entry in listed
        if not entry["value_metadata"]["skip_deserialize"]
        for name in [".".join(key["key"] for key in entry["key_metadata"])]
    }
    stored = {name: future.result() for name, future in opened.items()}
    leaves, structure = jax.tree.flatten_with_path(shapes)
    wanted = {jax.tree_util.keystr(p, simple=True, separator="."): x.shape for p, x in leaves}
    if {name: array.shape for name, array in stored.items()} != wanted:
        raise CheckpointError(f"{folder}: the weights do not fit the model in {MANIFEST}")
    reads = [stored[name].read() for name in wanted]
    return jax.tree.unflatten(structure, [read.result() for read in reads])


def _checksums(folder: Path) -> dict[str, str]:
    def checksum(path: Path) -> str:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): checksum(path) for path in files}
