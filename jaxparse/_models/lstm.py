"""LSTM layers, with one dropout mask per sentence on their outputs and their recurrence."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxparse._models.noise import Noise
from jaxparse._models.recurrence import Weights, lstms

Sequences = Float[Array, "batch time features"]
Mask = Bool[Array, "batch time"]


class _Recurrent(nn.Module):
    size: int
    dropout: float = 0.0
    dtype: str = "float32"

    @nn.nowrap
    def _weights(self, name: str, features: int) -> Weights:
        glorot, gates = nn.initializers.glorot_uniform(), 4 * self.size
        return Weights(
            self.param(f"{name}_input", glorot, (features, gates)).astype(self.dtype),
            self.param(f"{name}_recurrent", glorot, (self.size, gates)).astype(self.dtype),
            self.param(f"{name}_bias", nn.initializers.zeros, (gates,)),
        )


class BiLSTM(_Recurrent):
    """Stacked bidirectional layers, with `size` units in each direction."""

    layers: int = 1

    @nn.compact
    def __call__(self, inputs: Sequences, mask: Mask, noise: Noise) -> Sequences:
        states, masks = noise.drop_units("input", self.dropout, inputs), [mask.T, mask.T[::-1]]
        for layer in range(self.layers):
            weights = [
                self._weights(name, states.shape[-1])._replace(
                    keep=noise.mask(name, self.dropout, self.size)
                )
                for name in (f"forward_{layer}", f"backward_{layer}")
            ]
            by_time = states.swapaxes(0, 1)
            forward, backward = lstms(weights, [by_time, by_time[::-1]], masks)
            states = jnp.concatenate([forward, backward[::-1]], axis=-1).swapaxes(0, 1)
            states = noise.drop_units(f"output_{layer}", self.dropout, states)
        return states


class LSTM(_Recurrent):
    """One left-to-right layer."""

    @nn.compact
    def weights(self, features: int) -> Weights:
        return self._weights("forward", features)

    def __call__(self, inputs: Sequences, mask: Mask, noise: Noise) -> Sequences:
        return run(self.weights(inputs.shape[-1]), inputs, mask, noise, self.dropout)


def run(weights: Weights, inputs: Sequences, mask: Mask, noise: Noise, dropout: float) -> Sequences:
    """What `LSTM` computes, for callers that also step through its weights themselves."""
    weights = weights._replace(keep=noise.mask("decoder", dropout, len(weights.recurrent)))
    [states] = lstms([weights], [inputs.swapaxes(0, 1)], [mask.T])
    return noise.drop_units("decoded", dropout, states.swapaxes(0, 1))
