"""The LSTM recurrence, with as little work as possible inside its scans.

Both directions of a layer advance in one scan, as independent operations that a device can
overlap. The gradient is written out, because autodiff would add to the weights' gradient at every
time step, where one large product after the scan will do.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float

from jaxparse.nn._tokens import AnyArray

State = Float[Array, "batch size"]
Gates = Float[Array, "batch gates"]
Inputs = Float[AnyArray, "time batch features"]
Outputs = Float[Array, "time batch size"]
Mask = Bool[AnyArray, "time batch"]

# An input this low shuts every gate, so that padding leaves a zero state and has no gradient.
SHUT = -1e4


class Weights(NamedTuple):
    """One direction of one layer. The gates are in the order input, forget, cell, output.

    The matrices' type is that of the operands of all products. Everything else is float32.
    """

    input: Float[Array, "features 4*size"]
    recurrent: Float[Array, "size 4*size"]
    bias: Float[Array, " 4*size"]
    # Dropout on the hidden state that is fed back, the same at every step.
    keep: State | None = None


class Trace(NamedTuple):
    """What a step leaves for the backward pass."""

    hidden: Float[Array, "*time batch size"]
    gates: Float[Array, "*time batch 4*size"]
    previous_cell: Float[Array, "*time batch size"]


@jax.custom_vjp
def lstms(weights: list[Weights], inputs: list[Inputs], masks: list[Mask]) -> list[Outputs]:
    """Run several left-to-right LSTMs side by side, each on its own inputs."""
    return _forward(weights, inputs, masks)[0]


def _forward(
    weights: list[Weights], inputs: list[Inputs], masks: list[Mask]
) -> tuple[list[Outputs], tuple[list[Weights], list[Inputs], list[Trace]]]:
    projected = [times(x, w.input) for x, w in zip(inputs, weights, strict=True)]
    zeros = jnp.zeros((masks[0].shape[1], len(weights[0].recurrent)), projected[0].dtype)
    traces = _scan_each(step, weights, (zeros, zeros), list(zip(projected, masks, strict=True)))
    return [trace.hidden for trace in traces], (weights, inputs, traces)


def step(
    weights: Weights, state: tuple[State, State], given: tuple[Gates, Bool[Array, " #batch"]]
) -> tuple[tuple[State, State], Trace]:
    (hidden, previous_cell), (projected, is_real) = state, given
    total = projected + times(_kept(hidden, weights), weights.recurrent) + weights.bias[None]
    # With a = 1/2, a tanh(a x) + 1 - a is the sigmoid, so one tanh activates all four gates.
    a = np.repeat([[0.5, 0.5, 1.0, 0.5]], hidden.shape[-1], axis=1).astype(total.dtype)
    gates = a * jnp.tanh(a * jnp.where(is_real[:, None], total, SHUT)) + (1 - a)
    admit, keep, candidate, emit = jnp.split(gates, 4, axis=-1)
    cell = keep * previous_cell + admit * candidate
    hidden = emit * jnp.tanh(cell)
    return (hidden, cell), Trace(hidden, gates, previous_cell)


class LocalGradients(NamedTuple):
    """A step's local derivatives, which do not depend on the gradient that flows through it."""

    # Of the cell by the first three gates' inputs, and of the hidden state by the fourth's.
    by_gate_input: Float[Array, "*time batch 4 size"]
    hidden_by_cell: Float[Array, "*time batch size"]
    cell_by_previous_cell: Float[Array, "*time batch size"]


def _local_gradients(trace: Trace) -> LocalGradients:
    admit, keep, candidate, emit = jnp.split(trace.gates, 4, axis=-1)
    squashed = jnp.tanh(keep * trace.previous_cell + admit * candidate)
    by_gate_input = [
        candidate * admit * (1 - admit),
        trace.previous_cell * keep * (1 - keep),
        admit * (1 - candidate**2),
        squashed * emit * (1 - emit),
    ]
    return LocalGradients(jnp.stack(by_gate_input, axis=-2), emit * (1 - squashed**2), keep)


def _step_back(
    transposed: Weights, state: tuple[State, State], given: tuple[State, LocalGradients]
) -> tuple[tuple[State, State], Gates]:
    (d_hidden, d_cell), (d_output, local) = state, given
    d_hidden = d_hidden + d_output
    d_cell = d_cell + d_hidden * local.hidden_by_cell
    feeds_cell = np.array([True, True, True, False])[None, :, None]
    d_total = local.by_gate_input * jnp.where(feeds_cell, d_cell[:, None], d_hidden[:, None])
    d_total = d_total.reshape(len(d_total), -1)
    d_hidden = _kept(times(d_total, transposed.recurrent), transposed)
    return (d_hidden, d_cell * local.cell_by_previous_cell), d_total


def _backward(
    residuals: tuple[list[Weights], list[Inputs], list[Trace]], d_outputs: list[Outputs]
) -> tuple[list[Weights], list[Inputs], None]:
    weights, inputs, traces = residuals
    zeros = jnp.zeros_like(d_outputs[0][0])
    given = list(zip(d_outputs, map(_local_gradients, traces), strict=True))
    transposed = [w._replace(recurrent=w.recurrent.T) for w in weights]
    d_totals = _scan_each(_step_back, transposed, (zeros, zeros), given, reverse=True)
    d_weights = [
        Weights(
            _outer(x, d_total, w.input.dtype),
            _outer(_kept(_delayed(trace.hidden), w), d_total, w.recurrent.dtype),
            d_total.sum((0, 1)),
            keep=jax.tree.map(jnp.zeros_like, w.keep),
        )
        for w, x, trace, d_total in zip(weights, inputs, traces, d_totals, strict=True)
    ]
    d_inputs = [times(d_total, w.input.T) for d_total, w in zip(d_totals, weights, strict=True)]
    return d_weights, d_inputs, None


lstms.defvjp(_forward, _backward)


def _scan_each(
    step: Callable[[Any, Any, Any], tuple[Any, Any]],
    constants: list[Any],
    start: Any,
    sequences: list[Any],
    *,
    reverse: bool = False,
) -> list[Any]:
    """One scan that does the work of a scan of `step` per constant and sequence."""

    def step_each(states: list[Any], given: list[Any]) -> tuple[list[Any], list[Any]]:
        results = list(map(step, constants, states, given))
        return [state for state, _ in results], [output for _, output in results]

    return lax.scan(step_each, [start] * len(constants), sequences, reverse=reverse)[1]


def times(
    values: Float[AnyArray, "*rows a"], matrix: Float[AnyArray, "a b"]
) -> Float[Array, "*rows b"]:
    rows = values.reshape(-1, len(matrix)).astype(matrix.dtype)
    product = jnp.dot(rows, matrix, preferred_element_type=values.dtype)
    return product.reshape(*values.shape[:-1], matrix.shape[1])


def _outer(
    left: Float[AnyArray, "time batch a"], right: Float[Array, "time batch b"], dtype: DTypeLike
) -> Float[Array, "a b"]:
    """The sum of outer products over time and batch."""
    left, right = (side.reshape(-1, side.shape[-1]).astype(dtype) for side in (left, right))
    return left.T @ right


def _kept(
    hidden: Float[Array, "*time batch size"], weights: Weights
) -> Float[Array, "*time batch size"]:
    return hidden if weights.keep is None else hidden * jnp.broadcast_to(weights.keep, hidden.shape)


def _delayed(states: Outputs) -> Outputs:
    """At each step, the state before it."""
    return jnp.pad(states[:-1], ((1, 0), (0, 0), (0, 0)))
