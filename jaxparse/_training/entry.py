"""Training, from sentences to a parser."""

import contextlib
import dataclasses
import functools
import hashlib
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import jax
from flax import traverse_util

from jaxparse._checkpoint.folder import Folder
from jaxparse._checkpoint.loading import read_manifest, read_weights
from jaxparse._checkpoint.manifest import Model, Run
from jaxparse._errors import JaxparseError
from jaxparse._parser import Parser
from jaxparse._recipes import Recipe, as_begun, fill_in_pretrained, stage_recipes
from jaxparse._runtime.devices import from_first_host, is_first_host, largest_of_hosts, refuse_fork
from jaxparse._runtime.memory import check_fits, explaining_memory
from jaxparse._runtime.prediction import Predictor
from jaxparse._sharing.locations import opened
from jaxparse._stages import Params, Stage, new_stage
from jaxparse._summary import Epoch, Summary, scored_epochs
from jaxparse._training.corpus import Corpus, Trees, prepare_corpus
from jaxparse._training.dev import DevSet
from jaxparse._training.going_on import StartingModel, starting_models
from jaxparse._training.loop import Destination, Loop, deciding_metrics
from jaxparse._training.progress import Progress
from jaxparse._training.step import Trainer
from jaxparse.features import Batches, Example

PathLike = str | os.PathLike[str]

# Smaller batches than this make the steps too noisy.
SMALLEST_BATCH = 8
MEMORY_ADVICE = "lower training.batch_size, training.max_cells or the model's sizes"


@dataclasses.dataclass(frozen=True)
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
    weights: Iterable[float] | None = None,
    overwrite: bool = False,
    progress: bool = True,
    on_epoch: Callable[[Epoch], None] | None = None,
) -> TrainingResult:
    """Train a parser on all devices. On one CPU, the same arguments give the same weights.

    After `jax.distributed.initialize`, every host must make the same call.

    Args:
        recipe: A recipe, or the name of one. The name of `init`'s recipe stands for that recipe.
        train: Sentences with trees, which may be partial or lack labels.
        dev: Sentences that choose the epoch to keep. Without any, the recipe's
            `training.hold_out` takes some from `train`, or else the last epoch is kept.
        out: A folder for the checkpoint. If the same training has begun there, it is resumed.
        init: A model to go on from, named as for `Parser.load`. The recipe may differ from its own
            in how it trains. It is scored on `dev` as epoch 0, and is kept unless an epoch wins.
        weights: For each training sentence, how often an epoch holds it on average.
        overwrite: Whether to start afresh, and replace any model that is in `out`.
        progress: Whether to report on standard error.
        on_epoch: Called after each epoch with its figures. A tokenizer's epochs do not count.
    """
    refuse_fork()
    recipe = named_recipe(recipe, init) if isinstance(recipe, str) else recipe
    if init is not None and out is not None and Path(init).resolve() == Path(out).resolve():
        raise JaxparseError(f"{out} holds the model to start from; save the new one elsewhere")
    folder = None if out is None else Folder(Path(out))
    if begun := folder.manifest() if folder and not overwrite else None:
        recipe = as_begun(begun.recipe, recipe)
    if recipe.pretrained.name and init is None:
        recipe = fill_in_pretrained(recipe, begun.recipe if begun else None)
    olds = [] if init is None else starting_models(recipe, init)
    is_new = olds[-1].cannot_have_seen if olds else None
    corpus = prepare_corpus(recipe, train, dev, weights, is_new)
    with explaining_memory(MEMORY_ADVICE), folder.locked() if folder else contextlib.nullcontext():
        starts, data = _starting_points(recipe, corpus, olds)
        if corpus.earlier_split and folder and not overwrite and folder.has_other_data(data):
            corpus = corpus.earlier_split
            starts, data = _starting_points(recipe, corpus, olds)
        recipe = starts[-1][0].recipe
        _check_hosts_agree(f"{overwrite} {data} {recipe.model_dump_json()}")
        for stage, _ in starts:  # A wrong metric must not wait for the earlier stages.
            deciding_metrics(stage)
        earlier = None if folder is None or overwrite else folder.earlier_run(recipe, data)
        stored = [models[0] for models in earlier.stages] if earlier else []
        trained: list[tuple[Predictor, Params]] = []
        while starts:
            stage, given = starts.pop(0)
            model, old = stored.pop(0) if stored else None, olds.pop(0) if olds else None
            if model and model.counts != stage.vocabularies:
                stage = Stage(stage.recipe, model.counts)  # An earlier release's may differ.
            predictor = Predictor(stage)
            report = Progress(stage.recipe, enabled=progress and is_first_host(), forced=overwrite)
            run = earlier.run if earlier and model else None
            if folder and model and run and (stored or run.state is None):
                report.finished_earlier(folder.directory)
                folder.prune()
                stage.calibration = model.calibration
                trained.append((predictor, read_weights(folder.directory, model, stage)))
                summary = run.summary
                continue

            if old is not None:
                given = old.weights_for(stage)
            elif model is None:
                given = _merge(given, stage.pretrained_params(corpus.train))
            dev_set = DevSet(predictor, corpus.dev, report) if corpus.dev else None
            finished = [each.stage for each, _ in trained if isinstance(each.stage, Stage)]
            destination = Destination(folder, recipe, finished) if folder else None
            loop = _prepare(
                stage, corpus, dev_set, data, given, old, destination, run, model, report
            )
            del given  # It can be as large as the model.
            conclude = functools.partial(_conclude, stage, dev_set, old, corpus, report)
            kept, params = loop.finish(None if starts else on_epoch, conclude)
            trained.append((predictor if kept is stage else Predictor(kept), params))
            summary = loop.run.summary
    return TrainingResult(Parser(trained), summary)


def named_recipe(name: str | None, init: PathLike | None) -> Recipe:
    """The recipe of that name, or that of the model in `init` if it goes by the same."""
    if init is None:
        return Recipe.named("default" if name is None else name)
    with opened(init) as source:
        trained = read_manifest(source).recipe
    return trained if name in (None, trained.name) else Recipe.named(name)


def make_batches(
    stage: Stage, examples: list[Example], weights: Sequence[float] | None = None
) -> tuple[Batches, int]:
    """The same on any number of devices, and their usual size."""
    config = stage.recipe.training
    size = config.batch_size
    if config.min_batches > 1:
        per_epoch = round(sum(weights)) if weights else len(examples)
        size = min(size, max(per_epoch // config.min_batches, SMALLEST_BATCH))

    def most_rows(width: int) -> int:
        return config.max_cells // max(head.cost(width) for head in stage.heads)

    breaks = [limit for head in stage.heads for limit in head.breaks]
    batches = Batches(
        examples, size, buckets=config.buckets, breaks=breaks, most_rows=most_rows, weights=weights
    )
    return batches, size


def _starting_points(
    recipe: Recipe, corpus: Corpus, olds: list[StartingModel]
) -> tuple[list[tuple[Stage, Params]], str]:
    """Each stage with the weights that it is given, and the fingerprint of all that they read."""
    starts = [
        (new_stage(old.recipe, corpus.train, old.vocabularies)[0], weights)
        for old, weights, _ in olds
    ] or [new_stage(each, corpus.train) for each in stage_recipes(recipe)]
    return starts, corpus.fingerprint([given for _, given in starts])


def _conclude(
    stage: Stage,
    dev: DevSet | None,
    old: StartingModel | None,
    corpus: Corpus,
    report: Progress,
    best_epoch: int,
    best: Params,
) -> tuple[Stage, Params]:
    """The calibrated model. A starting model that stays the best is kept without new symbols."""
    if old and best_epoch == 0:
        stage, best, dev = old.stage, old.weights, old.dev_set(corpus.dev, report)
    if dev:
        stage.calibration = dev.calibrate(best)
    elif old:
        stage.calibration = old.stage.calibration
    return stage, best


def _prepare(
    stage: Stage,
    corpus: Corpus,
    dev: DevSet | None,
    data: str,
    given: Params,
    old: StartingModel | None,
    out: Destination | None,
    earlier: Run | None,
    model: Model | None,
    report: Progress,
) -> Loop:
    trainer = Trainer(stage)
    shapes = trainer.state_shapes()
    check_fits((shapes, shapes.params))  # The second are the gradients.
    examples, projectivized = stage.training_set(corpus.train)
    if stage.recipe.units == "text":  # Its examples are windows, which span sentences.
        corpus = corpus._replace(weights=None)
    batches, batch_size = make_batches(stage, examples, corpus.weights)
    loop = functools.partial(Loop, trainer, batches, corpus.per_epoch(len), dev, out, report)
    counts = len(corpus.train), sum(map(len, corpus.train)), corpus.too_long, projectivized
    run = Run(data=data, summary=Summary(*counts, 0, (), corpus.held_out, corpus.partial))
    report.data(run.summary, batch_size, trainer.devices.count)
    report.roots(stage.vocabularies.get("roots", {}))
    trainer.compile(batches, shapes)
    if not (out and model and earlier and earlier.state):
        if old is not None:
            run.rate_share = old.rate_share(corpus.per_epoch(stage.inputs.units.length))
            scores = old.scores(corpus.dev, report)
            run.summary = dataclasses.replace(run.summary, initial_scores=scores)
            report.going_on(run.rate_share, scores)
        return loop(run, trainer.start(given), None)

    run, folder = earlier.model_copy(update={"state": None}), out.folder
    report.resuming(len(run.summary.epochs) + 1, run.batches, len(batches))
    state = folder.read_state(earlier.state, shapes)
    best = read_weights(folder.directory, model, stage) if scored_epochs(run.summary) else None
    return loop(run, *trainer.devices.replicate((state, best)))


def _check_hosts_agree(description: str) -> None:
    mine = hashlib.sha256(description.encode()).hexdigest()
    if any(largest_of_hosts(from_first_host(mine) != mine)):
        raise JaxparseError(
            f"the {jax.process_count()} hosts were given different data or settings"
        )


def _merge(first: Params, second: Params) -> Params:
    flatten = traverse_util.flatten_dict
    return traverse_util.unflatten_dict(flatten(first) | flatten(second))
