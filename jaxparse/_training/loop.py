"""Training, from sentences to a parser."""

import math
import os
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import conllu
import jax
import jax.numpy as jnp

from jaxparse import _checkpoint, evaluation
from jaxparse._errors import JaxparseError
from jaxparse._parser import Parser, as_sentence
from jaxparse._prediction import Predictor
from jaxparse._recipes import Recipe
from jaxparse._systems import new_system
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
    """Train a parser. On one machine, the same arguments give the same weights.

    Args:
        recipe: A recipe, or the name of one.
        train: Sentences with labelled trees.
        dev: Sentences that choose the epoch to keep, by UAS and then LAS. Without any, the last
            epoch is kept.
        out: A folder for the checkpoint.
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
    schedule = Schedule(examples, config, system.breaks)
    trainer, predictor = Trainer(system), Predictor(system)
    report = Progress(recipe, enabled=progress)
    report.data(len(sentences), words, too_long, projectivized)

    state = trainer.start()
    epochs: list[Epoch] = []
    for number in range(1, config.epochs + 1):
        started, losses = time.perf_counter(), []
        for batch in report.bar(schedule.batches(number), len(schedule), number):
            state, loss = trainer.step(state, batch)
            losses.append(loss)
        loss_per_word = sum(map(float, jax.device_get(losses))) / words
        seconds = time.perf_counter() - started
        if not math.isfinite(loss_per_word):
            raise JaxparseError(
                f"the loss is {loss_per_word} in epoch {number}; lower training.learning_rate"
            )

        uas = las = None
        if held_out:
            parsed = predictor(state.prediction_params, held_out)
            scores = evaluation.score(held_out, parsed, punctuation=config.punctuation)
            uas, las = scores.uas, scores.las
        epoch = Epoch(number, loss_per_word, seconds, uas, las)
        is_best = all(epoch.improves_on(earlier) for earlier in epochs)
        if is_best:
            # A copy, because the next step overwrites the state.
            best_epoch, best = number, jax.tree.map(jnp.copy, state.prediction_params)
        epochs.append(epoch)
        report.epoch(epoch, is_best=is_best)
        if on_epoch is not None:
            on_epoch(epoch)

    if out is not None:
        _checkpoint.save(Path(out), system, best)
    summary = Summary(len(sentences), words, too_long, projectivized, best_epoch, tuple(epochs))
    return TrainingResult(Parser(predictor, best), summary)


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
