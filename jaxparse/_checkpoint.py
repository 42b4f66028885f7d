"""Checkpoints: `model.json` for the recipe and the vocabularies, and Orbax for the weights.

`model.json` is written last, in one rename, and names the weights by their digest. A folder
therefore always holds a whole checkpoint or none, also while one is being replaced.
"""

import hashlib
import os
import shutil
from pathlib import Path
from typing import Annotated

import jax
import numpy as np
import orbax.checkpoint as ocp
import pydantic

from jaxparse._errors import CheckpointError
from jaxparse._models import hashing
from jaxparse._recipes import Recipe
from jaxparse._systems import Params, System, restore_system

FORMAT_VERSION = 1
MANIFEST = "model.json"


class Versions(pydantic.BaseModel):
    """Read first, because a newer manifest may differ in everything else."""

    format_version: int
    feature_hash_version: int = hashing.VERSION


class Manifest(Versions):
    recipe: Recipe
    weights: Annotated[str, pydantic.Field(pattern=r"^weights-[0-9a-f]{16}$")]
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
    arrays = jax.device_get(params)
    manifest = Manifest(
        format_version=FORMAT_VERSION,
        recipe=system.recipe,
        weights=_name(arrays),
        vocabularies={name: dict(counts) for name, counts in system.vocabularies.items()},
    )
    try:
        replaced = _read_manifest(directory).weights
    except CheckpointError:
        replaced = None
    partial = directory / f"{MANIFEST}.partial"
    try:
        with ocp.StandardCheckpointer() as checkpointer:
            checkpointer.save(directory.resolve() / manifest.weights, arrays, force=True)
        partial.write_text(manifest.model_dump_json(indent=1), encoding="utf-8")
        partial.replace(directory / MANIFEST)
    except (OSError, ValueError) as error:
        raise CheckpointError(f"{directory}: cannot write the checkpoint: {error}") from error
    if replaced not in (None, manifest.weights):
        shutil.rmtree(directory / str(replaced), ignore_errors=True)


def load(directory: Path) -> tuple[System, Params]:
    manifest = _read_manifest(directory)
    try:
        system = restore_system(manifest.recipe, manifest.vocabularies)
    except (KeyError, ValueError) as error:
        raise CheckpointError(f"{directory / MANIFEST} lacks a vocabulary: {error}") from None
    # NumPy targets restore the same on any number and kind of devices.
    shapes = jax.eval_shape(system.init, jax.random.key(0))
    target = jax.tree.map(lambda leaf: np.empty(leaf.shape, leaf.dtype), shapes)
    folder = directory / manifest.weights
    try:
        with ocp.StandardCheckpointer() as checkpointer:
            arrays = checkpointer.restore(folder.resolve(), target)
    except Exception as error:  # Orbax and TensorStore raise many kinds, some a bare Exception.
        raise CheckpointError(f"{folder}: the weights are missing or damaged") from error
    if _name(arrays) != manifest.weights:
        raise CheckpointError(f"{folder}: the weights are damaged: their digest has changed")
    if jax.tree.map(np.shape, arrays) != jax.tree.map(np.shape, target):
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


def _name(arrays: Params) -> str:
    digest = hashlib.sha256()
    for array in jax.tree.leaves(arrays):
        digest.update(array.tobytes())
    return f"weights-{digest.hexdigest()[:16]}"
