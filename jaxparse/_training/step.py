"""The pure training step: loss, search, gradient and update in one program."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxparse._recipes import TrainingConfig
from jaxparse._systems import Params, System
from jaxparse._systems.protocol import Batch

OPTIMIZERS = {"adam": optax.adam, "adagrad": optax.adagrad, "sgd": optax.sgd}


class TrainState(NamedTuple):
    params: Params
    optimizer: optax.OptState
    # The mean of `params` over all steps so far, if the recipe asks for it.
    average: Params | None
    steps: Int[Array, ""]
    key: PRNGKeyArray

    @property
    def prediction_params(self) -> Params:
        return self.params if self.average is None else self.average


def initial_state(system: System) -> TrainState:
    config = system.recipe.training
    init_key, dropout_key = jax.random.split(jax.random.key(config.seed))
    params = system.init(init_key)
    return TrainState(
        params=params,
        optimizer=_optimizer(config).init(params),
        average=jax.tree.map(jnp.zeros_like, params) if config.average else None,
        steps=jnp.zeros((), jnp.int32),
        key=dropout_key,
    )


def train_step(
    system: System, state: TrainState, batch: Batch
) -> tuple[TrainState, Float[Array, ""]]:
    """The next state, and the batch's loss.

    The loss is a sum, not a mean, so that a word weighs the same in every bucket.
    """
    key, steps = jax.random.fold_in(state.key, state.steps), state.steps + 1
    loss, gradient = jax.value_and_grad(lambda params: system.loss(params, batch, key).sum())(
        state.params
    )
    updates, optimizer = _optimizer(system.recipe.training).update(gradient, state.optimizer)
    params = optax.apply_updates(state.params, updates)
    average = state.average
    if average is not None:
        average = optax.incremental_update(params, average, step_size=1 / steps)
    return TrainState(params, optimizer, average, steps, state.key), loss


class Trainer:
    """A system's compiled training functions. `step` reuses the memory of the state it is given."""

    def __init__(self, system: System) -> None:
        # Runs once, so optimising its machine code would take longer than it saves.
        self.start = jax.jit(
            functools.partial(initial_state, system),
            compiler_options={"xla_backend_optimization_level": 0},
        )
        self.step = jax.jit(functools.partial(train_step, system), donate_argnums=0)
        self.is_finite = jax.jit(lambda state: jnp.isfinite(optax.tree.sum(state.params)))


def _optimizer(config: TrainingConfig) -> optax.GradientTransformation:
    # With the rate in the state, runs that differ in it share their compiled steps.
    build = OPTIMIZERS[config.optimizer]
    return optax.inject_hyperparams(lambda learning_rate: build(learning_rate))(
        config.learning_rate
    )
