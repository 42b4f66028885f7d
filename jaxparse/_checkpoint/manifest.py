"""`model.json`. Every later release must read it, so a new field needs a default."""

import hashlib
import json
from pathlib import Path
from typing import Annotated, Self

import pydantic

from jaxparse._checkpoint.disk import flush
from jaxparse._recipes import Recipe, stage_recipes
from jaxparse._stages.calibration import SIZES
from jaxparse._summary import Summary
from jaxparse.features._vocabulary import Vocabularies
from jaxparse.nn import _hashing

FORMAT_VERSION = 2
MANIFEST = "model.json"
PARTIAL = "model.json.partial"
ARRAY_FOLDER = r"(weights|state)-[0-9a-f]{16}"


class Arrays(pydantic.BaseModel):
    folder: Annotated[str, pydantic.Field(pattern=f"^{ARRAY_FOLDER}$")]
    # The SHA-256 of each file in it. Orbax fails obscurely on damaged ones.
    checksums: dict[str, str]


class StoredVocabulary(pydantic.BaseModel):
    """In lists, since a symbol's place is its id, and tools reorder the keys of objects."""

    symbols: list[str]
    counts: list[int]
    checksum: str

    @classmethod
    def of(cls, counts: dict[str, int]) -> Self:
        columns = list(counts), list(counts.values())
        return cls(symbols=columns[0], counts=columns[1], checksum=_checksum(*columns))

    @pydantic.model_validator(mode="after")
    def _is_intact(self) -> Self:
        if self.checksum != _checksum(self.symbols, self.counts):
            raise ValueError("this vocabulary has been changed or reordered")
        return self


class Model(pydantic.BaseModel):
    # None stands for the manifest's.
    recipe: Recipe | None = None
    weights: Arrays
    vocabularies: dict[str, StoredVocabulary]
    calibration: dict[str, list[pydantic.FiniteFloat]] = {}

    @pydantic.model_validator(mode="after")
    def _has_a_known_calibration(self) -> Self:
        for name, weights in self.calibration.items():
            if len(weights) != SIZES.get(name):
                raise ValueError(f"the calibration of {name!r} has an unknown form")
        return self

    @property
    def counts(self) -> Vocabularies:
        stored = self.vocabularies.items()
        return {name: dict(zip(v.symbols, v.counts, strict=True)) for name, v in stored}


class Run(pydantic.BaseModel):
    """How far the training of the last stored stage has come. Those before it are finished."""

    # A hash of everything that it reads.
    data: str
    summary: Summary
    # Of the recipe's learning rate. It is below 1 where a model goes on with little data.
    rate_share: float = 1.0
    # Of the epoch after those in the summary.
    batches: int = 0
    seconds: float = 0.0
    # None once training has finished.
    state: Arrays | None = None


class Versions(pydantic.BaseModel):
    """Read first, because a newer manifest may differ in everything else."""

    format_version: pydantic.PositiveInt = 1
    feature_hash_version: int = _hashing.VERSION


class Manifest(Versions):
    format_version: int = FORMAT_VERSION
    recipe: Recipe
    run: Run | None = None
    # In the order in which they run. A stage of several models is an ensemble.
    stages: Annotated[
        list[Annotated[list[Model], pydantic.Field(min_length=1)]], pydantic.Field(min_length=1)
    ]

    @property
    def is_whole(self) -> bool:
        """False while training has yet to reach the recipe's last stage."""
        return len(self.stages) >= len(stage_recipes(self.recipe))

    @property
    def folders(self) -> set[str]:
        state = [self.run.state] if self.run and self.run.state else []
        weights = [model.weights for stage in self.stages for model in stage]
        return {arrays.folder for arrays in weights + state}

    def write(self, directory: Path) -> None:
        (directory / PARTIAL).write_text(self.model_dump_json(indent=1), encoding="utf-8")
        flush(directory / PARTIAL)
        flush(directory)
        (directory / PARTIAL).replace(directory / MANIFEST)
        flush(directory)


def _checksum(symbols: list[str], counts: list[int]) -> str:
    return hashlib.sha256(json.dumps([symbols, counts]).encode()).hexdigest()
