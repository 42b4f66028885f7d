"""Training, from sentences to a parser."""

import contextlib
import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import jax
from flax import traverse_util

from jaxparse._checkpoint.folder import RunFolder
from jaxparse._checkpoint.loading import load, read_weights
from jaxparse._checkpoint.manifest import Manifest, Run, read_manifest
from jaxparse._devices import from_first_host, is_first_host, largest_of_hosts
from jaxparse._errors import JaxparseError
from jaxparse._parser import Parser
from jaxparse._prediction import Predictor
from jaxparse._recipes import Recipe, continue_from
from jaxparse._summary import Epoch, Summary
from jaxparse._systems import Params, System, new_system
from jaxparse._training.corpus import Corpus, Trees, prepare_corpus
from jaxparse._training.loop import DevSet, Loop
from jaxparse._training.progress import Progress
from jaxparse._training.schedule import Schedule
from jaxparse._training.step import Trainer

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class TrainingResult:
    """The parser of the best epoch, and how training went."""

    parser: Parser
    summary: Summary


def train(
    recipe: Recipe | str,
    train: Trees,
    dev: Trees | None = None,
    *,
    out: PathLike | None = None,
    init: PathLike | None = None,
    overwrite: bool = False,
    progress: bool = True,
    on_epoch: Callable[[Epoch], None] | None = None,
) -> TrainingResult:
    """Train a parser on all devices. On one CPU, the same arguments give the same weights.

    After `jax.distributed.initialize`, every host must make the same call.

    Args:
        recipe: A recipe, or the name of one. The name of `init`'s recipe stands for that recipe.
        train: Sentences with labelled trees, which may be partial.
        dev: Sentences that choose the epoch to keep. Without any, the recipe's
            `training.hold_out` takes some from `train`, or else the last epoch is kept.
        out: A folder for the checkpoint. If the same training has begun there, it is resumed.
        init: A checkpoint to go on from. The recipe may differ from its own in how it trains.
        overwrite: Whether to start afresh, and replace any model that is in `out`.
        progress: Whether to report on standard error.
        on_epoch: Called after each epoch with its figures.
    """
    recipe = named_recipe(recipe, init) if isinstance(recipe, str) else recipe
    corpus = prepare_corpus(recipe, train, dev)
    if init is not None and out is not None and Path(init).resolve() == Path(out).resolve():
        raise JaxparseError(f"{out} holds the model to start from; save the new one elsewhere")
    folder = None if out is None else RunFolder(Path(out))
    with contextlib.nullcontext() if folder is None else folder.locked():
        system, given = _starting_point(recipe, corpus, init)
        data = corpus.fingerprint(given)
        _check_hosts_agree(f"{overwrite} {data} {system.recipe.model_dump_json()}")
        earlier = None if folder is None or overwrite else folder.earlier_run(system, data)
        predictor = Predictor(system)
        report = Progress(system.recipe, enabled=progress and is_first_host(), forced=overwrite)
        if folder and earlier and earlier.run and earlier.run.state is None:
            report.finished_earlier(folder.directory)
            folder.prune()
            weights = read_weights(folder.directory, earlier, system)
            return TrainingResult(Parser(predictor, weights), earlier.run.summary)

        if init is None and earlier is None:
            given = _merge(given, system.pretrained_params(corpus.train))
        loop = _prepare(predictor, corpus, data, given, folder, earlier, report)
        del given  # It can be as large as the model.
        loop.finish(on_epoch)
    assert loop.best is not None  # A recipe has at least one epoch.
    return TrainingResult(Parser(predictor, loop.best), loop.run.summary)


def named_recipe(name: str | None, init: PathLike | None) -> Recipe:
    """The recipe of that name, or that of the model in `init` if it goes by the same."""
    if init is None:
        return Recipe.named("default" if name is None else name)
    trained = read_manifest(Path(init)).recipe
    return trained if name in (None, trained.name) else Recipe.named(name)


def _starting_point(recipe: Recipe, corpus: Corpus, init: PathLike | None) -> tuple[System, Params]:
    if init is None:
        return new_system(recipe, corpus.train)
    name = recipe.pretrained.name
    old, weights = load(Path(init), {"pretrained.name": name} if name else {})
    system, _ = new_system(continue_from(old.recipe, recipe), corpus.train, old.vocabularies)
    return system, weights


def _prepare(
    predictor: Predictor,
    corpus: Corpus,
    data: str,
    given: Params,
    folder: RunFolder | None,
    earlier: Manifest | None,
    report: Progress,
) -> Loop:
    system, trainer = predictor.system, Trainer(predictor.system)
    dev = DevSet(predictor, corpus.dev) if corpus.dev else None
    examples, projectivized = system.training_set(corpus.train)
    schedule = Schedule(system, examples, trainer.devices.count)
    counts = len(corpus.train), sum(map(len, corpus.train)), corpus.too_long, projectivized
    run = Run(data=data, summary=Summary(*counts, 0, (), corpus.held_out, corpus.partial))
    report.data(run.summary, schedule.batch_size, trainer.devices.count)
    if not (folder and earlier and earlier.run and earlier.run.state):
        return Loop(trainer, schedule, dev, folder, report, run, trainer.start(given), None)

    run = earlier.run.model_copy(update={"state": None})
    report.resuming(len(run.summary.epochs) + 1, run.batches, len(schedule))
    state = folder.read_state(earlier.run.state, trainer.state_shapes())
    best = read_weights(folder.directory, earlier, system) if run.summary.epochs else None
    return Loop(
        trainer, schedule, dev, folder, report, run, *trainer.devices.replicate((state, best))
    )


def _check_hosts_agree(description: str) -> None:
    mine = hashlib.sha256(description.encode()).hexdigest()
    if any(largest_of_hosts(from_first_host(mine) != mine)):
        raise JaxparseError(
            f"the {jax.process_count()} hosts were given different data or settings"
        )


def _merge(first: Params, second: Params) -> Params:
    flatten = traverse_util.flatten_dict
    return traverse_util.unflatten_dict(flatten(first) | flatten(second))
