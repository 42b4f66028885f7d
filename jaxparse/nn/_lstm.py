"""LSTM layers, with one dropout mask per sentence on their outputs and their recurrence."""

import flax.linen as nn
import jax.numpy as jnp

from jaxparse._registry import register_encoder
from jaxparse.nn._dropout import SentenceDropout
from jaxparse.nn._recurrence import Weights, lstms
from jaxparse.nn._tokens import Mask, States


@register_encoder("lstm")
class BiLSTM(nn.Module):
    """Stacked bidirectional layers, with `size` units in each direction.

    `dtype` is that of the operands of its matrix products. States are zero in padding.
    """

    size: int = 200
    layers: int = 2
    dropout: float = 0.0
    dtype: str = "float32"

    @nn.compact
    def __call__(self, x: States, mask: Mask, *, train: bool = False) -> States:
        dropout = SentenceDropout.of(self, self.dropout, len(x), train=train)
        states, masks = dropout.units("input", x), [mask.T, mask.T[::-1]]
        for layer in range(self.layers):
            weights = [
                _weights(self, name, states.shape[-1])._replace(keep=dropout.mask(name, self.size))
                for name in (f"forward_{layer}", f"backward_{layer}")
            ]
            by_time = states.swapaxes(0, 1)
            forward, backward = lstms(weights, [by_time, by_time[::-1]], masks)
            states = jnp.concatenate([forward, backward[::-1]], axis=-1).swapaxes(0, 1)
            states = dropout.units(f"output_{layer}", states)
        return states


class DecoderLSTM(nn.Module):
    """The weights of one left-to-right layer, to `unroll` or to step through in a search."""

    size: int
    dtype: str = "float32"

    @nn.compact
    def __call__(self, features: int) -> Weights:
        return _weights(self, "forward", features)


def unroll(weights: Weights, inputs: States, mask: Mask, dropout: SentenceDropout) -> States:
    weights = weights._replace(keep=dropout.mask("decoder", len(weights.recurrent)))
    [states] = lstms([weights], [inputs.swapaxes(0, 1)], [mask.T])
    return dropout.units("decoded", states.swapaxes(0, 1))


def _weights(module: BiLSTM | DecoderLSTM, name: str, features: int) -> Weights:
    glorot, gates = nn.initializers.glorot_uniform(), 4 * module.size
    return Weights(
        module.param(f"{name}_input", glorot, (features, gates)).astype(module.dtype),
        module.param(f"{name}_recurrent", glorot, (module.size, gates)).astype(module.dtype),
        module.param(f"{name}_bias", nn.initializers.zeros, (gates,)),
    )
