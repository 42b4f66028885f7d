import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxparse._models.interface import ROLES, UNKNOWN
from jaxparse._models.neural import NeuralModel
from jaxparse._recipes import LstmConfig
from tests.support import random_tokens

CONFIG = LstmConfig(layers=1, word_size=4, tag_size=3, lstm_size=5, mlp_size=6)
MODEL = NeuralModel(CONFIG, tuple(ROLES), words=12, tags=7, labels=3)
TOKENS = random_tokens([4, 2], size=5)


def random_params(scale):
    rng = np.random.default_rng(0)
    shapes = jax.eval_shape(lambda: MODEL.init(jax.random.key(0), TOKENS, training=False))
    return jax.tree.map(lambda x: rng.normal(0, scale, x.shape).astype(np.float32), shapes)


def random_positions(table):
    rng = np.random.default_rng(1)
    return {role: rng.integers(0, 3, (2, 9)) for role in ROLES[table]}


@pytest.mark.parametrize("table", ROLES)
def test_scores_equal_the_papers_mlp_over_concatenated_roles(table):
    variables, positions = random_params(0.6), random_positions(table)
    scorer, captured = MODEL.apply(variables, TOKENS, training=False, capture_intermediates=True)
    [states], params = captured["intermediates"]["encoder"]["__call__"], variables["params"]

    in_role = [
        np.tanh(np.asarray(states) @ params[role]["kernel"] + params[role]["bias"])[[[0], [1]], at]
        for role, at in positions.items()
    ]
    kernel = np.concatenate([params[f"{table}_{role}"]["kernel"] for role in positions])
    hidden = np.tanh(np.concatenate(in_role, -1) @ kernel + params[f"{table}_dependent"]["bias"])
    expected = hidden @ params[f"{table}_output"][:, 0]
    np.testing.assert_allclose(scorer.score(table, positions), expected, atol=1e-5)


def test_huge_weights_overflow_neither_scores_nor_gradients():
    def total(variables):
        scorer = MODEL.apply(variables, TOKENS, training=False)
        return scorer.score("grand_siblings", random_positions("grand_siblings")).sum()

    found = jax.jit(jax.value_and_grad(total))(random_params(100.0))
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(found))


@pytest.mark.parametrize(("count", "rate"), [(1, 0.25 / 1.25), (4, 0.25 / 4.25)])
def test_words_are_dropped_by_their_frequency_and_only_in_training(count, rate):
    tokens = random_tokens([4] * 2000, size=6)
    tokens = tokens._replace(counts=tokens.counts * count)
    variables = random_params(1.0)
    unknown = variables["params"]["words"]["embedding"][UNKNOWN]

    def dropped(training):
        _, captured = MODEL.apply(
            variables,
            tokens,
            training=training,
            rngs={"dropout": jax.random.key(0)},
            capture_intermediates=True,
        )
        [embedded] = captured["intermediates"]["words"]["__call__"]
        return jnp.all(embedded == unknown[None, None], axis=-1)

    in_training, in_prediction = jax.jit(lambda: (dropped(True), dropped(False)))()
    assert in_training[:, 1:5].mean() == pytest.approx(rate, abs=0.015)
    assert not in_training[:, [0, 5]].any()
    assert not in_prediction.any()
