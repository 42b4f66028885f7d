"""The backend of `lax.scan` programs: every query, on every device, with every derivative."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int

from jaxparse.decoders._queries import Answer, Query
from jaxparse.decoders._scan import non_projective, projective
from jaxparse.decoders._scores import AnyScores


def solve(
    query: Query, scores: AnyScores, lengths: Int[Array, " B"], noise: Array | None
) -> Answer:
    family = projective if query.projective else non_projective
    answer = family.solve(query, scores, lengths, noise)

    # A model that has diverged should show as NaN, and not as a sentence without a tree.
    def show_divergence(result: Array) -> Array:
        diverged = jnp.expand_dims(~(answer.total < jnp.inf), range(1, result.ndim))
        return jnp.where(diverged, -1 if result.dtype == jnp.int32 else jnp.nan, result)

    return jax.tree.map(show_divergence, answer)
