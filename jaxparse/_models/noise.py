"""Dropout that depends on a sentence's own seed alone.

A sentence therefore gets the same masks in any batch shape and on any number of devices. The masks
are hashed from the seed, which on a CPU costs a fraction of what `jax.random` does.
"""

import math
import zlib
from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, UInt32

from jaxparse._models.hashing import mix


class Noise(NamedTuple):
    """Randomness for a batch. Without seeds, as in prediction, nothing is dropped.

    Each use names its `site`, so that it is independent of the others.
    """

    seeds: UInt32[Array, " batch"] | None = None

    @classmethod
    def at_step(cls, seed: UInt32[Array, ""], step: Int[Array, ""], rows: int) -> Self:
        return cls(mix(mix(mix(seed) + step.astype(jnp.uint32)) ^ mix(jnp.arange(1, rows + 1))))

    def uniform(self, site: str, *shape: int) -> Float[Array, " batch *shape"]:
        assert self.seeds is not None
        seeds = mix(self.seeds + np.uint32(zlib.crc32(site.encode())))
        bits = mix(seeds[:, None] ^ mix(jnp.arange(1, 1 + math.prod(shape)))[None, :])
        return ((bits >> 8).astype(jnp.float32) / 2**24).reshape(len(seeds), *shape)

    def mask(self, site: str, rate: float, *shape: int) -> Float[Array, " batch *shape"] | None:
        """Zeros, and a scale for the rest that keeps the mean. None if nothing is dropped."""
        if self.seeds is None or not rate:
            return None
        return jnp.where(self.uniform(site, *shape) < rate, 0, np.float32(1 / (1 - rate)))

    def drop_units(
        self, site: str, rate: float, values: Float[Array, "batch N size"]
    ) -> Float[Array, "batch N size"]:
        """The same units at every position of a sentence (Gal and Ghahramani 2016)."""
        mask = self.mask(site, rate, 1, values.shape[-1])
        return values if mask is None else values * mask

    def drop_positions(
        self, site: str, rate: float, values: Float[Array, "batch N size"]
    ) -> Float[Array, "batch N size"]:
        mask = self.mask(site, rate, values.shape[1], 1)
        return values if mask is None else values * mask
