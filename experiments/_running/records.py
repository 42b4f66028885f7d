"""The JSON record of a finished run, and what makes two runs the same.

Records are published, and `jaxparse.upgrade` opens them in every later release. Add fields only
with a default, and raise `FORMAT_VERSION` only for a change that would otherwise be misread.
"""

import hashlib
import json
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import pydantic
from flax.traverse_util import flatten_dict

from experiments._running.files import write_atomically
from experiments._running.sentence_counts import Arcs, SentenceCounts
from jaxparse import JaxparseError, Recipe, upgrade

FORMAT_VERSION = 2
# The keys of `Configuration.files`: the settings that may name a file, and a user's own modules.
FILE_SETTINGS, CODE = ("embeddings.vectors", "pretrained.name"), "code"
# And those of a student's teacher and text.
TEACHER, UNLABELLED = "teacher", "unlabelled"

Sampling = Literal["random", "strided"]


class _Frozen(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(frozen=True)


class SplitFingerprint(_Frozen):
    sentences: int
    words: int
    sha256: str
    characters: int | None = None


class Fold(_Frozen):
    """One of the `count` ways in which cross-validation splits a corpus."""

    index: int
    count: int
    corpus_sha256: str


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
    fold: Fold | None = None

    @property
    def digest(self) -> str:
        return _sha256([split and split.sha256 for split in (self.train, self.dev, self.test)])

    @property
    def corpus(self) -> str:
        """Like `digest`, but the same for all the folds of one cross-validation."""
        return _sha256([self.fold.corpus_sha256, self.fold.count]) if self.fold else self.digest


class Replicate(NamedTuple):
    """What differs between runs that measure the same thing, and are averaged."""

    fold: int
    sample: int
    seed: int


class Configuration(_Frozen):
    """Everything that determines a run's result."""

    experiment: str
    # A portable recipe's dump, so that a record opens even if its encoder is not registered.
    recipe: dict[str, Any]
    data: DataFingerprint
    size: float = pydantic.Field(default=1.0, gt=0, le=1)
    sampling: Sampling | None = None
    sample: int = 0
    # Hashes of the vectors' file, the encoder's folder, a user's code, a teacher and its text.
    files: dict[str, str] = {}
    # Other treebanks that the model learns too, whole, and is not tested on.
    together_with: tuple[DataFingerprint, ...] = ()

    @pydantic.field_validator("recipe")
    @classmethod
    def _require_name(cls, recipe: dict[str, Any]) -> dict[str, Any]:
        if not isinstance(recipe.get("name"), str):
            raise ValueError("the recipe has no name")
        return recipe

    @pydantic.model_validator(mode="after")
    def _drop_folders(self) -> Self:
        """A path tells of the machine and its user, and the hash alone identifies the file."""
        for key in FILE_SETTINGS:
            section, name = key.split(".")
            path = self.recipe.get(section, {}).get(name)
            # An encoder that has no hash is on the hub, where its name has a slash too.
            if path and (key in self.files or section == "embeddings"):
                self.recipe[section] = self.recipe[section] | {name: Path(path).name or path}
        return self

    def with_file(self, key: str, digest: str) -> Self:
        return self.model_copy(update={"files": self.files | {key: digest}})

    @property
    def reads_running_text(self) -> bool:
        """Whether the run finds its own sentences and tokens in the dev and test sets."""
        return bool(self.recipe.get("tokenizer", {}).get("enabled"))

    @property
    def replicate(self) -> Replicate:
        fold = self.data.fold.index if self.data.fold else 0
        return Replicate(fold, self.sample, self.recipe.get("training", {}).get("seed", 0))

    @property
    def _applied(self) -> dict[str, Any]:
        """The recipe without a student's settings, unless there is a teacher to make them count."""
        return {k: v for k, v in self.recipe.items() if k != "student" or TEACHER in self.files}

    def changes(self, recipe: Recipe | None) -> list[str]:
        """The settings that depart from a recipe, or all of them, apart from the seed."""
        known = {f"{k}={_as_text(v)}" for k, v in (recipe.settings() if recipe else {}).items()}
        own = flatten_dict(self._applied, sep=".")
        return sorted(
            {f"{k}={_as_text(v)}" for k, v in own.items() if k != "training.seed"} - known
        )

    @property
    def identity(self) -> str:
        """Equal for two runs that are the same. It may change between releases: never store it."""
        data = [self.data.treebank, self.data.digest, self.size, self.sampling, self.sample]
        data += [self.data.fold.index] if self.data.fold else []
        data += [[other.treebank, other.digest] for other in self.together_with]
        return _sha256([self.experiment, self._applied, data, *self.files.values()])

    @property
    def stem(self) -> str:
        """A name for this run's files. It is for people; runs are matched by their contents."""
        parts = [self.data.treebank, self.recipe["name"]]
        parts += [f"with_{other.treebank}" for other in self.together_with[:1]]
        parts += ["student"] * (TEACHER in self.files)
        if self.data.fold:
            parts.append(f"fold{self.data.fold.index}")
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
    # The official scorer's, each with its counts and measures.
    metrics: dict[str, dict[str, int | float | None]] = {}


class TrainingSummary(_Frozen):
    """What `jaxparse.train` reported; the fields that reports do not read pass through."""

    model_config = pydantic.ConfigDict(extra="allow")

    sentences: int


class _Versioned(_Frozen):
    format_version: pydantic.StrictInt


class Record(_Versioned):
    format_version: int = FORMAT_VERSION
    configuration: Configuration
    finished: str
    environment: dict[str, Any]
    # Wall-clock time by stage, compilation included. A resumed run has at least its epochs' time.
    # The runs of `training.lockstep` each have an equal share of their common steps' time.
    seconds: dict[str, float]
    # A high-water mark, so it covers the earlier runs of the same process too.
    process_peak_memory_bytes: int | None
    training: TrainingSummary
    # The revision and fingerprint of the pretrained encoder that was used.
    pretrained: dict[str, str | None] | None = None
    dev: Scores | None
    test: Scores
    by_sentence: dict[Arcs, SentenceCounts] = {}
    # The parser's folder, relative to `--out`.
    checkpoint: str | None = None


def dump(recipe: Recipe) -> dict[str, Any]:
    """For `Configuration.recipe`."""
    return recipe.portable().model_dump(mode="json")


def hash_files(recipe: Recipe) -> dict[str, str]:
    """For `Configuration.files`, so that a changed file makes another run."""
    settings, hashes = recipe.settings(), {}
    for key in FILE_SETTINGS:
        # Unlike Path's, this `expanduser` lets an unknown user pass, for training to report.
        path = Path(os.path.expanduser(settings.get(key) or ""))  # noqa: PTH111
        if settings.get(key) and path.exists():
            hashes[key] = hash_path(path)
    return hashes


def hash_path(path: Path) -> str:
    """Returns one hash for a file, or for the files that lie directly in a folder."""
    files = sorted(path.glob("[!.]*")) if path.is_dir() else [path]
    return _sha256([_hash_file(file) for file in files if file.is_file()])


def hash_contents(files: Iterable[Path]) -> str:
    """Returns one hash for the files, whatever their names."""
    return _sha256(sorted(map(_hash_file, files)))


def file_versions(runs: Sequence[Configuration]) -> list[list[str]]:
    """Returns for each run the settings that tell it from runs on other files of the same name.

    Versions count from 1, in the order of the runs.
    """
    versions: list[list[str]] = [[] for _ in runs]
    settings = [flatten_dict(r.recipe, sep=".") | {TEACHER: TEACHER in r.files} for r in runs]
    named_by = {key: (key,) for key in FILE_SETTINGS} | {CODE: ("encoder.kind", "scorer.kind")}
    named_by |= dict.fromkeys([TEACHER, UNLABELLED], (TEACHER,))
    for key, naming in named_by.items():
        names = [tuple(map(own.get, naming)) for own in settings]
        files = [(name, run.files.get(key)) for name, run in zip(names, runs, strict=True)]
        hashes: dict[tuple[Any, ...], list[str | None]] = {}
        for name, digest in dict.fromkeys(files):
            hashes.setdefault(name, []).append(digest)
        for (name, digest), own in zip(files, versions, strict=True):
            if len(hashes[name]) > 1:
                own.append(f"{key}.version={hashes[name].index(digest) + 1}")
    return versions


def _hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_record(record: Record, path: Path) -> None:
    write_atomically(path, record.model_dump_json() + "\n")


def read_record(path: Path) -> Record:
    try:
        stored = json.loads(path.read_bytes())
        if (version := _Versioned.model_validate(stored).format_version) <= FORMAT_VERSION:
            return Record.model_validate(upgrade(stored))
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        cause = ": ".join(filter(None, [".".join(map(str, first["loc"])), first["msg"]]))
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
    else:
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


def _as_text(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ",".join(map(_as_text, value)) or "none"
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)


def _sha256(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
