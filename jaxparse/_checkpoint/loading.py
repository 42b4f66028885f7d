"""A checkpoint of any format to stages and their weights."""

import json
from pathlib import Path

import jax
import pydantic

from jaxparse._checkpoint import format_1
from jaxparse._checkpoint.arrays import read_arrays
from jaxparse._checkpoint.manifest import FORMAT_VERSION, MANIFEST, Manifest, Model, Versions
from jaxparse._errors import CheckpointError, JaxparseError
from jaxparse._programs import shapes_of
from jaxparse._recipes import Settings, override_search
from jaxparse._runtime.devices import refuse_fork
from jaxparse._stages import Params, Stage
from jaxparse._status import doing
from jaxparse.nn import _hashing

# Each takes a manifest of its format to one of the next.
ADAPTERS = {1: format_1.upgrade}

# The members of each stage, with their weights.
Trained = list[list[tuple[Stage, Params]]]


def load(directory: Path, settings: Settings = ()) -> Trained:
    refuse_fork()
    manifest = read_manifest(directory)
    if not manifest.is_whole:
        raise CheckpointError(
            f"{directory} holds only a tokenizer so far; the command that began its training "
            "resumes it"
        )

    def restore(model: Model) -> tuple[Stage, Params]:
        recipe = model.recipe or manifest.recipe
        if recipe.units == "text":  # A tokenizer has no settings of its own that a user can name.
            recipe = recipe.override({"int8": override_search(manifest.recipe, settings).int8})
        else:
            recipe = override_search(recipe, settings)
        try:
            stage = Stage(recipe, model.counts, model.calibration)
        except KeyError as error:
            raise CheckpointError(f"{directory / MANIFEST} lacks a vocabulary: {error}") from None
        return stage, read_weights(directory, model, stage)

    while True:
        try:
            with doing(f"loading {directory}"):
                return [list(map(restore, stage)) for stage in manifest.stages]
        except (ValueError, OSError):
            # Training may have replaced the weights by better ones in the meantime.
            older, manifest = manifest, read_manifest(directory)
            if manifest.folders == older.folders:
                raise


def read_weights(directory: Path, model: Model, stage: Stage) -> Params:
    shapes = shapes_of(lambda: stage.init(jax.random.key(0)), ("init", stage.identity))
    return read_arrays(directory, model.weights, shapes)


def read_manifest(directory: Path) -> Manifest:
    path = directory / MANIFEST
    try:
        fields = json.loads(path.read_bytes())
        versions = Versions.model_validate(fields)
        if versions.format_version > FORMAT_VERSION:
            raise CheckpointError(
                f"{path} has format version {versions.format_version}, and this jaxparse reads up "
                f"to {FORMAT_VERSION}; upgrade jaxparse"
            )
        if versions.feature_hash_version != _hashing.VERSION:
            raise CheckpointError(
                f"{path} has feature hash version {versions.feature_hash_version}, and this "
                f"jaxparse has {_hashing.VERSION}; upgrade jaxparse"
            )
        for version in range(versions.format_version, FORMAT_VERSION):
            fields = ADAPTERS[version](fields)
        return Manifest.model_validate(fields)
    except CheckpointError:
        raise
    except (FileNotFoundError, NotADirectoryError):
        cause = f"there is no {MANIFEST} in it" if directory.is_dir() else "no such folder"
        raise CheckpointError(f"{directory} is not a checkpoint: {cause}") from None
    except OSError as error:
        raise CheckpointError(f"{path} cannot be read: {error}") from None
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        if isinstance(unregistered := first.get("ctx", {}).get("error"), JaxparseError):
            raise CheckpointError(f"{directory}: {unregistered}") from None
        cause = ": ".join(filter(None, [".".join(map(str, first["loc"])), first["msg"]]))
        raise CheckpointError(f"{path} is damaged, or from a newer jaxparse: {cause}") from None
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise CheckpointError(f"{path} is damaged: {cause}") from None
