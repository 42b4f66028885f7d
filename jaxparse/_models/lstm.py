"""A bidirectional LSTM that leaves as little work as possible inside its scans."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float

Gates = Float[Array, "batch 4*size"]
State = Float[Array, "batch size"]
GateSequence = Float[Array, "time batch 4*size"]
StateSequence = Float[Array, "time batch size"]
Kernel = Float[Array, "size 4*size"]
Residuals = tuple[StateSequence, GateSequence, StateSequence, Kernel]

# An input this low shuts every gate, so padding leaves a zero state and the scan needs no mask.
SHUT = -1e4


class BiLSTM(nn.Module):
    """Stacked bidirectional LSTM layers, with `size` units in each direction."""

    size: int
    layers: int

    @nn.compact
    def __call__(
        self, inputs: Float[Array, "batch time features"], mask: Bool[Array, "batch time"]
    ) -> Float[Array, "batch time 2*size"]:
        states, mask = inputs.swapaxes(0, 1), mask.T
        for layer in range(self.layers):
            forward = LSTM(self.size, name=f"forward_{layer}")(states, mask)
            backward = LSTM(self.size, name=f"backward_{layer}")(states[::-1], mask[::-1])[::-1]
            states = jnp.concatenate([forward, backward], axis=-1)
        return states.swapaxes(0, 1)


class LSTM(nn.Module):
    """One direction of one layer. Its gates are in the order input, forget, cell, output."""

    size: int

    @nn.compact
    def __call__(
        self, inputs: Float[Array, "time batch features"], mask: Bool[Array, "time batch"]
    ) -> StateSequence:
        glorot = nn.initializers.glorot_uniform()
        projected = nn.Dense(4 * self.size, kernel_init=glorot, name="input")(inputs)
        kernel = self.param("recurrent", glorot, (self.size, 4 * self.size))
        return _recur(jnp.where(mask[..., None], projected, SHUT), kernel)


def _gate_scale(gates: Gates) -> Float[np.ndarray, "1 4*size"]:
    """With a = 1/2, a tanh(a x) + 1 - a is the sigmoid, so one tanh activates all four gates."""
    return np.repeat([0.5, 0.5, 1.0, 0.5], gates.shape[-1] // 4).astype(gates.dtype)[None]


def _update(gates: Gates, cell: State) -> tuple[State, State]:
    admit, keep, candidate, emit = jnp.split(gates, 4, axis=-1)
    cell = keep * cell + admit * candidate
    return emit * jnp.tanh(cell), cell


@jax.custom_vjp
def _recur(inputs: GateSequence, kernel: Kernel) -> StateSequence:
    return _recur_forward(inputs, kernel)[0]


def _recur_forward(inputs: GateSequence, kernel: Kernel) -> tuple[StateSequence, Residuals]:
    scale = _gate_scale(inputs)

    def step(
        carry: tuple[State, State], projected: Gates
    ) -> tuple[tuple[State, State], tuple[State, Gates, State]]:
        hidden, previous_cell = carry
        gates = scale * jnp.tanh(scale * (projected + hidden @ kernel)) + (1 - scale)
        hidden, cell = _update(gates, previous_cell)
        return (hidden, cell), (hidden, gates, previous_cell)

    zeros = jnp.zeros((inputs.shape[1], kernel.shape[0]), inputs.dtype)
    _, (hidden, gates, previous_cells) = lax.scan(step, (zeros, zeros), inputs)
    return hidden, (hidden, gates, previous_cells, kernel)


def _recur_backward(residuals: Residuals, d_outputs: StateSequence) -> tuple[GateSequence, Kernel]:
    """Autodiff would add to the kernel's gradient at every step; here it is one product."""
    hidden, gates, previous_cells, kernel = residuals
    scale, transposed = _gate_scale(gates), kernel.T

    def step(
        carry: tuple[State, State], saved: tuple[State, Gates, State]
    ) -> tuple[tuple[State, State], Gates]:
        (d_hidden, d_cell), (d_output, gates, previous_cell) = carry, saved
        _, pull_back = jax.vjp(_update, gates, previous_cell)
        d_gates, d_cell = pull_back((d_hidden + d_output, d_cell))
        d_input = d_gates * (scale**2 - (gates - (1 - scale)) ** 2)
        return (d_input @ transposed, d_cell), d_input

    zeros = jnp.zeros_like(hidden[0])
    _, d_inputs = lax.scan(step, (zeros, zeros), (d_outputs, gates, previous_cells), reverse=True)
    return d_inputs, jnp.einsum("tbh,tbg->hg", hidden[:-1], d_inputs[1:])


_recur.defvjp(_recur_forward, _recur_backward)
