import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxparse._models.lstm import BiLSTM

LENGTHS, TIME, FEATURES, SIZE = [4, 1, 3], 4, 5, 6
MODEL = BiLSTM(SIZE, layers=2)
MASK = np.arange(TIME)[None] < np.array(LENGTHS)[:, None]


def textbook(params, inputs):
    """One unpadded sentence, one step at a time."""
    for layer in range(MODEL.layers):
        halves = []
        for direction, step in (("forward", 1), ("backward", -1)):
            w, u, b = (params[f"{direction}_{layer}_{n}"] for n in ("input", "recurrent", "bias"))
            hidden = cell = jnp.zeros(SIZE)
            states = []
            for x in inputs[::step]:
                i, f, g, o = jnp.split(x @ w + hidden @ u + b, 4)
                cell = jax.nn.sigmoid(f) * cell + jax.nn.sigmoid(i) * jnp.tanh(g)
                hidden = jax.nn.sigmoid(o) * jnp.tanh(cell)
                states.append(hidden)
            halves.append(jnp.stack(states[::step]))
        inputs = jnp.concatenate(halves, axis=-1)
    return inputs


def expected(params, inputs):
    rows = [textbook(params, row[:n]) for row, n in zip(inputs, LENGTHS, strict=True)]
    return jnp.stack([jnp.pad(row, ((0, TIME - len(row)), (0, 0))) for row in rows])


def actual(params, inputs):
    return MODEL.apply({"params": params}, inputs, MASK)


@pytest.fixture(scope="module")
def arguments():
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(len(LENGTHS), TIME, FEATURES)).astype(np.float32)
    shapes = jax.eval_shape(MODEL.init, jax.random.key(0), inputs, MASK)["params"]
    return jax.tree.map(lambda x: rng.normal(0, 0.5, x.shape).astype(np.float32), shapes), inputs


def test_states_equal_a_textbook_lstm_and_are_zero_in_padding(arguments):
    states = actual(*arguments)
    np.testing.assert_allclose(states, expected(*arguments), atol=1e-5)
    assert not np.asarray(states)[~MASK].any()


def test_written_out_gradient_equals_autodiff_of_the_textbook_lstm(arguments):
    cotangent = np.random.default_rng(1).normal(size=(*MASK.shape, 2 * SIZE)).astype(np.float32)
    found, wanted = (jax.vjp(f, *arguments)[1](cotangent) for f in (actual, expected))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=2e-5), found, wanted)
