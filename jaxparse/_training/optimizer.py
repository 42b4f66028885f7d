"""The optimiser that a recipe describes, in Optax and as the CPU kernel that stands in for it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, ArrayLike, Float

from jaxparse._recipes import Recipe
from jaxparse._stages import Params
from jaxparse.nn import _native
from jaxparse.nn._tokens import SPARSE, TRANSFORMER

# As in the study's sparse recipes, for a sparse model that is added to a neural one.
SPARSE_RATE = 0.02
BETA1, BETA2 = 0.9, 0.999

# The weights, the optimiser's state, and the mean of the weights if there is one.
Updated = tuple[Params, Any, Params | None]


class Rule(NamedTuple):
    """How a group of weights is updated."""

    kind: str
    # A number, or a function of the number of earlier steps.
    rate: ArrayLike | Callable[[ArrayLike], Array]
    beta2: float = BETA2
    largest_norm: ArrayLike | None = None

    def transformation(self) -> optax.GradientTransformation:
        inner = {
            "adam": optax.adam(self.rate, BETA1, self.beta2),
            "adagrad": optax.adagrad(self.rate),
            "sgd": optax.sgd(self.rate),
        }[self.kind]
        if self.largest_norm is None:
            return inner
        return optax.chain(optax.clip_by_global_norm(self.largest_norm), inner)


def optimizer(recipe: Recipe, rate: ArrayLike, tokens: ArrayLike) -> optax.GradientTransformation:
    """For a batch of so many tokens. Its state does not depend on those, or on the rate."""
    return optax.partition(
        {group: rule.transformation() for group, rule in _rules(recipe, rate, tokens).items()},
        lambda params: {name: _group(name) for name in params},
    )


def _rules(recipe: Recipe, rate: ArrayLike, tokens: ArrayLike) -> dict[str, Rule]:
    config, pretrained = recipe.training, recipe.pretrained

    def finetuning_rate(step: ArrayLike) -> Array:
        warmth = jnp.minimum((step + 1) / (pretrained.warmup_steps + 1), 1)
        return warmth * pretrained.learning_rate * rate / config.learning_rate

    largest_norm = None if config.clip is None else config.clip * jnp.maximum(tokens, 1)
    return {
        "rest": Rule(config.optimizer, rate, config.beta2, largest_norm),
        SPARSE: Rule("adagrad", SPARSE_RATE),
        TRANSFORMER: Rule("adam", finetuning_rate, BETA2, largest_norm),
    }


def _group(name: str) -> str:
    return name if name in (SPARSE, TRANSFORMER) else "rest"


def _newest_share(recipe: Recipe, step: Array) -> Array:
    """Polynomial-decay averaging (Shamir and Zhang 2013), which at recency 0 is the plain mean."""
    return (recipe.training.recency + 1) / (recipe.training.recency + step)


@_native.on_cpu(_native.squared_norm)
def squared_norm(tree: Any) -> Float[Array, ""]:
    return jnp.asarray(optax.tree.norm(tree, squared=True))


def _update_in_one_pass(
    params: Params,
    state: Any,
    average: Params | None,
    gradients: Params,
    rate: Array,
    tokens: Array,
    step: Array,
    *,
    recipe: Recipe,
) -> Updated:
    params, average, states = dict(params), average and dict(average), {}
    for group, rule in _rules(recipe, rate, tokens).items():
        # Optax keeps counts of the steps, and a copy of the group's weights for each moment.
        leaves, structure = jax.tree.flatten(state.inner_states[group])
        moments = [leaf for leaf in leaves if leaf.dtype != step.dtype]
        if names := [name for name in params if _group(name) == group]:
            own, own_average, own_gradients = (
                tree and {name: tree[name] for name in names}
                for tree in (params, average, gradients)
            )
            scale: Any = 1.0
            if rule.largest_norm is not None:
                scale = jnp.minimum(1, rule.largest_norm / squared_norm(own_gradients) ** 0.5)
            size = rule.rate(step - 1) if callable(rule.rate) else rule.rate
            decays = [[1 - beta, 1 - beta**step] for beta in (BETA1, rule.beta2)]
            settings = [scale, size, _newest_share(recipe, step), *decays[0], *decays[1]]
            own, moments, own_average = _native.update(
                jnp.array(settings, jnp.float32), own_gradients, own, moments, own_average
            )
            params, average = params | own, average and average | own_average
        states[group] = jax.tree.unflatten(
            structure, [step if leaf.dtype == step.dtype else moments.pop(0) for leaf in leaves]
        )
    return params, state._replace(inner_states=states), average


@_native.on_cpu(_update_in_one_pass)
def update(
    params: Params,
    state: Any,
    average: Params | None,
    gradients: Params,
    rate: Array,
    tokens: Array,
    step: Array,
    *,
    recipe: Recipe,
) -> Updated:
    """The step of that number, counted from 1, for a batch of so many tokens."""
    updates, state = optimizer(recipe, rate, tokens).update(gradients, state)
    params = optax.apply_updates(params, updates)
    if average is not None:
        average = optax.incremental_update(params, average, _newest_share(recipe, step))
    return params, state, average
