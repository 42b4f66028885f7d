"""The pure training step: loss, search, gradient and update in one program."""

import collections
import functools
import math
from collections.abc import Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import traverse_util
from jaxtyping import Array, Float, Int, UInt32

from jaxparse._model import Params, Stage
from jaxparse._runtime.devices import Devices, fetch
from jaxparse._runtime.hardware import cores
from jaxparse._runtime.programs import Job, Program, shapes_of
from jaxparse._training.feeding import Stacked, in_dispatches, prefetch
from jaxparse._training.optimizer import Schedules, averaged, optimizer, squared_norm, update
from jaxparse._training.signals import HeldSignal
from jaxparse.features import Batch, Batches
from jaxparse.nn import CONSTANTS, Seeds, matmul_precision, seeds_at_step

# On an accelerator. On a CPU a dispatch costs nothing beside a step.
STEPS_PER_DISPATCH = 16
# The most dispatches that are queued. A signal takes effect when they have run.
IN_FLIGHT = 4
# Compiling takes memory too.
MOST_THREADS = 4


class TrainState(NamedTuple):
    params: Params
    # What the model reads and training leaves alone.
    constants: Params
    optimizer: optax.OptState
    # A mean of `params` over the steps so far, if the recipe asks for one.
    average: Params | None
    # These two are all the random state there is.
    seed: UInt32[Array, ""]
    steps: Int[Array, ""]
    rate: Float[Array, ""]
    # The sum over the current epoch, which stays on the device until that ends.
    loss: Float[Array, ""]

    @property
    def prediction_params(self) -> Params:
        return self.params | (self.average or {}) | self.constants


def initial_state(stage: Stage, given: Params, seed: UInt32[Array, ""]) -> TrainState:
    """Fresh weights, with the `given` ones in their places, which may have grown since."""
    flat = traverse_util.flatten_dict(stage.init(jax.random.key(seed)))
    for path, array in traverse_util.flatten_dict(given).items():
        flat[path] = flat[path].at[corner(array)].set(array)
    params = traverse_util.unflatten_dict(flat)
    constants = {CONSTANTS: params.pop(CONSTANTS)} if CONSTANTS in params else {}
    zero = jnp.zeros((), jnp.float32)
    return TrainState(
        params=params,
        constants=constants,
        optimizer=optimizer(_schedules(stage), zero, zero).init(params),
        average=jax.tree.map(jnp.copy, averaged(_schedules(stage), params)),
        seed=seed,
        steps=jnp.zeros((), jnp.int32),
        rate=zero,
        loss=zero,
    )


def corner(array: Any) -> tuple[slice, ...]:
    """Returns where an array lies in a padded copy of it."""
    return tuple(map(slice, array.shape))


def _schedules(stage: Stage) -> Schedules:
    return Schedules(stage.settings.training, stage.inputs.settings.pretrained)


class Gradients(NamedTuple):
    """Of the loss, which is a sum and not a mean so that a word weighs the same in every bucket."""

    loss: Float[Array, ""]
    by_weight: Params
    tokens: Int[Array, ""]


def gradients(stage: Stage, devices: Devices, state: TrainState, batch: Batch) -> Gradients:
    pieces = stage.settings.training.micro_batches

    @jax.value_and_grad
    def loss(params: Params, constants: Params, batch: Batch, seeds: Seeds) -> Float[Array, ""]:
        return stage.loss(params | constants, batch, seeds).sum()

    def accumulate(weights: tuple[Params, Params], rows: tuple[Batch, Seeds]) -> Any:
        if pieces == 1:
            return loss(*weights, *rows)
        size = len(rows[1]) // pieces
        split = jax.tree.map(lambda array: array.reshape(pieces, size, *array.shape[1:]), rows)
        zeros = jnp.zeros((), jnp.float32), optax.tree.zeros_like(weights[0])
        return jax.lax.scan(
            lambda sums, piece: (optax.tree.add(sums, loss(*weights, *piece)), None), zeros, split
        )[0]

    seeds = seeds_at_step(state.seed, state.steps + 1, len(batch.lengths))
    summed = devices.over_rows(accumulate, summed=True)
    with jax.default_matmul_precision(matmul_precision() or stage.settings.training.precision):
        total, by_weight = summed((state.params, state.constants), (batch, seeds))
    return Gradients(total, by_weight, jnp.sum(batch.lengths))


def descend(stage: Stage, state: TrainState, found: Gradients) -> TrainState:
    steps, weights = state.steps + 1, (state.params, state.optimizer, state.average)
    params, optimizer_state, average = update(
        *weights, found.by_weight, state.rate, found.tokens, steps, settings=_schedules(stage)
    )
    return state._replace(
        params=params,
        optimizer=optimizer_state,
        average=average,
        steps=steps,
        loss=state.loss + found.loss,
    )


def train_step(
    stage: Stage,
    devices: Devices,
    state: TrainState,
    given: Batch | Stacked,
    *,
    skips_empty: bool = False,
) -> TrainState:
    """One step on a batch, or one on each of several.

    With `skips_empty`, a batch without sentences leaves the state as it was.
    """

    def advance(state: TrainState, found: Gradients) -> TrainState:
        after = descend(stage, state, found)
        return optax.tree.where(found.tokens > 0, after, state) if skips_empty else after

    if isinstance(given, Batch):
        return advance(state, gradients(stage, devices, state, given))

    def in_slot(stack: Batch, state: TrainState, slot: Int[Array, ""]) -> Gradients:
        return gradients(stage, devices, state, jax.tree.map(lambda array: array[:, slot], stack))

    steps, stacks, slots = given.schedule
    branches = [functools.partial(in_slot, stack) for stack in given.stacks]

    def step(index: Int[Array, ""], state: TrainState) -> TrainState:
        return advance(state, jax.lax.switch(stacks[index], branches, state, slots[index]))

    return jax.lax.fori_loop(0, steps, step, state)


def place(devices: Devices, given: Batch | Stacked) -> Batch | Stacked:
    if isinstance(given, Batch):
        return devices.shard(given)
    return Stacked(devices.shard(given.stacks), devices.replicate(given.schedule))


class Trainer:
    """A stage's compiled training functions, on the devices of all hosts."""

    # The runs that its steps advance.
    lockstep = 1

    def __init__(self, stage: Stage) -> None:
        self.stage, config = stage, stage.settings.training
        self.devices = devices = Devices(jax.devices())
        self._seed = np.uint32(config.seed)
        # A batch's rows are a multiple of this.
        self.rows = devices.count * config.micro_batches
        usual = 1 if jax.default_backend() == "cpu" else STEPS_PER_DISPATCH
        self._steps_per_dispatch = config.steps_per_dispatch or usual

        def step(state: TrainState, given: Batch | Stacked) -> tuple[TrainState, Array]:
            state = train_step(stage, devices, state, given)
            return state, state.steps  # The next step takes over the state, and leaves this.

        program = functools.partial(Program, out_shardings=devices.everywhere)
        # Runs once, so optimising its machine code would take longer than it saves.
        self._start = program(
            functools.partial(initial_state, stage),
            ("start", stage.identity),
            compiler_options={"xla_backend_optimization_level": 0},
        )
        self._step = program(step, ("step", stage.identity), donate_argnums=0)
        self._checksum = program(lambda loss, params: loss + squared_norm(params), ("checksum",))
        self._jobs: dict[Hashable, Job] = {}
        self._in_flight: collections.deque[Array] = collections.deque()

    def start(self, given: Params) -> TrainState:
        return self._start(*self.devices.replicate((given, self._seed)))

    def state_shapes(self) -> TrainState:
        start = functools.partial(initial_state, self.stage, {})
        shapes = shapes_of(lambda: start(jnp.asarray(self._seed)), ("state", self.stage.identity))
        return jax.tree.map(lambda leaf: leaf.update(sharding=self.devices.everywhere), shapes)

    def compile(self, batches: Batches, state: TrainState) -> None:
        """Starts compiling the step for all their shapes, in threads. `state` may be its shapes."""
        shapes, threads = batches.shapes(self.rows), ThreadPoolExecutor(min(cores(), MOST_THREADS))
        samples = (sample for sample, _ in shapes)
        for _, given in in_dispatches(samples, shapes, self._steps_per_dispatch):
            threads.submit(self._job(state, place(self.devices, given)))
        threads.shutdown(wait=False)

    def feed(self, batches: Batches, seed: Sequence[int], start: int) -> Iterator[tuple[int, Any]]:
        """What `step` takes in an epoch from its batch `start` on, with its number of batches."""
        shuffled = batches.shuffled(seed, start=start, devices=self.rows)
        dispatches = in_dispatches(shuffled, batches.shapes(self.rows), self._steps_per_dispatch)
        return prefetch((steps, place(self.devices, given)) for steps, given in dispatches)

    def start_epoch(self, state: TrainState, rate: float) -> TrainState:
        self._in_flight.clear()
        fresh: Any = {"rate": np.float32(rate), "loss": np.float32(0)}
        return state._replace(**self.devices.replicate(fresh))

    def step(self, state: TrainState, given: Any) -> TrainState:
        """Reuses the memory of the state that it is given. It never lets the devices run dry."""
        if len(self._in_flight) == IN_FLIGHT:
            self._in_flight.popleft().block_until_ready()
        given = place(self.devices, given)
        state, done = self._job(state, given)()(state, given)
        self._in_flight.append(done)
        return state

    def snapshot(self, state: TrainState) -> Params:
        return jax.device_put(state.prediction_params, self.devices.everywhere, may_alias=False)

    def is_finite(self, state: TrainState) -> bool:
        return math.isfinite(fetch(self._checksum(state.loss, state.params)))

    def held_signal(self) -> HeldSignal:
        return HeldSignal()

    def _job(self, state: TrainState, given: Batch | Stacked) -> Job:
        """Found by the batch alone, which is quicker than by all the arguments."""
        key = tuple(array.shape for array in jax.tree.leaves(given))
        if key not in self._jobs:
            self._jobs[key] = self._step.prepare(state, given)
        return self._jobs[key]
