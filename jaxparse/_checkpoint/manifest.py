"""`model.json`. Every later release must read it, so a new field needs a default."""

from pathlib import Path
from typing import Annotated

import pydantic

from jaxparse._checkpoint.disk import flush
from jaxparse._errors import CheckpointError
from jaxparse._models import hashing
from jaxparse._recipes import Recipe
from jaxparse._summary import Summary

FORMAT_VERSION = 1
MANIFEST = "model.json"
PARTIAL = "model.json.partial"
ARRAY_FOLDER = r"(weights|state)-[0-9a-f]{16}"

FolderName = Annotated[str, pydantic.Field(pattern=f"^{ARRAY_FOLDER}$")]


class Arrays(pydantic.BaseModel):
    folder: FolderName
    # The SHA-256 of each file in it. Orbax fails obscurely on damaged ones.
    checksums: dict[str, str]


class Run(pydantic.BaseModel):
    """How far training has come."""

    # A hash of everything that it reads.
    data: str
    summary: Summary
    # Of the epoch after those in the summary.
    batches: int = 0
    seconds: float = 0.0
    # None once training has finished.
    state: Arrays | None = None


class Versions(pydantic.BaseModel):
    """Read first, because a newer manifest may differ in everything else."""

    format_version: int = FORMAT_VERSION
    feature_hash_version: int = hashing.VERSION


class Manifest(Versions):
    recipe: Recipe
    weights: FolderName
    checksums: dict[str, str]
    run: Run | None = None
    vocabularies: dict[str, dict[str, int]]

    @property
    def arrays(self) -> Arrays:
        return Arrays(folder=self.weights, checksums=self.checksums)

    def write(self, directory: Path) -> None:
        (directory / PARTIAL).write_text(self.model_dump_json(indent=1), encoding="utf-8")
        flush(directory / PARTIAL)
        flush(directory)
        (directory / PARTIAL).replace(directory / MANIFEST)
        flush(directory)


def read_manifest(directory: Path) -> Manifest:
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
