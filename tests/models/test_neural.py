import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxparse import Recipe
from jaxparse._models.interface import ROLES, UNKNOWN, Sizes
from jaxparse._models.neural import NeuralModel
from jaxparse._models.noise import Noise
from tests.support import random_tokens

SIZES = {"layers": 1, "word_size": 4, "tag_size": 3, "lstm_size": 5, "mlp_size": 6, "label_size": 2}
MODEL, BIAFFINE = (
    NeuralModel(Recipe.named(name).override({"encoder": SIZES}), Sizes(words=12, tags=7, labels=3))
    for name in ("lstm1-to", "biaffine-to")
)
TOKENS = random_tokens([4, 2], size=5)


def random_params(scale, model=MODEL):
    rng = np.random.default_rng(0)
    shapes = jax.eval_shape(lambda: model.init(jax.random.key(0), TOKENS, Noise()))
    return jax.tree.map(lambda x: rng.normal(0, scale, x.shape).astype(np.float32), shapes)


def run(model, variables):
    analysis, captured = model.apply(variables, TOKENS, Noise(), capture_intermediates=True)
    return analysis.scorer, np.asarray(captured["intermediates"]["encoder"]["__call__"][0])


def random_positions(table):
    rng = np.random.default_rng(1)
    return {role: rng.integers(0, 3, (2, 9)) for role in ROLES[table]}


@pytest.mark.parametrize("table", ROLES)
def test_scores_equal_the_papers_mlp_over_concatenated_roles(table):
    variables, positions = random_params(0.6), random_positions(table)
    (scorer, states), params = run(MODEL, variables), variables["params"]

    in_role = [
        np.tanh(np.asarray(states) @ params[role]["kernel"] + params[role]["bias"])[[[0], [1]], at]
        for role, at in positions.items()
    ]
    kernel = np.concatenate([params[f"{table}_{role}"]["kernel"] for role in positions])
    hidden = np.tanh(np.concatenate(in_role, -1) @ kernel + params[f"{table}_dependent"]["bias"])
    expected = hidden @ params[f"{table}_output"][:, 0]
    np.testing.assert_allclose(scorer.score(table, positions), expected, atol=1e-5)


def test_products_equal_the_biaffine_and_triaffine_forms():
    variables = random_params(0.6, BIAFFINE)
    (scorer, states), params = run(BIAFFINE, variables), variables["params"]

    def hidden(role):
        values = jax.nn.elu(states @ params[role]["kernel"] + params[role]["bias"][None, None])
        return np.concatenate([np.ones((2, 5, 1)), values], axis=-1)

    def matrix(name):
        return np.concatenate([params[name]["bias"][None], params[name]["kernel"]])

    head, dependent, sibling = map(hidden, ("head", "dependent", "sibling"))
    arcs = np.einsum("bhi,ji,bdj->bhd", head[..., 1:], matrix("arcs_dependent"), dependent)
    tensor = np.einsum("ir,jr,kr->ijk", *(matrix(f"siblings_{r}") for r in ROLES["siblings"]))
    siblings = np.einsum("bhi,bsj,bdk,ijk->bhsd", head, sibling, dependent, tensor)
    for table, dense in [("arcs", arcs), ("siblings", siblings)]:
        positions = random_positions(table)
        expected = dense[[[0], [1]], *positions.values()] / 6**0.5
        np.testing.assert_allclose(scorer.score(table, positions), expected, atol=1e-4)

    heads = np.array([[0, 2, 0, 2, 3], [0, 0, 1, 0, 0]])
    sides = hidden("label_head")[[[0], [1]], heads], hidden("label_dependent")
    labels = np.einsum("bdi,bdj,ilj->bdl", *sides, params["label_kernel"])
    np.testing.assert_allclose(scorer.label(heads), labels, atol=1e-4)


def test_dropout_masks_keep_the_mean_and_are_independent():
    first, later = (Noise.at_step(jnp.uint32(3), jnp.int32(step), 300) for step in (1, 2))
    mask = np.asarray(first.mask("a", 0.25, 300))
    assert mask.mean() == pytest.approx(1, abs=0.01)
    assert (mask == 0).mean() == pytest.approx(0.25, abs=0.01)
    others = first.mask("b", 0.25, 300), later.mask("a", 0.25, 300)
    for other in [*others, np.roll(mask, 1, axis=0), np.roll(mask, 1, axis=1), mask.T]:
        assert abs(np.corrcoef(mask.ravel(), np.ravel(other))[0, 1]) < 0.015


def test_huge_weights_overflow_neither_scores_nor_gradients():
    def total(variables):
        scorer = MODEL.apply(variables, TOKENS, Noise()).scorer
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
        noise = Noise.at_step(jnp.uint32(0), jnp.int32(1), 2000) if training else Noise()
        _, captured = MODEL.apply(variables, tokens, noise, capture_intermediates=True)
        [embedded] = captured["intermediates"]["words"]["__call__"]
        return jnp.all(embedded == unknown[None, None], axis=-1)

    in_training, in_prediction = jax.jit(lambda: (dropped(True), dropped(False)))()
    assert in_training[:, 1:5].mean() == pytest.approx(rate, abs=0.015)
    assert not in_training[:, [0, 5]].any()
    assert not in_prediction.any()
