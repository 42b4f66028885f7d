"""The JSON record of a finished run, and what makes two runs the same.

Records are published and must open in every later release: add fields only with a default, and
raise `FORMAT_VERSION` only for a change that an older release would misread.
"""

import hashlib
import json
import re
from pathlib import Path
from typing import Any, Literal

import pydantic

from experiments._running.files import write_atomically
from experiments._running.sentence_counts import Arcs, SentenceCounts
from jaxparse import JaxparseError, Recipe

FORMAT_VERSION = 1

Sampling = Literal["random", "strided"]


class _Frozen(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(frozen=True)


class SplitFingerprint(_Frozen):
    sentences: int
    words: int
    sha256: str


class DataFingerprint(_Frozen):
    """A whole treebank, before any sampling."""

    treebank: str
    train: SplitFingerprint
    dev: SplitFingerprint | None
    test: SplitFingerprint
    train_up_to_40_words: int
    invalid_skipped: int = 0
    # Annotated like the Penn Treebank, which has its own conventions for tags and scores.
    penn: bool = False

    @property
    def digest(self) -> str:
        return _sha256([split and split.sha256 for split in (self.train, self.dev, self.test)])


class Configuration(_Frozen):
    """Everything that determines a run's result."""

    experiment: str
    # A dump and not a Recipe, so that a record with a later release's settings still opens.
    recipe: dict[str, Any]
    data: DataFingerprint
    size: float = pydantic.Field(default=1.0, gt=0, le=1)
    sampling: Sampling | None = None
    sample: int = 0
    # Hashes of the vectors' file and the encoder's folder, if the recipe names any.
    files: dict[str, str] = {}

    @pydantic.field_validator("recipe")
    @classmethod
    def _require_name(cls, recipe: dict[str, Any]) -> dict[str, Any]:
        if not isinstance(recipe.get("name"), str):
            raise ValueError("the recipe has no name")
        return recipe

    @property
    def current_recipe(self) -> dict[str, Any]:
        """The recipe as this release would dump it, with defaults for the fields added since."""
        try:
            return Recipe.model_validate(self.recipe).model_dump(mode="json")
        except pydantic.ValidationError:
            return self.recipe

    @property
    def identity(self) -> str:
        """Equal for two runs that are the same. It may change between releases: never store it."""
        data = [self.data.treebank, self.data.digest, self.size, self.sampling, self.sample]
        return _sha256([self.experiment, self.current_recipe, data, *self.files.values()])

    @property
    def stem(self) -> str:
        """A name for this run's files. It is for people; runs are matched by their contents."""
        parts = [self.data.treebank, self.recipe["name"]]
        if self.sampling:
            parts += [f"{self.size:g}", f"{self.sampling}{self.sample}"]
        safe = [re.sub(r"[^A-Za-z0-9_.-]+", "_", part).lstrip(".-")[:60] for part in parts]
        return ".".join([*filter(None, safe), self.identity[:12]])


class LengthCount(_Frozen):
    """The gold dependencies of one length, and how many of their heads were found."""

    words: int
    correct_heads: int


class Scores(_Frozen):
    """Scores in per cent. An experiment may add measures of its own."""

    model_config = pydantic.ConfigDict(extra="allow")

    uas: float
    las: float
    words: int
    punctuation_removed: int = 0
    # Keyed by the distance from word to head; 0 stands for attachment to the root.
    by_length: dict[int, LengthCount] = {}


class TrainingSummary(_Frozen):
    """What `jaxparse.train` reported; the fields that reports do not read pass through."""

    model_config = pydantic.ConfigDict(extra="allow")

    sentences: int


class Record(_Frozen):
    format_version: int = FORMAT_VERSION
    configuration: Configuration
    finished: str
    environment: dict[str, Any]
    # Wall-clock time by stage, compilation included. A resumed run has at least its epochs' time.
    seconds: dict[str, float]
    # A high-water mark, so it covers the earlier runs of the same process too.
    process_peak_memory_bytes: int | None
    training: TrainingSummary
    # The revision and fingerprint of the pretrained encoder that was used.
    pretrained: dict[str, str | None] | None = None
    dev: Scores | None
    test: Scores
    by_sentence: dict[Arcs, SentenceCounts] = {}


def hash_files(recipe: Recipe) -> dict[str, str]:
    """For `Configuration.files`, so that a changed file makes another run."""
    settings, hashes = flatten(recipe.model_dump()), {}
    for key in ("encoder.vectors", "pretrained.name"):
        if settings.get(key) and (path := Path(settings[key])).exists():
            files = sorted(path.glob("[!.]*")) if path.is_dir() else [path]
            hashes[key] = _sha256([_hash_file(file) for file in files if file.is_file()])
    return hashes


def _hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_record(record: Record, path: Path) -> None:
    write_atomically(path, record.model_dump_json(indent=1) + "\n")


def read_record(path: Path) -> Record:
    try:
        fields = json.loads(path.read_bytes())
        version = fields.get("format_version") if isinstance(fields, dict) else None
        if not isinstance(version, int):
            cause = "it has no format_version"
        elif version <= FORMAT_VERSION:
            return Record.model_validate(fields)
        else:
            cause = None
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        cause = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    except ValueError as error:
        cause = f"it is not JSON: {error}"
    if cause is None:
        raise JaxparseError(
            f"{path} has record format {version}, and this release reads up to {FORMAT_VERSION}; "
            "upgrade jaxparse"
        )
    raise JaxparseError(f"{path} is a damaged record ({cause}); remove it to repeat that run")


def read_records(folder: Path) -> dict[Path, Record]:
    """Read a folder's records, oldest first. A folder that does not exist has none."""
    paths = sorted(folder.glob("[!.]*.json"))
    records = {path: read_record(path) for path in paths}
    return dict(sorted(records.items(), key=lambda item: item[1].finished))


def flatten(settings: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Turn a recipe's dump into the dotted keys that `--set` takes."""
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        if isinstance(value, dict):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def _sha256(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
