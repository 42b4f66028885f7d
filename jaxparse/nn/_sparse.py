"""The study's non-neural model: a weight for every hashed feature."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, UInt32

from jaxparse.nn import _native
from jaxparse.nn import _templates as templates
from jaxparse.nn._hashing import Terms, hash_terms, mix
from jaxparse.nn._parts import LabelScores, PartScores, Positions, Where, count_parts
from jaxparse.nn._tokens import AnyArray, Ids, States, Tokens, at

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
        contexts = _higher_order_contexts(where)
        return self._sum(table, templates.HIGHER_ORDER[table], where, contexts)[..., 0]

    def label(self, heads: Ids) -> LabelScores:
        dependents = jnp.broadcast_to(jnp.arange(heads.shape[1]), heads.shape)
        where = {"h": heads, "m": dependents}
        contexts = [_direction(heads, dependents), _reach(heads, dependents)]
        return self._sum("labels", templates.LABELS, where, contexts, width=self.labels)

    def _arcs(self, head: Where, dependent: Where) -> PartScores:
        left, right = jnp.minimum(head, dependent), jnp.maximum(head, dependent)
        where = {"h": head, "m": dependent, "L": left, "R": right}
        contexts = [jnp.zeros_like(left), _reach(head, dependent)]
        # Counting each tag between the ends takes the place of a loop over the words there.
        seen = jax.nn.one_hot(self.tokens.tags, self.tags).cumsum(axis=1)
        between = self._sum("between", templates.BETWEEN, where, contexts, seen)
        return (self._sum("arcs", templates.ARCS, where, contexts) + between)[..., 0]

    def _sum(
        self,
        family: str,
        patterns: tuple[str, ...],
        where: Positions,
        contexts: list[Where],
        seen: States | None = None,
        width: int = 1,
    ) -> Float[Array, "batch *parts width"]:
        terms = hash_terms(family, patterns, self.tokens)
        positions = [jnp.asarray(where[letter], jnp.int32) for letter in terms]
        contexts = [context.astype(jnp.int32) for context in contexts]
        return _sum_weights(self.weights, [*terms.values()], positions, contexts, seen, width=width)


@_native.on_cpu(_native.features)
def _sum_weights(
    weights: Float[AnyArray, " features"],
    terms: list[Terms],
    positions: list[Where],
    contexts: list[Where],
    seen: States | None,
    *,
    width: int,
) -> Float[Array, "batch *parts width"]:
    """Over a part's features, the sum of their weights for each of `width` values side by side.

    Given how often each tag was `seen` up to each word, there is a weight for each tag instead. It
    counts once for each word with that tag between the two positions.
    """
    hashes = _join(jnp.asarray(sum(map(at, terms, positions))), *contexts)
    shape = (*hashes.shape, width if seen is None else seen.shape[-1])
    hashes = hashes[..., None] + jax.lax.broadcasted_iota(jnp.uint32, shape, hashes.ndim)
    slots = (hashes & np.uint32(weights.size - 1)).astype(jnp.int32)
    # Flat, so that XLA joins the gradients of all look-ups in one array of the weights' size.
    flat = jnp.asarray(weights).at[slots.ravel()]
    found = flat.get(mode="promise_in_bounds", wrap_negative_indices=False).reshape(shape)
    if seen is None:
        return found.sum(axis=-2)
    left, right = positions
    counts = at(seen, jnp.maximum(right - 1, left)) - at(seen, left)
    return (found.sum(axis=-2) * counts).sum(axis=-1, keepdims=True)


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
    hashes: UInt32[Array, "batch *parts templates"], *contexts: Where
) -> UInt32[Array, "batch *parts features"]:
    """Every template joined with each context in turn."""
    stacked = jnp.stack(jnp.broadcast_arrays(*contexts), axis=-1)
    salts = mix(stacked * len(contexts) + np.arange(len(contexts))[(None,) * (stacked.ndim - 1)])
    joined = hashes[..., None, :] + salts[..., None]
    return joined.reshape(*joined.shape[:-2], -1)


def _direction(start: Where, end: Where) -> Where:
    return jnp.less(start, end).astype(jnp.int32)


def _reach(start: Where, end: Where) -> Where:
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
