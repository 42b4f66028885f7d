"""Several runs, each in the ordinary loop, that pause at every dispatch to take it as one."""

import contextlib
import itertools
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import jax

from jaxparse._model.replicates import can_share, kinship
from jaxparse._runtime.memory import explaining_memory
from jaxparse._training.feeding import prefetch
from jaxparse._training.shared_step import Replicate, SharedStep
from jaxparse._training.signals import HeldSignal
from jaxparse._training.step import Trainer, TrainState
from jaxparse._training.turns import Turn, current_turn
from jaxparse.features import Batch, Batches

Result = TypeVar("Result")


def train_in_lockstep(jobs: Mapping[str, Callable[[], Result]]) -> dict[str, Result | Exception]:
    """Calls functions that each call `train`, and takes their steps in one batched program.

    This is for an accelerator, which one run's small batches leave idle. Each run has the losses,
    the schedule and the checkpoints that it has alone, within rounding. A signal saves them all.

    Runs share a program if only their seeds differ. Their data may differ too, if they have a
    graph-based decoder over words and predict nothing else but equally many tags. All others train
    one after another, as do those with a transformer or a module of your own, or on several hosts.

    Args:
        jobs: Each under the name that its lines of progress start with. They take turns in this
            thread, so a context of JAX's that one opens around `train` covers the others too.

    Returns:
        Each function's result, or else the error that it raised, which does not stop the others.
    """
    turns = [Turn(name, job) for name, job in jobs.items()]
    with contextlib.ExitStack() as stack:
        for turn in turns:
            stack.callback(turn.throw)  # After an interruption, this frees its folder.
            turn.resume()
        while waiting := [turn for turn in turns if turn.request]:
            group = [turn for turn in waiting if turn.request.kind == waiting[0].request.kind]
            if len(group) == 1:
                group[0].resume()
            else:
                _train_stage(group)
    return {turn.name: turn.outcome for turn in turns}


class _Joining(NamedTuple):
    """A run's request before a stage. Runs of one `kind` can share a program."""

    kind: Any
    replicate: Replicate


class _Stepping(NamedTuple):
    """A run's request for its state after these batches."""

    state: TrainState
    batches: list[Batch]


class _RelayedSignal(HeldSignal):
    """One run's view of a signal that is held for all, and is released when all have saved."""

    def __init__(self, turn: Turn) -> None:
        super().__init__()
        self._turn = turn

    @contextlib.contextmanager
    def holding(self) -> Iterator[None]:
        yield

    def release(self, number: int) -> None:
        self.number = 0
        self._turn.ask(self)


class _TrainerInLockstep(Trainer):
    def __init__(self, turn: Turn, shared: SharedStep) -> None:
        super().__init__(turn.request.replicate.stage)
        self.lockstep, self._most_steps = len(shared.replicates), shared.most_steps
        self._turn, self._signal = turn, _RelayedSignal(turn)

    def compile(self, batches: Batches, state: TrainState) -> None:
        """Compiles nothing, since the step is not its own."""

    def feed(self, batches: Batches, seed: Sequence[int], start: int) -> Iterator[tuple[int, Any]]:
        shuffled = batches.shuffled(seed, start=start, devices=self.rows)
        dispatches = iter(lambda: list(itertools.islice(shuffled, self._most_steps)), [])
        return prefetch((len(each), each) for each in dispatches)

    def step(self, state: TrainState, given: Any) -> TrainState:
        state, self._signal.number = self._turn.ask(_Stepping(state, given))
        return state

    def held_signal(self) -> HeldSignal:
        return self._signal


def joined(trainer: Trainer, batches: Batches, state: TrainState) -> Trainer:
    """Returns a trainer that shares its steps, if there are runs to share them with."""
    if (turn := current_turn()) is None:
        return trainer
    stage, shapes = trainer.stage, batches.shapes(trainer.rows)
    # A run that trains alone waits for its turn too, or it would hold up others in their stage.
    kind: Any = object()
    if can_share(stage) and jax.process_count() == 1:
        # A partly annotated sentence, for one, adds an array to every batch.
        kind = kinship(stage), jax.tree.structure(shapes[0][0])
    return turn.ask(_Joining(kind, Replicate(stage, state, shapes))) or trainer


def _train_stage(group: Sequence[Turn]) -> None:
    """Serves the runs until each has ended, failed or come to its next stage."""
    shared, signal = SharedStep([turn.request.replicate for turn in group]), HeldSignal()
    with signal.holding():
        for turn in group:
            turn.resume(_TrainerInLockstep(turn, shared))
        while going := {i: t for i, t in enumerate(group) if isinstance(t.request, _Stepping)}:
            started = time.perf_counter()
            states = _step(shared, {index: turn.request for index, turn in going.items()})
            seconds, number = time.perf_counter() - started, signal.number
            for index, turn in going.items():
                turn.seconds += seconds / len(going)
                turn.resume(states if isinstance(states, Exception) else (states[index], number))
            if number:
                signal.release(number)
                for turn in group:  # The signal's handler has let the process go on.
                    if isinstance(turn.request, _RelayedSignal):
                        turn.resume()


def _step(shared: SharedStep, asked: Mapping[int, _Stepping]) -> dict[int, TrainState] | Exception:
    states = {index: each.state for index, each in asked.items()}
    batches = {index: each.batches for index, each in asked.items()}
    try:
        with explaining_memory("train fewer runs in lockstep"):
            # Without this wait, the first run to read its loss would be charged for all.
            return jax.block_until_ready(shared(states, batches))
    except Exception as error:
        return error
