"""The pure training step: loss, search, gradient and update in one program."""

import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import traverse_util
from jaxtyping import Array, Float, Int, UInt32

from jaxparse._runtime.devices import Devices, fetch
from jaxparse._stages import Params, Stage
from jaxparse._training.optimizer import optimizer
from jaxparse.features import Batch
from jaxparse.nn._dropout import Seeds, seeds_at_step
from jaxparse.nn._tokens import CONSTANTS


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
        return (self.params if self.average is None else self.average) | self.constants


def initial_state(stage: Stage, given: Params, seed: UInt32[Array, ""]) -> TrainState:
    """Fresh weights, with the `given` ones in their places, which may have grown since."""
    config = stage.recipe.training
    flat = traverse_util.flatten_dict(stage.init(jax.random.key(seed)))
    for path, array in traverse_util.flatten_dict(given).items():
        flat[path] = flat[path].at[tuple(map(slice, array.shape))].set(array)
    params = traverse_util.unflatten_dict(flat)
    constants = {CONSTANTS: params.pop(CONSTANTS)} if CONSTANTS in params else {}
    zero = jnp.zeros((), jnp.float32)
    return TrainState(
        params=params,
        constants=constants,
        optimizer=optimizer(stage.recipe, zero, zero).init(params),
        average=jax.tree.map(jnp.copy, params) if config.average else None,
        seed=seed,
        steps=jnp.zeros((), jnp.int32),
        rate=zero,
        loss=zero,
    )


def train_step(stage: Stage, devices: Devices, state: TrainState, batch: Batch) -> TrainState:
    """The loss is a sum, not a mean, so that a word weighs the same in every bucket."""

    def loss(params: Params, constants: Params, batch: Batch, seeds: Seeds) -> Float[Array, ""]:
        return stage.loss(params | constants, batch, seeds).sum()

    lengths, steps = batch.lengths, state.steps + 1
    total, gradients = devices.over_rows(
        lambda weights, rows: jax.value_and_grad(loss)(*weights, *rows), summed=True
    )((state.params, state.constants), (batch, seeds_at_step(state.seed, steps, len(lengths))))

    update = optimizer(stage.recipe, state.rate, lengths.sum()).update
    updates, optimizer_state = update(gradients, state.optimizer)
    params, average = optax.apply_updates(state.params, updates), state.average
    if average is not None:
        # Polynomial-decay averaging (Shamir and Zhang 2013), which at recency 0 is the plain mean.
        recency = stage.recipe.training.recency
        average = optax.incremental_update(params, average, (recency + 1) / (recency + steps))
    return state._replace(
        params=params,
        optimizer=optimizer_state,
        average=average,
        steps=steps,
        loss=state.loss + total,
    )


class Trainer:
    """A stage's compiled training functions, on the devices of all hosts."""

    def __init__(self, stage: Stage) -> None:
        self.stage = stage
        self.devices = devices = Devices(jax.devices())
        self._seed = np.uint32(stage.recipe.training.seed)
        compile = functools.partial(jax.jit, out_shardings=devices.everywhere)
        # Runs once, so optimising its machine code would take longer than it saves.
        self._start = compile(
            functools.partial(initial_state, stage),
            compiler_options={"xla_backend_optimization_level": 0},
        )
        self._step = compile(functools.partial(train_step, stage, devices), donate_argnums=0)
        self._checksum = compile(lambda state: state.loss + optax.tree.sum(state.params))
        self.snapshot = compile(lambda state: jax.tree.map(jnp.copy, state.prediction_params))

    def start(self, given: Params) -> TrainState:
        return self._start(*self.devices.replicate((given, self._seed)))

    def state_shapes(self) -> TrainState:
        return self._start.eval_shape(*self.devices.replicate(({}, self._seed)))

    def start_epoch(self, state: TrainState, rate: float) -> TrainState:
        fresh: Any = {"rate": np.float32(rate), "loss": np.float32(0)}
        return state._replace(**self.devices.replicate(fresh))

    def step(self, state: TrainState, batch: Batch) -> TrainState:
        """Reuses the memory of the state that it is given."""
        return self._step(state, self.devices.shard(batch))

    def is_finite(self, state: TrainState) -> bool:
        return math.isfinite(fetch(self._checksum(state)))
