import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxparse.nn import BiaffineScorer, MLPScorer, _parts
from jaxparse.nn._parts import ROLES
from jaxparse.nn._scorers import OFFSETS, PartProduct

PARTS = ("siblings", "grandparents", "grand_siblings")
MODEL, BIAFFINE = MLPScorer(3, 6, PARTS), BiaffineScorer(3, 6, PARTS, label_size=2)
STATES = np.random.default_rng(0).uniform(-1, 1, (2, 5, 10)).astype(np.float32)


def random_params(scale, model=MODEL):
    rng = np.random.default_rng(0)
    shapes = jax.eval_shape(lambda: model.init(jax.random.key(0), STATES))
    return jax.tree.map(lambda x: rng.normal(0, scale, x.shape).astype(np.float32), shapes)


def run(model, variables):
    return model.apply(variables, STATES), STATES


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


def test_huge_weights_overflow_neither_scores_nor_gradients():
    def total(variables):
        scorer = MODEL.apply(variables, STATES)
        return scorer.score("grand_siblings", random_positions("grand_siblings")).sum()

    found = jax.jit(jax.value_and_grad(total))(random_params(100.0))
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(found))


def test_all_scores_are_those_of_each_part():
    scorer, _ = run(BIAFFINE, random_params(0.6, BIAFFINE))
    scores = scorer.scores()
    for table in ROLES:
        positions = random_positions(table)
        expected = np.asarray(getattr(scores, table))[[[0], [1]], *positions.values()]
        np.testing.assert_allclose(scorer.score(table, positions), expected, atol=1e-4)


@pytest.mark.parametrize(("model", "loops"), [(BIAFFINE, False), (MODEL, True)])
def test_biaffine_arcs_are_one_matrix_product_where_an_mlp_needs_a_loop(model, loops):
    states = jax.ShapeDtypeStruct((32, 257, 10), jnp.float32)
    wide = model.clone(size=256, parts=())

    def arcs(states):
        scorer = wide.init_with_output(jax.random.key(0), states)[0]
        return _parts.dense_table(scorer, "arcs", *states.shape[:2])

    primitives = [equation.primitive.name for equation in jax.make_jaxpr(arcs)(states).eqns]
    assert ("scan" in primitives) == loops


def test_an_arc_adds_its_dependents_score_for_that_class_of_distance():
    size, rng = 25, np.random.default_rng(0)
    by_distance = rng.normal(size=(2, size, len(OFFSETS) - 1)).astype(np.float32)
    weights = rng.normal(size=(2, size, size)).astype(np.float32)
    offsets = np.subtract.outer(range(size), range(size))
    is_in = np.array([np.isin(offsets, range(*ends)) for ends in itertools.pairwise(OFFSETS)])

    def arcs(by_distance):
        factors = dict.fromkeys(ROLES["arcs"], jnp.zeros((2, size, 1)))
        heads, dependents = np.indices((2, size, size), np.int32)[1:]
        return PartProduct(factors, by_distance)({"head": heads, "dependent": dependents})

    found, back = jax.vjp(jax.jit(arcs), by_distance)
    np.testing.assert_allclose(found, np.einsum("bdk,khd->bhd", by_distance, is_in), atol=1e-6)
    np.testing.assert_allclose(*back(weights), np.einsum("bhd,khd->bdk", weights, is_in), atol=1e-5)
