"""One stage's training, from its plan to its calibrated weights."""

import dataclasses
from collections.abc import Callable

from flax import traverse_util

from jaxparse._model import Params, Stage
from jaxparse._model.prediction import Predictor
from jaxparse._model.stage import TrainingSet
from jaxparse._model.treebanks import joint_training_set
from jaxparse._recipes import StudentConfig
from jaxparse._runtime.memory import check_fits
from jaxparse._storage.loading import read_weights
from jaxparse._storage.manifest import Run
from jaxparse._storage.summary import Epoch, Summary, scored_epochs
from jaxparse._training.corpus import Corpus
from jaxparse._training.dev import DevSet
from jaxparse._training.joint import JointDevSet
from jaxparse._training.lockstep import joined
from jaxparse._training.loop import EpochData, LastPhase, Loop
from jaxparse._training.plan import Plan, StagePlan
from jaxparse._training.progress import Progress
from jaxparse._training.saving import Destination
from jaxparse._training.step import Trainer, TrainState
from jaxparse.features import Batches

# Smaller batches than this make the steps too noisy.
SMALLEST_BATCH = 8


def fit(
    plan: Plan,
    own: StagePlan,
    out: Destination | None,
    report: Progress,
    on_epoch: Callable[[Epoch], None] | None,
) -> tuple[Predictor, Params, Summary]:
    """Trains one stage, or resumes that, and returns it with the weights of its best epoch."""
    stage, start, corpus = own.stage, own.start, own.corpus
    predictor, trainer = Predictor(stage), Trainer(stage)
    dev: DevSet | JointDevSet | None = None
    if corpus.dev and corpus.parts:
        dev = JointDevSet(stage, corpus.parts, report)
    elif corpus.dev:
        dev = DevSet(predictor, corpus.dev, report)
    shapes = trainer.state_shapes()
    check_fits((shapes, shapes.params))  # The second are the gradients.
    labelled = corpus.labelled_sentences
    if corpus.parts:
        training_set = joint_training_set(stage, corpus.treebanks, corpus.weights, labelled)
    else:
        training_set = stage.training_set(corpus.train, corpus.weights, labelled)
    corpus = corpus._replace(weights=training_set.weights)
    data, last_phase, batch_size = _epochs(stage, training_set, corpus, plan.recipe.student)
    summary = corpus.summary(training_set.projectivized)
    report = dataclasses.replace(report, more_epochs=last_phase.epochs if last_phase else 0)
    report.data(summary, batch_size, trainer.devices.count)
    trainer = joined(trainer, data.batches, shapes)
    trainer.compile(data.batches, shapes)

    if out and own.stored and own.progress and own.progress.state:
        run, folder = own.progress.model_copy(update={"state": None}), out.folder
        has_best = scored_epochs(run.summary)
        best = read_weights(folder.directory, own.stored, stage) if has_best else None
        state, best = trainer.devices.replicate(
            (folder.read_state(own.progress.state, shapes), best)
        )
    else:
        run, best = Run(data=plan.data, chosen=plan.chosen, summary=summary), None
        state = _first_state(trainer, own, corpus, dev, run, report)
    lockstep = max(run.summary.lockstep, trainer.lockstep)
    run.summary = dataclasses.replace(run.summary, lockstep=lockstep)

    def conclude(best_epoch: int, weights: Params) -> tuple[Stage, Params]:
        """A starting model that stays the best is kept as it was, without new symbols."""
        kept, scored = stage, dev
        if start and best_epoch == 0 and not corpus.parts:
            kept, weights, scored = start.stage, start.weights, start.dev_set(corpus.dev, report)
        if scored:
            kept.calibration = scored.calibrate(weights)
        elif start:
            kept.calibration = start.stage.calibration
        return kept, weights

    loop = Loop(trainer, data, last_phase, dev, out, report, run, state, best)
    if own.progress and own.progress.state:
        report.resuming(len(run.summary.epochs) + 1, run.batches, len(loop.next_data.batches))
    del state, best  # The loop replaces them, and they are as large as the model.
    kept, weights = loop.finish(on_epoch, conclude)
    return predictor if kept is stage else Predictor(kept), weights, loop.run.summary


def _epochs(
    stage: Stage, training_set: TrainingSet, corpus: Corpus, config: StudentConfig
) -> tuple[EpochData, LastPhase | None, int]:
    """Returns what an epoch holds, a student's last phase on gold, and the usual batch size."""
    gold, labelled = corpus.weights or [1.0] * len(corpus.train), corpus.labelled_sentences
    factor = config.gold_weight if labelled else 1
    if labelled:
        weights = [factor * weight for weight in gold] + [1.0] * len(labelled)
        training_set = training_set._replace(weights=weights)
    batches, size = make_batches(stage, training_set)
    data = EpochData(batches, factor * corpus.per_epoch(len) + sum(map(len, labelled)))
    if not (labelled and config.gold_epochs):
        return data, None, size
    alone = EpochData(batches.of_first(len(gold), corpus.weights), corpus.per_epoch(len))
    return data, LastPhase(alone, config.gold_epochs, config.gold_rate), size


def make_batches(stage: Stage, training_set: TrainingSet) -> tuple[Batches, int]:
    """Returns batches that are the same on any number of devices, and their usual size."""
    config, (examples, weights, _) = stage.settings.training, training_set
    size = config.batch_size
    if config.min_batches > 1:
        per_epoch = round(sum(weights)) if weights else len(examples)
        size = min(size, max(per_epoch // config.min_batches, SMALLEST_BATCH))

    def most_rows(width: int) -> int:
        by_tokens = config.max_tokens // width if config.max_tokens else size
        return min(by_tokens, config.max_cells // stage.demands.cells(width))

    batches = Batches(
        examples,
        size,
        buckets=config.buckets,
        breaks=stage.demands.breaks,
        most_rows=most_rows,
        weights=weights,
    )
    return batches, size


def _first_state(
    trainer: Trainer,
    own: StagePlan,
    corpus: Corpus,
    dev: DevSet | JointDevSet | None,
    run: Run,
    report: Progress,
) -> TrainState:
    """After a warm start, this also sets the run's learning rate and its scores at epoch 0."""
    if (start := own.start) is None:
        flatten, pretrained = traverse_util.flatten_dict, own.stage.pretrained_params(corpus.train)
        return trainer.start(traverse_util.unflatten_dict(flatten(own.given) | flatten(pretrained)))
    length = own.stage.inputs.length
    labelled = sum(map(length, corpus.labelled_sentences))
    run.rate_factor = start.rate_factor(corpus.per_epoch(length) + labelled)
    state = trainer.start(start.weights_for(own.stage))
    if dev and corpus.parts:  # A new treebank can be scored only with its own vocabularies.
        scores = dev.measure(state.prediction_params)
    else:
        scores = start.scores(corpus.dev, report)
    run.summary = dataclasses.replace(run.summary, initial_scores=scores)
    report.warm_start(run.rate_factor, scores)
    return state
