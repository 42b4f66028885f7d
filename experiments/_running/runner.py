"""Carry out runs, alone or in lockstep: skip recorded ones, record the rest, survive failures."""

import contextlib
import dataclasses
import datetime
import functools
import gc
import itertools
import shutil
import sys
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import filelock
import jax

import jaxparse
from experiments._running.datasets import Dataset, Teacher, sample_indices
from experiments._running.environment import describe_environment, process_peak_memory
from experiments._running.files import Output, write_atomically
from experiments._running.records import (
    Configuration,
    Record,
    Scores,
    TrainingSummary,
    dump,
    read_record,
    write_record,
)
from experiments._running.sentence_counts import count_by_sentence
from jaxparse import evaluation, treebank
from jaxparse.display import printable
from jaxparse.treebank import Sentence

USER_ERRORS = (jaxparse.JaxparseError, OSError)
# The most replicates that an accelerator trains in lockstep, unless the command says otherwise.
LOCKSTEP = 16

# Predicts and scores one split. Experiments differ in what the parser is given and in the measures.
Evaluate = Callable[
    ["jaxparse.Parser", jaxparse.Recipe, Sequence[Sentence]], tuple[Sequence[Sentence], Scores]
]


@dataclasses.dataclass(frozen=True)
class Run:
    configuration: Configuration
    dataset: Dataset
    # The configuration's recipe, with the options of this machine.
    recipe: jaxparse.Recipe
    # What to call it in messages, if not by its recipe's name.
    label: str = ""
    # When the source of its own encoder or scorer was last changed, as a timestamp.
    code_edited: float = 0
    teacher: Teacher | None = None

    @property
    def training_sentences(self) -> Sequence[Sentence]:
        run, sentences = self.configuration, self.dataset.train
        if run.sampling is None:
            return sentences
        chosen = sample_indices(len(sentences), run.size, run.sampling, run.sample)
        return [sentences[index] for index in chosen]

    def train_and_dev(self) -> tuple[Any, Any]:
        """Returns the sentences that training takes: by treebank, if there are several."""
        own, train = self.dataset, self.training_sentences
        if not own.together_with:
            return train, own.dev or None
        named = {each.fingerprint.treebank: each for each in (own, *own.together_with)}
        trains = {name: train if each is own else each.train for name, each in named.items()}
        return trains, {name: each.dev for name, each in named.items()}

    def __str__(self) -> str:
        run = self.configuration
        parts = [f"{self.label or run.recipe['name']} on {run.data.treebank}"]
        parts += [f"with {other.treebank}" for other in run.together_with]
        parts += ["as a student"] * (self.teacher is not None)
        if run.data.fold:
            parts.append(f"fold {run.data.fold.index}")
        if run.sampling:
            parts.append(f"size {run.size:g}, {run.sampling} sample {run.sample}")
        return ", ".join(parts)

    def override(self, settings: Mapping[str, Any], label: str = "") -> "Run":
        """The same run with other settings, and with `label` added to its name."""
        recipe = self.recipe.override(settings)
        fields = dict(self.configuration) | {"recipe": dump(recipe)}
        configuration = Configuration.model_validate(fields)
        label = f"{self.label or recipe.name} {label}".rstrip()
        return dataclasses.replace(self, configuration=configuration, recipe=recipe, label=label)


def say(message: str) -> None:
    """Report progress, which leaves standard output to the results."""
    print(message, file=sys.stderr, flush=True)


def attachment_scores(
    parser: "jaxparse.Parser", recipe: jaxparse.Recipe, gold: Sequence[Sentence]
) -> tuple[Sequence[Sentence], Scores]:
    """Parse gold words or raw text, and count punctuation if the choice of the best epoch did."""
    predicted = parser.parse_gold(gold)
    scores = evaluation.score(gold, predicted, predicted=parser.predicts(), **_punctuation(recipe))
    return predicted, Scores.model_validate(scores.to_dict())


def _punctuation(recipe: jaxparse.Recipe) -> dict[str, Any]:
    """The arguments with which training scored the dev set."""
    config = recipe.training
    return {"punctuation": config.punctuation, "punctuation_tags": config.punctuation_tags}


def by_stem(runs: Sequence[Run], records: Mapping[Path, Record]) -> dict[str, Run]:
    """Returns the runs under the names of their files, which a record's own name decides."""
    recorded = {record.configuration.identity: path.stem for path, record in records.items()}
    return {recorded.get(r.configuration.identity, r.configuration.stem): r for r in runs}


def state(out: Output, stem: str) -> str:
    """Returns how far a run has come."""
    if not is_open(out, stem):
        return "done"
    if _failure_mark(out, stem).exists():
        return "failed"
    return "begun" if _folder(out, stem).exists() else "to do"


def open_runs(runs: Mapping[str, Run], out: Output, *, force: bool) -> dict[str, Run]:
    """Returns the runs that have no record, or all with `force`, and frees them for any worker."""
    out.locks.mkdir(exist_ok=True)
    for stem in runs:
        _failure_mark(out, stem).unlink(missing_ok=True)
        if force:
            _redo_mark(out, stem).write_text("afresh")
    pending = {stem: run for stem, run in runs.items() if is_open(out, stem)}
    if len(pending) < len(runs):
        say(f"Skipping {len(runs) - len(pending)} of {len(runs)} runs, recorded in {out.records}.")
    return pending


def execute(
    runs: Mapping[str, Run], out: Output, evaluate: Evaluate, lockstep: int | None
) -> list[Run]:
    """Carries out the runs that no other worker has taken, and returns those that failed."""
    failed, titles = [], (f"[{number}/{len(runs)}]" for number in itertools.count(1))

    def attempt(stem: str, title: str, *, is_alone: bool) -> None:
        run = runs[stem]
        say(f"{title} {run}")
        try:
            verdict = _claim_and_run(run, out, stem, evaluate)
        except Exception as error:
            if not isinstance(error, USER_ERRORS):
                traceback.print_exc()
            verdict = f"Failed: {run}: {_cause(error)}"
            failed.append(run)
        say(verdict if is_alone else f"{title} {verdict}")

    for group in _in_groups(runs, lockstep):
        if len(group) == 1:
            attempt(group[0], next(titles), is_alone=True)
        else:
            named = zip(group, titles, strict=False)
            jaxparse.train_in_lockstep(
                {t: functools.partial(attempt, stem, t, is_alone=False) for stem, t in named}
            )
    return failed


def _in_groups(runs: Mapping[str, Run], lockstep: int | None) -> list[list[str]]:
    """Gathers the seeds, samples and folds of each system, in the order of each group's first."""
    groups: list[list[str]] = []
    filling: dict[Any, list[str]] = {}
    for stem, run in runs.items():
        own = run.configuration
        system = own.data.corpus, own.size, *own.changes(None), *own.files.values()
        if system not in filling or len(filling[system]) == (lockstep or _usual_lockstep(run)):
            filling[system] = []
            groups.append(filling[system])
        filling[system].append(stem)
    return groups


def _usual_lockstep(run: Run) -> int:
    """A CPU would lose its kernels. Each run holds its own transformer and labelled text."""
    is_large = run.teacher or run.recipe.pretrained.name
    return 1 if is_large or jax.default_backend() == "cpu" else LOCKSTEP


def outcome(out: Output, stem: str) -> str | None:
    """Returns a run's scores or the cause of its failure, or None if it has not ended."""
    if not is_open(out, stem):
        return _describe(read_record(out.records / f"{stem}.json"), out.checkpoints / stem)
    with contextlib.suppress(FileNotFoundError):
        return f"Failed: {_failure_mark(out, stem).read_text(encoding='utf-8')}"
    return None


def is_open(out: Output, stem: str) -> bool:
    return _redo_mark(out, stem).exists() or not (out.records / f"{stem}.json").exists()


def _redo_mark(out: Output, stem: str) -> Path:
    """Stands until a forced run has a new record, so that a forced pass can be resumed too.

    It is empty once the forced run has begun.
    """
    return out.locks / f"{stem}.redo"


def _failure_mark(out: Output, stem: str) -> Path:
    """Holds the cause of a failure, and keeps other workers off the run until the next command."""
    return out.locks / f"{stem}.failed"


def _folder(out: Output, stem: str) -> Path:
    """A forced run has a folder of its own, so the recorded model lasts until it has ended."""
    mark = _redo_mark(out, stem)
    return out.checkpoints / (mark.name if mark.exists() else stem)


def _claim_and_run(run: Run, out: Output, stem: str, evaluate: Evaluate) -> str:
    """Return how it went. A lock ends with its process, so a killed worker's run is free again."""
    lock = filelock.FileLock(out.locks / f"{stem}.lock", blocking=False, fallback_to_soft=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        return "Another worker is doing this run."
    try:
        if not is_open(out, stem):
            return "Another worker has finished this run."
        if _failure_mark(out, stem).exists():
            return "This run has failed for another worker."
        return _describe(_run_and_record(run, out, stem, evaluate), out.checkpoints / stem)
    except Exception as error:
        with contextlib.suppress(OSError):  # A full disk may be the cause.
            write_atomically(_failure_mark(out, stem), printable(_cause(error)))
        raise
    finally:
        lock.release()


def _run_and_record(run: Run, out: Output, stem: str, evaluate: Evaluate) -> Record:
    mark, folder = _redo_mark(out, stem), _folder(out, stem)
    if mark.exists() and mark.read_text():
        shutil.rmtree(folder, ignore_errors=True)
        mark.write_text("")
    _release_memory()
    record = _train_and_score(run, out, stem, folder, evaluate)
    if folder.name != stem and folder.exists():
        shutil.rmtree(out.checkpoints / stem, ignore_errors=True)
        folder.rename(out.checkpoints / stem)
    write_record(record, out.records / f"{stem}.json")
    mark.unlink(missing_ok=True)
    return record


def _describe(record: Record, checkpoint: Path) -> str:
    splits = [("Dev", record.dev), ("Test", record.test)]
    scores = " ".join(f"{name} UAS {s.uas:.2f}, LAS {s.las:.2f}." for name, s in splits if s)
    return f"{scores} It took {sum(record.seconds.values()):.0f} s. Checkpoint: {checkpoint}"


def _cause(error: Exception) -> str:
    return str(error) or type(error).__name__


def _release_memory() -> None:
    # Each run compiles programs for its own shapes, which would pile up over a long grid.
    jax.clear_caches()
    gc.collect()


def _train_and_score(run: Run, out: Output, stem: str, folder: Path, evaluate: Evaluate) -> Record:
    recipe, data = run.recipe, run.dataset
    # The folder is named after this very configuration, so an earlier attempt in it is resumed.
    teaching = run.teacher.arguments(data, out.labels) if run.teacher else {}
    result = jaxparse.train(recipe, *run.train_and_dev(), out=folder, **teaching)
    trained = time.perf_counter()
    predicted_dev, dev = evaluate(result.parser, recipe, data.dev) if data.dev else ((), None)
    validated = time.perf_counter()
    predicted, test = evaluate(result.parser, recipe, data.test)
    tested = time.perf_counter()

    for parses, place in [(predicted, out.predictions), (predicted_dev, out.dev_predictions)]:
        if parses:
            place.mkdir(parents=True, exist_ok=True)
            treebank.write(parses, place / f"{stem}.conllu")
    return Record(
        configuration=run.configuration,
        finished=datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        environment=describe_environment(),
        seconds={
            "train": round(max(result.seconds, sum(e.seconds for e in result.summary.epochs)), 3),
            "dev": round(validated - trained, 3),
            "test": round(tested - validated, 3),
        },
        process_peak_memory_bytes=process_peak_memory(),
        training=TrainingSummary.model_validate(dataclasses.asdict(result.summary)),
        pretrained=result.parser.pretrained,
        dev=dev,
        test=test,
        checkpoint=out.checkpoint_name(stem),
        by_sentence=count_by_sentence(data.test, predicted, **_punctuation(recipe)),
    )
