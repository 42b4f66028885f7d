"""The encoder that BERT, RoBERTa and XLM-R share, from subword pieces to vectors per token."""

import dataclasses
import functools
import math
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, Int

INITIALIZER = nn.initializers.normal(0.02)


@dataclasses.dataclass(frozen=True)
class TransformerConfig:
    """The sizes of an encoder. `window` counts pieces, without the two that delimit them."""

    vocabulary: int
    hidden: int
    layers: int
    heads: int
    intermediate: int
    window: int
    delimiters: tuple[int, int]
    epsilon: float
    dropout: float
    attention_dropout: float

    @property
    def stride(self) -> int:
        """How far apart the windows over a long sentence start: they overlap by a quarter."""
        return self.window - self.window // 4

    def windows(self, pieces: int) -> int:
        """How many windows cover this many pieces."""
        return 1 + max(0, math.ceil((pieces - self.window) / self.stride))


class Subwords(NamedTuple):
    """A sentence's pieces, and the ones that belong to each token. Tokens may share a piece."""

    # One more than the vocabulary's ids, so that 0 is padding. No special tokens.
    ids: Int[Array | np.ndarray, "*batch T"]
    # [start, end) in `ids`. It is empty for the root, at position 0, and in padding.
    spans: Int[Array | np.ndarray, "*batch N 2"]


class TokenEncoder(nn.Module):
    """For each token and group of layers, the mean state of its pieces, in float32.

    `groups` is at most the number of layers. `dtype` is the type of the matrix products.
    """

    config: TransformerConfig
    groups: int
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(
        self, subwords: Subwords, *, training: bool
    ) -> Float[Array, "*batch N groups hidden"]:
        config, (*batch, width) = self.config, subwords.ids.shape
        ids = jnp.reshape(jnp.asarray(subwords.ids), (math.prod(batch), width))
        table = self.param("embeddings", INITIALIZER, (config.vocabulary, config.hidden))
        # One lookup, because each has a gradient as large as the table.
        delimiters = jnp.tile(jnp.array([config.delimiters]), (len(ids), 1))
        vectors = jnp.take(table, jnp.hstack([delimiters, jnp.maximum(ids - 1, 0)]), axis=0)
        encoder = PieceEncoder(config, self.groups, self.dtype, name="encoder")
        states = encoder(vectors, (ids > 0).sum(axis=-1), training=training)
        return _pool(states.reshape(*batch, *states.shape[1:]), jnp.asarray(subwords.spans))


class PieceEncoder(nn.Module):
    """All that lies between the embedding table and the pooling.

    Each row of `vectors` embeds the two delimiters, and then a sentence's pieces.
    """

    config: TransformerConfig
    groups: int
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(
        self,
        vectors: Float[Array, "batch delimited hidden"],
        lengths: Int[Array, " batch"],
        *,
        training: bool,
    ) -> Float[Array, "batch delimited-2 groups hidden"]:
        config, rows = self.config, jnp.arange(len(vectors))
        windows = _cut(config, lengths, vectors.shape[1] - 2)
        width = windows.sources.shape[-1]
        positions = self.param("positions", INITIALIZER, (config.window + 2, config.hidden))
        states = vectors[rows[:, None, None], windows.sources] + positions[None, None, :width]
        # States stay a matrix throughout, which gives the fastest products on a CPU.
        states = _layer_norm(config, "norm")(states.reshape(-1, config.hidden))
        states = nn.Dropout(config.dropout, deterministic=not training)(states)
        stack = nn.scan(
            Layer,
            variable_axes={"params": 0},
            split_rngs={"params": True, "dropout": True},
            in_axes=nn.broadcast,
            length=config.layers,
        )(config, self.dtype, training, name="layers")
        _, by_layer = stack(states, windows.is_real.reshape(-1, width))
        by_group = _average_groups(by_layer, self.groups)
        by_group = by_group.reshape(len(rows), -1, self.groups, config.hidden)
        return by_group[rows[:, None], windows.best_slots]


class Layer(nn.Module):
    """Self-attention, then a feed-forward network, each added to its input and normalised."""

    config: TransformerConfig
    dtype: DTypeLike
    training: bool

    @nn.compact
    def __call__(
        self, states: Float[Array, "slots hidden"], is_real: Bool[Array, "windows width"]
    ) -> tuple[Float[Array, "slots hidden"], Float[Array, "slots hidden"]]:
        config = self.config
        dense = functools.partial(nn.Dense, dtype=self.dtype, kernel_init=INITIALIZER)
        dropout = nn.Dropout(config.dropout, deterministic=not self.training)

        query, key, value = (
            dense(config.hidden, name=name)(states).reshape(*is_real.shape, config.heads, -1)
            for name in ("query", "key", "value")
        )
        scores = jnp.einsum("wqhd,wkhd->whqk", query, key, preferred_element_type=jnp.float32)
        scores = jnp.where(is_real[:, None, None], scores / math.sqrt(key.shape[-1]), -jnp.inf)
        weights = jax.nn.softmax(scores)
        weights = nn.Dropout(config.attention_dropout, deterministic=not self.training)(weights)
        attended = jnp.einsum("whqk,wkhd->wqhd", weights.astype(self.dtype), value)
        update = dense(config.hidden, name="merge")(attended.reshape(states.shape))
        states = _layer_norm(config, "attention_norm")(states + dropout(update))

        expanded = _gelu(dense(config.intermediate, name="expand")(states))
        update = dense(config.hidden, name="contract")(expanded)
        states = _layer_norm(config, "output_norm")(states + dropout(update))
        return states, states


class Windows(NamedTuple):
    """Sentences laid out in windows, whose slots hold a delimiter, pieces, a delimiter, padding."""

    # Indices into a row of `PieceEncoder`'s vectors.
    sources: Int[Array, "batch windows width"]
    is_real: Bool[Array, "batch windows width"]
    # Where each piece has context on both sides, counting slots through a sentence's windows.
    best_slots: Int[Array, "batch T"]


def _cut(config: TransformerConfig, lengths: Int[Array, " batch"], padded: int) -> Windows:
    """No window passes its sentence's end, so those that padding adds repeat the last one."""
    count, size = config.windows(padded), min(config.window, padded)
    filled = jnp.minimum(lengths, size)[:, None]
    starts = jnp.minimum(config.stride * np.arange(count)[None], lengths[:, None] - filled)

    slots, last = np.arange(size + 2)[None, None], filled[:, :, None]
    sources = jnp.where(slots > last, 1, jnp.where(slots == 0, 0, starts[:, :, None] + slots + 1))
    is_real = jnp.broadcast_to(slots <= last + 1, sources.shape)

    pieces, margin = np.arange(padded), (config.window - config.stride) // 2
    best = np.clip((pieces - margin) // config.stride, 0, count - 1)
    offsets = jnp.minimum(pieces[None] - starts[:, best], size - 1)
    return Windows(sources, is_real, offsets + 1 + best[None] * (size + 2))


def _layer_norm(config: TransformerConfig, name: str) -> nn.LayerNorm:
    return nn.LayerNorm(config.epsilon, dtype=jnp.float32, use_fast_variance=False, name=name)


def _gelu(values: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """The exact GELU through erf, which a CPU computes faster than the erfc of `jax.nn.gelu`."""
    wide = values.astype(jnp.float32)
    return (wide * (1 + jax.lax.erf(wide / math.sqrt(2))) / 2).astype(values.dtype)


def _average_groups(
    by_layer: Float[Array, "layers slots hidden"], groups: int
) -> Float[Array, "slots groups hidden"]:
    """Means of consecutive layers. If they do not divide evenly, the first groups are larger."""
    if not 1 <= groups <= len(by_layer):
        raise ValueError(f"expected 1 to {len(by_layer)} groups of layers, got {groups}")
    return jnp.stack([group.mean(axis=0) for group in jnp.array_split(by_layer, groups)], axis=1)


def _pool(
    states: Float[Array, "*batch T groups hidden"], spans: Int[Array, "*batch N 2"]
) -> Float[Array, "*batch N groups hidden"]:
    starts, ends = spans[..., :1], spans[..., 1:]
    pieces = jnp.expand_dims(jnp.arange(states.shape[-3]), range(spans.ndim - 1))
    shares = ((starts <= pieces) & (pieces < ends)) / jnp.maximum(ends - starts, 1)
    return jnp.einsum("...nt,...tgh->...ngh", shares.astype(states.dtype), states)
