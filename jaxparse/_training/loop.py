"""The epochs of a run, with its dev scores and its checkpoints."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from typing import NamedTuple

import jax

from jaxparse._errors import JaxparseError, RecipeError
from jaxparse._model import Params, Stage
from jaxparse._runtime.devices import fetch, largest_of_hosts
from jaxparse._storage.manifest import Run
from jaxparse._storage.summary import Epoch, scored_epochs
from jaxparse._training.dev import DevSet
from jaxparse._training.early_stopping import Decision, decide, epochs_after_the_end
from jaxparse._training.joint import JointDevSet
from jaxparse._training.progress import Progress
from jaxparse._training.saving import Destination
from jaxparse._training.step import Trainer, TrainState
from jaxparse._training.turns import clock
from jaxparse.features import Batches

# An epoch is followed by a checkpoint once training has run so many times as long as the last
# one took. Within a long epoch there is one every so many seconds.
SAVING_RATIO, SAVING_SECONDS = 30, 600
# After so many dispatches, several hosts agree on whether to save or stop.
CONFER_EVERY = 5


def deciding_metrics(stage: Stage) -> tuple[str, ...]:
    """The metric that chooses the best epoch, and then the others of its head."""
    chosen = stage.settings.training.choose_by
    for head in stage.heads:
        if chosen in head.metrics:
            return tuple(dict.fromkeys([chosen, *head.metrics]))
    known = ", ".join(name for head in stage.heads for name in head.metrics)
    raise RecipeError(f"training.choose_by={chosen!r}: this model's dev metrics are {known}")


class EpochData(NamedTuple):
    batches: Batches
    words: float


class LastPhase(NamedTuple):
    """Epochs on other data, which start from the best weights once the main ones have ended."""

    data: EpochData
    epochs: int
    # It multiplies the learning rate.
    rate_factor: float


@dataclasses.dataclass
class Loop:
    """`run`, `state` and `best` are all that a checkpoint needs to resume from."""

    trainer: Trainer
    data: EpochData
    last_phase: LastPhase | None
    dev: DevSet | JointDevSet | None
    out: Destination | None
    report: Progress
    run: Run
    state: TrainState
    best: Params | None

    def __post_init__(self) -> None:
        self._config = self.trainer.stage.settings.training
        self._metrics = deciding_metrics(self.trainer.stage)
        self._signal = self.trainer.held_signal()
        self._best_is_saved = self.best is not None
        if self.best is None and self.run.summary.initial_scores:
            self._keep_as_best()

    def finish(
        self,
        on_epoch: Callable[[Epoch], None] | None,
        conclude: Callable[[int, Params], tuple[Stage, Params]],
    ) -> tuple[Stage, Params]:
        """The finished model, which `conclude` makes of the best epoch's number and weights."""
        with contextlib.ExitStack() as stack:
            if self.out is not None:
                stack.enter_context(self._signal.holding())
                stack.callback(self.out.wait)
            self._run_epochs(on_epoch)
            assert self.best is not None
            with self._saving_on_error():
                stage, weights = conclude(self.run.summary.best_epoch, self.best)
            if self.out is not None:
                is_saved = self._best_is_saved and weights is self.best
                self.out.save(stage, None if is_saved else weights, self.run, None)
        return stage, weights

    def _run_epochs(self, on_epoch: Callable[[Epoch], None] | None) -> None:
        if self.dev is not None:
            self.dev.compile(self.state.prediction_params)
        while not self._decide().is_finished:
            self._train_epoch()
            epoch = self._end_epoch()
            if self.out is not None and not self._decide().is_finished:
                self._save_if_due(self.out, after=SAVING_RATIO * self.out.took)
            if on_epoch is not None:
                if self.out is not None:  # The caller may read the folder.
                    self.out.wait()
                with self._saving_on_error():
                    on_epoch(epoch)

    @contextlib.contextmanager
    def _saving_on_error(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self._save()
            raise

    def _decide(self, *new: Epoch) -> Decision:
        epochs = (*scored_epochs(self.run.summary), *new)
        decision = decide(self._config, self._metrics, epochs, len(self.data.batches))
        if (phase := self.last_phase) is None or (done := self._epochs_in_last_phase()) is None:
            return decision
        rate = self._config.learning_rate * phase.rate_factor
        return decision._replace(rate=rate, is_finished=done >= phase.epochs)

    def _epochs_in_last_phase(self) -> int | None:
        """Returns how many of them have ended, or None while the main epochs go on."""
        if self.last_phase is None:
            return None
        epochs = scored_epochs(self.run.summary)
        return epochs_after_the_end(self._config, self._metrics, epochs, len(self.data.batches))

    @property
    def next_data(self) -> EpochData:
        has_begun = self._epochs_in_last_phase() is not None
        return self.last_phase.data if self.last_phase and has_begun else self.data

    def _train_epoch(self) -> None:
        run, number = self.run, len(self.run.summary.epochs) + 1
        batches = self.next_data.batches
        if run.batches == 0:
            if self._epochs_in_last_phase() == 0:
                # The mean of the weights starts afresh too, or so few steps would hardly move it.
                self.report.last_phase(run.summary.best_epoch)
                self.state = self.trainer.start(self.best or {})
            self.state = self.trainer.start_epoch(self.state, self._decide().rate * run.rate_factor)
        started = clock() - run.seconds
        dispatches = self.trainer.feed(batches, [self._config.seed, number], run.batches)
        confer_every = 1 if jax.process_count() == 1 else CONFER_EVERY
        with self.report.bar(run.batches, len(batches), number) as bar:
            for count, (steps, given) in enumerate(dispatches, 1):
                self.state = self.trainer.step(self.state, given)
                run.batches, run.seconds = run.batches + steps, clock() - started
                bar.update(steps)
                if self.out is not None and count % confer_every == 0:
                    self._save_if_due(self.out, after=SAVING_SECONDS)
        self._check_finite()
        run.seconds = clock() - started

    def _end_epoch(self) -> Epoch:
        summary, config = self.run.summary, self._config
        number, scores = len(summary.epochs) + 1, {}
        is_due = number % config.dev_every == 0 or number == config.epochs
        if self.dev is not None and (is_due or self.next_data is not self.data):
            scores = self.dev.measure(self.state.prediction_params)
        loss = fetch(self.state.loss) / self.next_data.words
        epoch = Epoch(number, loss, self.run.seconds, scores.get("uas"), scores.get("las"), scores)
        epochs, best_epoch = (*summary.epochs, epoch), self._decide(epoch).best_epoch
        summary = dataclasses.replace(summary, epochs=epochs, best_epoch=best_epoch)
        self.run = self.run.model_copy(update={"summary": summary, "batches": 0, "seconds": 0.0})
        if best_epoch == number:
            self._keep_as_best()
        self.report.epoch(epoch, is_best=best_epoch == number)
        return epoch

    def _keep_as_best(self) -> None:
        self.best, self._best_is_saved = self.trainer.snapshot(self.state), False
        scalars = {k: fetch(v) for k, v in self.best.items() if getattr(v, "ndim", 1) == 0}
        self.run.summary = dataclasses.replace(self.run.summary, scalar_weights=scalars)

    def _save_if_due(self, out: Destination, after: float) -> None:
        is_due = out.seconds_since_saving() >= after
        signal, is_due_anywhere = largest_of_hosts(self._signal.number, is_due)
        if signal or is_due_anywhere:
            self._save()
        if signal:
            out.wait()
            self.report.interrupted(out.folder.directory)
            self._signal.release(signal)

    def _save(self) -> None:
        if self.out is None:
            return
        self._check_finite()
        # Before the first epoch has ended, the current weights are the best there are.
        weights = None if self._best_is_saved else self.best or self.state.prediction_params
        self.out.save(self.trainer.stage, weights, self.run, self.state)
        self._best_is_saved = self.best is not None

    def _check_finite(self) -> None:
        if not self.trainer.is_finite(self.state):
            raise JaxparseError(
                f"epoch {len(self.run.summary.epochs) + 1} diverged: the loss or the weights are "
                "not finite, and were not saved. Start again with a lower training.learning_rate"
            )
