"""Keeping results within the range that they have without rounding."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


def not_negative(value: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """Raise to 0 a difference that only rounding can take below it, and keep its gradient."""
    return value - jax.lax.stop_gradient(jnp.minimum(value, 0))
