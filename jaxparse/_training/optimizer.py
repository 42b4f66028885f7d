"""The optimiser that a recipe describes."""

import jax.numpy as jnp
import optax
from jaxtyping import Array, ArrayLike

from jaxparse._recipes import Recipe
from jaxparse._stages import Params
from jaxparse.nn._tokens import SPARSE, TRANSFORMER

# As in the study's sparse recipes, for a sparse model that is added to a neural one.
SPARSE_RATE = 0.02


def optimizer(recipe: Recipe, rate: ArrayLike, tokens: ArrayLike) -> optax.GradientTransformation:
    """For a batch of so many tokens. Its state does not depend on those, or on the rate."""
    config, pretrained = recipe.training, recipe.pretrained

    def clipped(inner: optax.GradientTransformation) -> optax.GradientTransformation:
        if config.clip is None:
            return inner
        return optax.chain(optax.clip_by_global_norm(config.clip * jnp.maximum(tokens, 1)), inner)

    def finetuning_rate(step: ArrayLike) -> Array:
        warmth = jnp.minimum((step + 1) / (pretrained.warmup_steps + 1), 1)
        return warmth * pretrained.learning_rate * rate / config.learning_rate

    def groups(params: Params) -> dict[str, str]:
        return {name: name if name in (SPARSE, TRANSFORMER) else "rest" for name in params}

    rest = {
        "adam": optax.adam(rate, b2=config.beta2),
        "adagrad": optax.adagrad(rate),
        "sgd": optax.sgd(rate),
    }[config.optimizer]
    return optax.partition(
        {
            "rest": clipped(rest),
            SPARSE: optax.adagrad(SPARSE_RATE),
            TRANSFORMER: clipped(optax.adam(finetuning_rate)),
        },
        groups,
    )
