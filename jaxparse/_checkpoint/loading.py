"""A checkpoint to a system and its weights."""

from pathlib import Path

import jax

from jaxparse._checkpoint.arrays import read_arrays
from jaxparse._checkpoint.manifest import MANIFEST, Manifest, read_manifest
from jaxparse._errors import CheckpointError
from jaxparse._recipes import Settings, override_search
from jaxparse._systems import Params, System, restore_system


def load(directory: Path, settings: Settings = ()) -> tuple[System, Params]:
    manifest = read_manifest(directory)
    try:
        system = restore_system(override_search(manifest.recipe, settings), manifest.vocabularies)
    except KeyError as error:
        raise CheckpointError(f"{directory / MANIFEST} lacks a vocabulary: {error}") from None
    while True:
        try:
            return system, read_weights(directory, manifest, system)
        except (ValueError, OSError):
            # Training may have replaced the weights by better ones in the meantime.
            older, manifest = manifest, read_manifest(directory)
            if manifest.weights == older.weights or manifest.vocabularies != older.vocabularies:
                raise


def read_weights(directory: Path, manifest: Manifest, system: System) -> Params:
    shapes = jax.eval_shape(lambda: system.init(jax.random.key(0)))
    return read_arrays(directory, manifest.arrays, shapes)
