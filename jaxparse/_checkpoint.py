"""Checkpoints: `model.json` for the recipe and the vocabularies, and Orbax for the weights.

`model.json` is written last, in one rename, and names a weights folder of its own. A checkpoint is
therefore whole or absent, also while one is being replaced.
"""

import hashlib
import os
import secrets
import shutil
from pathlib import Path
from typing import Annotated

import jax
import numpy as np
import orbax.checkpoint as ocp
import pydantic

from jaxparse._errors import CheckpointError
from jaxparse._models import hashing
from jaxparse._recipes import Recipe, Settings, override_search
from jaxparse._systems import Params, System, restore_system

FORMAT_VERSION = 1
MANIFEST = "model.json"
PARTIAL = "model.json.partial"


class Versions(pydantic.BaseModel):
    """Read first, because a newer manifest may differ in everything else."""

    format_version: int
    feature_hash_version: int = hashing.VERSION


class Manifest(Versions):
    recipe: Recipe
    weights: Annotated[str, pydantic.Field(pattern=r"^weights-[0-9a-f]{16}$")]
    # The SHA-256 of each file in that folder. Orbax fails obscurely on damaged ones.
    checksums: dict[str, str]
    vocabularies: dict[str, dict[str, int]]


def prepare(directory: Path, *, overwrite: bool) -> None:
    """Fail now, and not after training, if `save` could not use this folder."""
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise CheckpointError(f"{directory}: cannot make this folder: {error.strerror}") from None
    if not os.access(directory, os.W_OK):
        raise CheckpointError(f"{directory}: this folder cannot be written to")
    if (directory / MANIFEST).exists() and not overwrite:
        raise CheckpointError(
            f"{directory} already holds a model; choose another folder, or replace it with "
            "--force (overwrite=True in Python)"
        )


def save(directory: Path, system: System, params: Params) -> None:
    try:
        replaced = directory / _read_manifest(directory).weights
    except CheckpointError:
        replaced = None
    folder, partial = directory / f"weights-{secrets.token_hex(8)}", directory / PARTIAL
    try:
        # NumPy arrays carry no sharding, so they restore on any number and kind of devices.
        with ocp.PyTreeCheckpointer() as checkpointer:
            checkpointer.save(folder.resolve(), jax.device_get(params))
        # Orbax only looks for this file, and writes the absolute path in it, which is private.
        (folder / "commit_success.txt").write_bytes(b"")
        manifest = Manifest(
            format_version=FORMAT_VERSION,
            recipe=system.recipe,
            weights=folder.name,
            checksums=_checksums(folder),
            vocabularies={name: dict(counts) for name, counts in system.vocabularies.items()},
        )
        with partial.open("w", encoding="utf-8") as file:
            file.write(manifest.model_dump_json(indent=1))
            file.flush()
            os.fsync(file.fileno())
        partial.replace(directory / MANIFEST)
    except (OSError, ValueError) as error:  # TensorStore reports a full disk as a ValueError.
        shutil.rmtree(folder, ignore_errors=True)
        raise CheckpointError(f"{directory}: cannot write the checkpoint: {error}") from error
    if replaced is not None:
        shutil.rmtree(replaced, ignore_errors=True)


def load(directory: Path, settings: Settings = ()) -> tuple[System, Params]:
    manifest = _read_manifest(directory)
    recipe = override_search(manifest.recipe, settings)
    folder = directory / manifest.weights
    found = _checksums(folder)
    for name, checksum in manifest.checksums.items():
        if found.get(name) != checksum:
            state = "truncated or damaged" if name in found else "missing"
            raise CheckpointError(f"{folder / name}: this file of the weights is {state}")
    try:
        system = restore_system(recipe, manifest.vocabularies)
    except (KeyError, ValueError) as error:
        raise CheckpointError(f"{directory / MANIFEST} lacks a vocabulary: {error}") from None

    with ocp.PyTreeCheckpointer() as checkpointer:
        arrays = checkpointer.restore(folder.resolve())
    expected = jax.eval_shape(lambda: system.init(jax.random.key(0)))
    if jax.tree.map(np.shape, arrays) != jax.tree.map(np.shape, expected):
        raise CheckpointError(f"{folder}: the weights do not fit the model in {MANIFEST}")
    return system, jax.device_put(arrays)


def _read_manifest(directory: Path) -> Manifest:
    path = directory / MANIFEST
    try:
        text = path.read_text(encoding="utf-8-sig")
        versions = Versions.model_validate_json(text)
        if versions.format_version > FORMAT_VERSION:
            raise CheckpointError(
                f"{path} has format version {versions.format_version}, and this jaxparse reads up "
                f"to {FORMAT_VERSION}; upgrade jaxparse"
            )
        if versions.feature_hash_version != hashing.VERSION:
            raise CheckpointError(
                f"{path} has feature hash version {versions.feature_hash_version}, and this "
                f"jaxparse has {hashing.VERSION}; upgrade jaxparse"
            )
        return Manifest.model_validate_json(text)
    except (FileNotFoundError, NotADirectoryError):
        cause = f"there is no {MANIFEST} in it" if directory.is_dir() else "no such folder"
        raise CheckpointError(f"{directory} is not a checkpoint: {cause}") from None
    except (OSError, UnicodeError) as error:
        raise CheckpointError(f"{path} cannot be read: {error}") from None
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        cause = ": ".join(filter(None, [".".join(map(str, first["loc"])), first["msg"]]))
        raise CheckpointError(f"{path} is damaged, or from a newer jaxparse: {cause}") from None


def _checksums(folder: Path) -> dict[str, str]:
    return {
        path.relative_to(folder).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest()
        for path in sorted(folder.rglob("*"))
        if path.is_file()
    }
