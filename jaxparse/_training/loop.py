"""Training, from sentences to a parser."""

import math
import os
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import conllu
import jax
import jax.numpy as jnp

from jaxparse import _checkpoint, evaluation
from jaxparse._errors import JaxparseError
from jaxparse._parser import Parser, as_sentence
from jaxparse._prediction import Predictor
from jaxparse._recipes import Recipe
from jaxparse._systems import Params, new_system
from jaxparse._training.progress import Progress
from jaxparse._training.schedule import Schedule
from jaxparse._training.step import Trainer
from jaxparse._training.summary import Epoch, Summary
from jaxparse.treebank import Sentence, check_tree


@dataclass(frozen=True)
class TrainingResult:
    """The parser of the best epoch, and how training went."""

    parser: Parser
    summary: Summary


class Best(NamedTuple):
    epoch: Epoch
    params: Params


def train(
    recipe: Recipe | str,
    train: Iterable[Sentence | conllu.TokenList],
    dev: Iterable[Sentence | conllu.TokenList] | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    progress: bool = True,
    on_epoch: Callable[[Epoch], None] | None = None,
) -> TrainingResult:
    """Train a parser. On one CPU, the same arguments give the same weights.

    Args:
        recipe: A recipe, or the name of one.
        train: Sentences with labelled trees.
        dev: Sentences that choose the epoch to keep, by UAS and then LAS. Without any, the last
            epoch is kept.
        out: A folder for the checkpoint. If training is cut short, it gets the best epoch so far.
        overwrite: Whether a checkpoint that is already in `out` may be replaced.
        progress: Whether to report on standard error.
        on_epoch: Called after each epoch with its figures.
    """
    recipe = Recipe.named(recipe) if isinstance(recipe, str) else recipe
    config = recipe.training
    given, held_out = _trees(train), _trees(dev or ())
    sentences = _short_enough(given, config.max_length)
    system = new_system(recipe, sentences)
    system.inputs(held_out)  # Refuses unusable dev sentences now, and not after the first epoch.
    if out is not None:
        _checkpoint.prepare(Path(out), overwrite=overwrite)

    examples, projectivized = system.training_set(sentences)
    words, too_long = sum(map(len, sentences)), len(given) - len(sentences)
    schedule, predictor = Schedule(system, examples), Predictor(system)
    report = Progress(recipe, enabled=progress)
    report.data(len(sentences), words, too_long, projectivized)

    epochs: list[Epoch] = []
    best: Best | None = None
    try:
        for epoch, params in _epochs(predictor, schedule, held_out, words, report):
            if best is None or epoch.improves_on(best.epoch):
                # A copy, because the next step overwrites the weights.
                best = Best(epoch, jax.tree.map(jnp.copy, params))
            epochs.append(epoch)
            report.epoch(epoch, is_best=epoch is best.epoch)
            if on_epoch is not None:
                on_epoch(epoch)
    finally:
        # Also after Ctrl-C or a diverging loss, which should not cost the epochs before.
        if out is not None and best is not None:
            _checkpoint.save(Path(out), system, best.params)
            if len(epochs) < config.epochs:
                report.stopped_early(best.epoch, out)

    assert best is not None  # A recipe has at least one epoch.
    summary = Summary(
        len(sentences), words, too_long, projectivized, best.epoch.epoch, tuple(epochs)
    )
    return TrainingResult(Parser(predictor, best.params), summary)


def _epochs(
    predictor: Predictor, schedule: Schedule, dev: list[Sentence], words: int, report: Progress
) -> Iterator[tuple[Epoch, Params]]:
    """Each epoch's figures and weights. The weights last until the next epoch starts."""
    config, trainer = predictor.system.recipe.training, Trainer(predictor.system)
    state = trainer.start()
    for number in range(1, config.epochs + 1):
        started, losses = time.perf_counter(), []
        for batch in report.bar(schedule.batches(number), len(schedule), number):
            state, loss = trainer.step(state, batch)
            losses.append(loss)
        loss_per_word = sum(map(float, jax.device_get(losses))) / words
        seconds = time.perf_counter() - started
        if not (math.isfinite(loss_per_word) and trainer.is_finite(state)):
            raise JaxparseError(f"epoch {number} diverged; lower training.learning_rate")

        params, uas, las = state.prediction_params, None, None
        if dev:
            scores = evaluation.score(dev, predictor(params, dev), punctuation=config.punctuation)
            uas, las = scores.uas, scores.las
        yield Epoch(number, loss_per_word, seconds, uas, las), params


def _trees(given: Iterable[Sentence | conllu.TokenList]) -> list[Sentence]:
    if isinstance(given, str | os.PathLike):
        raise JaxparseError(f"train takes sentences; pass treebank.read({str(given)!r})")
    sentences = [as_sentence(sentence) for sentence in given]
    for sentence in sentences:
        check_tree(sentence)
    return sentences


def _short_enough(sentences: list[Sentence], limit: int | None) -> list[Sentence]:
    if not sentences:
        raise JaxparseError("found no sentences to train on")
    kept = [sentence for sentence in sentences if limit is None or len(sentence) <= limit]
    if not kept:
        raise JaxparseError(
            f"every training sentence is longer than training.max_length, which is {limit}"
        )
    return kept
