"""The study's non-neural model: a weight for every hashed feature."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, Int, UInt32

from jaxparse.nn import _templates as templates
from jaxparse.nn._hashing import hash_templates, mix
from jaxparse.nn._parts import LabelScores, PartScores, Positions, count_parts
from jaxparse.nn._tokens import AnyArray, Ids, Tokens, at

Where = Int[AnyArray, "*#parts"]

# Distances fall into the classes 1, 2, 3, 4, 5, 6-10 and 11 or more.
DISTANCE_LIMITS = (1, 2, 3, 4, 5, 10)

LETTERS = {"grandparent": "g", "head": "h", "sibling": "s", "dependent": "m"}


@struct.dataclass
class SparseScorer:
    """The `PartScorer` of a `SparseModel`."""

    weights: Float[AnyArray, " features"]
    tokens: Tokens
    tags: int = struct.field(pytree_node=False)
    labels: int = struct.field(pytree_node=False)
    tables: tuple[str, ...] = struct.field(pytree_node=False, default=("arcs",))

    def footprint(self, table: str, positions: Positions) -> int:
        return count_parts(positions) * 2 * (len(templates.ARCS) + self.tags)

    def score(self, table: str, positions: Positions) -> PartScores:
        where = {LETTERS[role]: position for role, position in positions.items()}
        if table == "arcs":
            return self._arcs(where["h"], where["m"])
        hashes = hash_templates(table, templates.HIGHER_ORDER[table], self.tokens, where)
        return self._look_up(_join(hashes, *_higher_order_contexts(where))).sum(axis=-1)

    def label(self, heads: Ids) -> LabelScores:
        dependents = jnp.broadcast_to(jnp.arange(heads.shape[1]), heads.shape)
        where = {"h": heads, "m": dependents}
        hashes = hash_templates("labels", templates.LABELS, self.tokens, where)
        hashes = _join(hashes, _direction(heads, dependents), _reach(heads, dependents))
        return self._look_up_rows(hashes, self.labels).sum(axis=-2)

    def _arcs(self, head: Where, dependent: Where) -> Float[Array, "*parts"]:
        left, right = jnp.minimum(head, dependent), jnp.maximum(head, dependent)
        where = {"h": head, "m": dependent, "L": left, "R": right}
        contexts = jnp.zeros_like(left), _reach(head, dependent)
        fixed = _join(hash_templates("arcs", templates.ARCS, self.tokens, where), *contexts)
        between = _join(hash_templates("between", templates.BETWEEN, self.tokens, where), *contexts)

        # Counting each tag between the ends takes the place of a loop over the words there.
        seen = jax.nn.one_hot(self.tokens.tags, self.tags).cumsum(axis=1)
        counts = at(seen, jnp.maximum(right - 1, left)) - at(seen, left)
        by_tag = self._look_up_rows(between, self.tags) * counts[..., None, :]
        return self._look_up(fixed).sum(axis=-1) + by_tag.sum(axis=(-2, -1))

    def _look_up(self, hashes: UInt32[Array, "*shape"]) -> Float[Array, "*shape"]:
        slots = (hashes & np.uint32(self.weights.size - 1)).astype(jnp.int32)
        return self.weights.at[slots].get(mode="promise_in_bounds", wrap_negative_indices=False)

    def _look_up_rows(
        self, hashes: UInt32[Array, "*shape"], width: int
    ) -> Float[Array, "*shape width"]:
        """Weights of the features joined with each of `width` values, which lie side by side."""
        shape = (*hashes.shape, width)
        return self._look_up(
            hashes[..., None] + jax.lax.broadcasted_iota(jnp.uint32, shape, hashes.ndim)
        )


class SparseModel(nn.Module):
    """One weight vector, shared by the features of all parts and of the labels."""

    hash_bits: int
    tags: int
    labels: int
    parts: tuple[str, ...] = ()

    @nn.compact
    def __call__(self, tokens: Tokens) -> SparseScorer:
        weights = self.param("weights", nn.initializers.zeros, (2**self.hash_bits,))
        return SparseScorer(weights, tokens, self.tags, self.labels, ("arcs", *self.parts))


def _join(
    hashes: UInt32[Array, "*parts templates"], *contexts: Where
) -> UInt32[Array, "*parts features"]:
    """Every template joined with each context in turn."""
    stacked = jnp.stack(jnp.broadcast_arrays(*contexts), axis=-1)
    salts = mix(stacked * len(contexts) + np.arange(len(contexts))[(None,) * (stacked.ndim - 1)])
    joined = hashes[..., None, :] + salts[..., None]
    return joined.reshape(*joined.shape[:-2], -1)


def _direction(start: Where, end: Where) -> Int[Array, "*parts"]:
    return jnp.less(start, end).astype(jnp.int32)


def _reach(start: Where, end: Where) -> Int[Array, "*parts"]:
    """The direction and the class of the distance, as one number."""
    distance = jnp.abs(end - start)
    return 2 * sum(distance > limit for limit in DISTANCE_LIMITS) + _direction(start, end)


def _higher_order_contexts(where: Positions) -> list[Where]:
    """The arcs' directions, whether a child is the first, and for siblings their distance too."""
    context = _direction(where["h"], where["m"])
    if "g" in where:
        context = 2 * context + _direction(where["g"], where["h"])
    if "s" in where:
        context = 2 * context + (where["s"] == where["h"])
    if "g" in where:
        return [context]
    return [context, 4 * _reach(where["s"], where["m"]) + context]
