"""The training step of several replicates as one program, mapped over them by `jax.vmap`.

Each replicate keeps a state of its own shapes and takes its own batches in its own order. Both are
padded to common shapes, which changes no loss, and one with no batch to take sits the step out.
"""

import bisect
import collections
import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxparse._model import Stage
from jaxparse._model.replicates import for_shared_stage, shared_stage
from jaxparse._runtime.devices import Devices
from jaxparse._runtime.programs import Program
from jaxparse._training.feeding import Stacked, in_dispatches
from jaxparse._training.step import STEPS_PER_DISPATCH, TrainState, corner, place, train_step
from jaxparse.features import Batch, choose_widths, fill_buckets


class Replicate(NamedTuple):
    stage: Stage
    # The shapes of its state.
    state: TrainState
    # A batch of each shape, and how many of that shape an epoch has.
    shapes: list[tuple[Batch, int]]


def steps_of_all(
    stage: Stage, devices: Devices, states: Sequence[TrainState], given: Batch | Stacked
) -> list[TrainState]:
    """`train_step` for each of the states. A batch has the replicates along axis 1."""

    def padded_stack(*arrays: jax.Array) -> jax.Array:
        shape = _largest(arrays)
        return jnp.stack([jnp.zeros(shape, a.dtype).at[corner(a)].set(a) for a in arrays])

    def own(index: int, before: jax.Array, after: jax.Array) -> jax.Array:
        return after[index][corner(before)]

    axes: Any = 1 if isinstance(given, Batch) else Stacked(2, None)  # type: ignore[arg-type]
    step = jax.vmap(functools.partial(train_step, stage, devices, skips_empty=True), (0, axes))
    stacked = step(jax.tree.map(padded_stack, *states), given)
    return [jax.tree.map(functools.partial(own, i), s, stacked) for i, s in enumerate(states)]


class SharedStep:
    """One program for these replicates, which goes on serving when some of them have ended."""

    def __init__(self, replicates: Sequence[Replicate]) -> None:
        self.replicates, self.stage = replicates, shared_stage([r.stage for r in replicates])
        self.devices = Devices(jax.devices())
        self.most_steps = self.stage.settings.training.steps_per_dispatch or STEPS_PER_DISPATCH
        self._shapes = self._common_shapes()
        self._idle: dict[int, TrainState] = {}
        self._program = Program(
            functools.partial(steps_of_all, self.stage, self.devices),
            ("steps of all", self.stage.identity),
            out_shardings=self.devices.everywhere,
            donate_argnums=0,
        )

    def __call__(
        self, states: Mapping[int, TrainState], batches: Mapping[int, Sequence[Batch]]
    ) -> dict[int, TrainState]:
        """Returns each state after its batches. The keys are those of the replicates that go on."""
        for index, replicate in enumerate(self.replicates):
            if index not in states and index not in self._idle:
                self._idle[index] = self.devices.replicate(jax.tree.map(_zeros, replicate.state))
        every = [state for _, state in sorted({**self._idle, **states}.items())]
        for given in self.dispatches(batches):
            every = self._program(every, place(self.devices, given))
        self._idle = {index: every[index] for index in self._idle}
        return {index: every[index] for index in states}

    def dispatches(self, batches: Mapping[int, Sequence[Batch]]) -> Iterator[Batch | Stacked]:
        return (
            each for _, each in in_dispatches(self._join(batches), self._shapes, self.most_steps)
        )

    def _join(self, batches: Mapping[int, Sequence[Batch]]) -> Iterator[Batch]:
        """Each step has the narrowest of the shapes that hold the most replicates' next batches."""
        queues = {
            index: collections.deque(self._as_shared(index, batch) for batch in own)
            for index, own in batches.items()
        }
        while firsts := {index: queue[0] for index, queue in queues.items() if queue}:
            options = (
                (empty, [index for index, batch in firsts.items() if self._holds(empty, batch)])
                for empty, _ in self._shapes
            )
            empty, held = max(options, key=lambda option: len(option[1]))
            joint = jax.tree.map(np.copy, empty)
            for index in held:
                jax.tree.map(functools.partial(_put, index), joint, queues[index].popleft())
            yield joint

    def _holds(self, joint: Batch, batch: Batch) -> bool:
        """Past a break, a head's method changes, and so would the loss."""
        breaks = sorted(self.stage.demands.breaks)
        if bisect.bisect_left(breaks, _width(joint)) != bisect.bisect_left(breaks, _width(batch)):
            return False
        pairs = zip(jax.tree.leaves(joint), jax.tree.leaves(batch), strict=True)
        return all(room[:, 0][corner(array)].shape == array.shape for room, array in pairs)

    def _common_shapes(self) -> list[tuple[Batch, int]]:
        """Returns an empty batch of each shape, and about how many steps of an epoch take it."""
        count = len(self.replicates)
        samples = [
            self._as_shared(index, sample)
            for index, replicate in enumerate(self.replicates)
            for sample, _ in replicate.shapes
        ]
        counts = np.array([n for replicate in self.replicates for _, n in replicate.shapes])
        widths = list(map(_width, samples))
        chosen = choose_widths(
            np.repeat(widths, counts).tolist(), self.stage.settings.training.buckets
        )
        buckets = fill_buckets(widths, [*chosen, *self.stage.demands.breaks]).values()

        def zeros(*arrays: np.ndarray) -> np.ndarray:
            rows, *rest = _largest(arrays)
            return np.zeros((rows, count, *rest), arrays[0].dtype)

        empties = [jax.tree.map(zeros, *(samples[i] for i in bucket)) for bucket in buckets]
        for empty in empties:
            empty.mask[..., 0] = True  # A row without a sentence still has a root.
        # A step is as wide as the widest of `count` batches.
        narrower = np.cumsum([0, *(counts[bucket].sum() for bucket in buckets)]) / counts.sum()
        steps = np.diff(narrower**count) * counts.sum() / count
        return [(empty, max(1, math.ceil(n))) for empty, n in zip(empties, steps, strict=True)]

    def _as_shared(self, index: int, batch: Batch) -> Batch:
        return for_shared_stage(self.stage, self.replicates[index].stage, batch)


def _width(batch: Batch) -> int:
    return batch.mask.shape[-1] - 1


def _largest(arrays: Sequence[Any]) -> tuple[int, ...]:
    return tuple(map(max, zip(*(array.shape for array in arrays), strict=True)))


def _put(index: int, joint: np.ndarray, array: np.ndarray) -> None:
    joint[:, index][corner(array)] = array


def _zeros(like: jax.ShapeDtypeStruct) -> np.ndarray:
    return np.zeros(like.shape, like.dtype)
