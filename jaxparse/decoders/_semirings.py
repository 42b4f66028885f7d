"""The two semirings that the projective chart is filled in.

Both multiply by adding scores, so their one is 0 and their zero is `-inf`. They differ in how
they sum a cell's options, which lie along the first axis, and so in what a marginal is.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


class Sum(NamedTuple):
    """A semiring sum, with the two pieces of `value = peak + log(mass)`.

    `exp(option - peak) / mass` is an option's share even where the scores are so large that
    `value` has rounded the mass away.
    """

    value: Float[Array, "1 ..."]
    peak: Float[Array, "1 ..."]
    mass: Float[Array, "1 ..."]


class Semiring(NamedTuple):
    """A way to sum options, and the arithmetic of its marginals.

    Attributes:
        sum: Sums the options of each cell.
        never: The marginal of something that is in no tree.
        always: The marginal of something that is in every tree.
        share: An option's marginal, from its cell's marginal, `option - peak` and the mass.
        merge: The marginal of either of two exclusive events.
        merge_along: `merge` as a reduction.
        merge_at: `merge` as a method of `array.at[...]`.
    """

    sum: Callable[[Float[Array, "options ..."]], Sum]
    never: float
    always: float
    share: Callable[[Array, Array, Array], Array]
    merge: Callable[[Array, Array], Array]
    merge_along: Callable[..., Array]
    merge_at: Callable[[Any], Callable[..., Array]]


def _maximum(options: Float[Array, "options ..."]) -> Sum:
    largest = _largest(options)
    return Sum(largest, jnp.where(largest == -jnp.inf, 0, largest), jnp.ones_like(largest))


def _log_sum_exp(options: Float[Array, "options ..."]) -> Sum:
    """With finite derivatives of every order, even where all options are `-inf`."""
    largest = _largest(jax.lax.stop_gradient(options))
    empty = largest == -jnp.inf
    peak = jnp.where(empty, 0, largest)
    mass = jnp.where(empty, 1, jnp.exp(options - peak).sum(axis=0, keepdims=True))
    return Sum(largest + jnp.log(mass), peak, mass)


def _largest(options: Float[Array, "options ..."]) -> Float[Array, "1 ..."]:
    return jax.lax.reduce(options, -jnp.inf, lambda a, b: jnp.where(a > b, a, b), (0,))[None]


# A marginal is the score of the best tree with a part, less that of the best tree of all.
MAX = Semiring(
    sum=_maximum,
    never=-jnp.inf,
    always=0.0,
    share=lambda cell, lead, mass: cell + lead,
    merge=jnp.maximum,
    merge_along=jnp.max,
    merge_at=lambda entries: entries.max,
)

# A marginal is the probability of a part.
LOG = Semiring(
    sum=_log_sum_exp,
    never=0.0,
    always=1.0,
    share=lambda cell, lead, mass: jnp.exp(lead) * (cell / mass),
    merge=jnp.add,
    merge_along=jnp.sum,
    merge_at=lambda entries: entries.add,
)
