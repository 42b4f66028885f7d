"""Carry out runs one after another: skip the recorded ones, record the rest, survive failures."""

import dataclasses
import datetime
import gc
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
from experiments._running.datasets import Dataset, sample_indices
from experiments._running.environment import describe_environment, process_peak_memory
from experiments._running.files import Output
from experiments._running.records import (
    Configuration,
    Record,
    Scores,
    TrainingSummary,
    read_records,
    write_record,
)
from experiments._running.sentence_counts import count_by_sentence
from jaxparse import evaluation, treebank
from jaxparse.treebank import Sentence

USER_ERRORS = (jaxparse.JaxparseError, OSError)

# Predicts and scores one split. Experiments differ in what the parser is given and in the measures.
Evaluate = Callable[
    ["jaxparse.Parser", jaxparse.Recipe, Sequence[Sentence]], tuple[Sequence[Sentence], Scores]
]


@dataclasses.dataclass(frozen=True)
class Run:
    configuration: Configuration
    dataset: Dataset
    # What to call it in messages, if not by its recipe's name.
    label: str = ""

    @property
    def recipe(self) -> jaxparse.Recipe:
        return jaxparse.Recipe.model_validate(self.configuration.recipe)

    @property
    def training_sentences(self) -> Sequence[Sentence]:
        run, sentences = self.configuration, self.dataset.train
        if run.sampling is None:
            return sentences
        chosen = sample_indices(len(sentences), run.size, run.sampling, run.sample)
        return [sentences[index] for index in chosen]

    def __str__(self) -> str:
        run = self.configuration
        parts = [f"{self.label or run.recipe['name']} on {run.data.treebank}"]
        if run.data.fold:
            parts.append(f"fold {run.data.fold.index}")
        if run.sampling:
            parts.append(f"size {run.size:g}, {run.sampling} sample {run.sample}")
        return ", ".join(parts)

    def override(self, settings: Mapping[str, Any], label: str = "") -> "Run":
        """The same run with other settings, and with `label` added to its name."""
        recipe = self.recipe.override(settings).model_dump(mode="json")
        name = f"{self.label or recipe['name']} {label}".rstrip()
        return Run(self.configuration.model_copy(update={"recipe": recipe}), self.dataset, name)


def say(message: str) -> None:
    """Report progress, which leaves standard output to the results."""
    print(message, file=sys.stderr, flush=True)


def attachment_scores(
    parser: "jaxparse.Parser", recipe: jaxparse.Recipe, gold: Sequence[Sentence]
) -> tuple[Sequence[Sentence], Scores]:
    """Parse gold words or raw text, and count punctuation if the choice of the best epoch did."""
    if recipe.tokenizer.enabled:
        predicted = parser.parse_text(treebank.running_text(gold), format="document")
    elif recipe.units == "characters":
        predicted = parser.parse([Sentence.from_text(sentence.text) for sentence in gold])
    else:
        predicted = parser.parse(gold)
    scores = evaluation.score(gold, predicted, **_punctuation(recipe))
    return predicted, Scores.model_validate(scores.to_dict())


def _punctuation(recipe: jaxparse.Recipe) -> dict[str, Any]:
    """The arguments with which training scored the dev set."""
    config = recipe.training
    return {"punctuation": config.punctuation, "punctuation_tags": config.punctuation_tags}


def take_shard(runs: Sequence[Run], index: int, count: int) -> list[Run]:
    """Return one of `count` disjoint shares. Shards count from 0 or from 1: N/N is 0/N."""
    # Dealing the runs out recipe by recipe spreads the slow recipes over all the shards.
    deck = sorted(range(len(runs)), key=lambda i: runs[i].configuration.recipe["name"])
    return [runs[i] for i in sorted(deck[(index - 1) % count :: count])]


def execute(runs: Sequence[Run], out: Output, evaluate: Evaluate, *, force: bool) -> list[Run]:
    """Carry out the runs that have no record, or all of them with `force`; return the failed."""
    records = read_records(out.records)
    recorded = {record.configuration.identity: path.stem for path, record in records.items()}
    stems = [recorded.get(run.configuration.identity, run.configuration.stem) for run in runs]
    out.locks.mkdir(exist_ok=True)
    for stem in stems if force else ():
        _redo_mark(out, stem).write_text("afresh")
    pending = [(run, stem) for run, stem in zip(runs, stems, strict=True) if _is_open(out, stem)]
    if len(pending) < len(runs):
        say(f"Skipping {len(runs) - len(pending)} of {len(runs)} runs, recorded in {out.records}.")

    failed = []
    for number, (run, stem) in enumerate(pending, start=1):
        say(f"[{number}/{len(pending)}] {run}")
        try:
            say(_claim_and_run(run, out, stem, evaluate))
        except Exception as error:
            if not isinstance(error, USER_ERRORS):
                traceback.print_exc()
            say(f"Failed: {run}: {str(error) or type(error).__name__}")
            failed.append(run)
        _release_memory()
    return failed


def _redo_mark(out: Output, stem: str) -> Path:
    """Stands until a forced run has a new record, so that a forced pass can be resumed too.

    It is empty once the earlier checkpoint is gone.
    """
    return out.locks / f"{stem}.redo"


def _is_open(out: Output, stem: str) -> bool:
    return _redo_mark(out, stem).exists() or not (out.records / f"{stem}.json").exists()


def _claim_and_run(run: Run, out: Output, stem: str, evaluate: Evaluate) -> str:
    """Return how it went. A lock ends with its process, so a killed worker's run is free again."""
    mark = _redo_mark(out, stem)
    try:
        with filelock.FileLock(out.locks / f"{stem}.lock", blocking=False, fallback_to_soft=False):
            if not _is_open(out, stem):
                return "Another worker has finished this run."
            if mark.exists() and mark.read_text():
                shutil.rmtree(out.checkpoints / stem, ignore_errors=True)
                mark.write_text("")
            record = _train_and_score(run, out, stem, evaluate)
            write_record(record, out.records / f"{stem}.json")
            mark.unlink(missing_ok=True)
    except filelock.Timeout:
        return "Another worker is doing this run."
    splits = [("Dev", record.dev), ("Test", record.test)]
    scores = " ".join(f"{name} UAS {s.uas:.2f}, LAS {s.las:.2f}." for name, s in splits if s)
    seconds = sum(record.seconds.values())
    return f"{scores} It took {seconds:.0f} s. Checkpoint: {out.checkpoints / stem}"


def _release_memory() -> None:
    # Each run compiles programs for its own shapes, which would pile up over a long grid.
    jax.clear_caches()
    gc.collect()


def _train_and_score(run: Run, out: Output, stem: str, evaluate: Evaluate) -> Record:
    recipe, data = run.recipe, run.dataset
    start = time.perf_counter()
    # The folder is named after this very configuration, so an earlier attempt in it is resumed.
    result = jaxparse.train(
        recipe, run.training_sentences, data.dev or None, out=out.checkpoints / stem
    )
    trained = time.perf_counter()
    dev = evaluate(result.parser, recipe, data.dev)[1] if data.dev else None
    validated = time.perf_counter()
    predicted, test = evaluate(result.parser, recipe, data.test)
    tested = time.perf_counter()

    out.predictions.mkdir(parents=True, exist_ok=True)
    treebank.write(predicted, out.predictions / f"{stem}.conllu")
    return Record(
        configuration=run.configuration,
        finished=datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        environment=describe_environment(),
        seconds={
            "train": round(max(trained - start, sum(e.seconds for e in result.summary.epochs)), 3),
            "dev": round(validated - trained, 3),
            "test": round(tested - validated, 3),
        },
        process_peak_memory_bytes=process_peak_memory(),
        training=TrainingSummary.model_validate(dataclasses.asdict(result.summary)),
        pretrained=result.parser.recipe.pretrained.model_dump(include={"revision", "fingerprint"})
        if recipe.pretrained.name
        else None,
        dev=dev,
        test=test,
        checkpoint=out.checkpoint_name(stem),
        by_sentence=count_by_sentence(data.test, predicted, **_punctuation(recipe)),
    )
