"""Divergences, arithmetic on scores and straight-through samples, against a list of all trees."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jaxparse.decoders import PrunedScores, Scores, eisner, mst, tree_score
from tests.decoders import cases, oracle
from tests.decoders.cases import Batch, Setting
from tests.decoders.test_eisner import EVERY_TABLE, in_slots, random_tables

SIBLINGS, GRANDPARENTS = ("siblings",), ("grandparents",)


def expected_cross_entropy(p, q):
    if not p.scores.keys() <= q.scores.keys():
        return math.inf
    return math.fsum(w * (q.log_partition - q.scores[t]) for t, w in p.probabilities.items())


@pytest.mark.parametrize(
    ("of_p", "of_q"),
    [
        (Setting("mst"), Setting("mst")),
        (Setting("eisner", single_root=False), Setting("eisner", single_root=False)),
        (Setting("eisner", SIBLINGS), Setting("eisner", GRANDPARENTS)),
        (Setting("eisner", GRANDPARENTS, True), Setting("eisner", EVERY_TABLE, True)),
    ],
    ids=str,
)
@pytest.mark.parametrize(
    ("kind_of_p", "kind_of_q"),
    [
        (cases.normal, cases.peaked),
        (cases.junk_where_unused, cases.junk_where_unused),
        (cases.one_tree_allowed, cases.some_forbidden),
        (cases.no_tree_allowed, cases.no_tree_allowed),
        (cases.peaked, cases.some_forbidden),
    ],
)
def test_divergences_agree_with_enumeration(of_p, of_q, kind_of_p, kind_of_q):
    p, q = Batch(of_p, [kind_of_p]), Batch(of_q, [kind_of_q], seed=1)
    cross_entropy = np.array(list(map(expected_cross_entropy, p.expected, q.expected)))
    entropy = np.array([sentence.entropy for sentence in p.expected])
    for name, expected in [
        ("cross_entropy", cross_entropy),
        ("kl_divergence", cross_entropy - entropy),
    ]:
        found = of_p.on("auto").function(name)(p.scores, q.scores, p.lengths)
        assert_allclose(found, expected, atol=1e-3, rtol=1e-5, equal_nan=False)


@pytest.mark.parametrize("decoder", [eisner, mst])
def test_a_tree_of_vanishing_probability_still_makes_the_divergence_infinite(decoder):
    p = np.zeros((3, 3), np.float32)
    p[0, 2] = -1000
    q = np.where(p < 0, -np.inf, p)
    assert decoder.marginals(p)[0, 2] == 0
    assert decoder.kl_divergence(p, q) == np.inf
    assert decoder.kl_divergence(q, p) == decoder.kl_divergence(q, q) == 0
    assert np.isnan(decoder.kl_divergence(p, np.where(p < 0, np.nan, p)))


def test_gradients_of_the_divergence_under_forbidden_arcs():
    setting = Setting("mst", backend="auto")
    p, q = Batch(setting, [cases.some_forbidden]), Batch(setting, [cases.junk_where_unused], seed=1)
    gradient = jax.grad(lambda *both: mst.kl_divergence(*both, p.lengths).sum(), (0, 1))
    by_p, by_q = jax.jit(gradient)(p.scores.arcs, q.scores.arcs)
    for row, (of_p, of_q) in enumerate(zip(p.expected, q.expected, strict=True)):
        expected = of_p.covariances(lambda t, a=of_p.scores, b=of_q.scores: a[t] - b[t])
        assert_allclose(by_p[row], expected["arcs"], atol=1e-4)
        difference = of_q.marginals()["arcs"] - of_p.marginals()["arcs"]
        assert_allclose(by_q[row], difference if of_p.scores else 0, atol=1e-5)


@pytest.mark.parametrize("pruned", [False, True])
def test_scores_add_and_scale_as_their_trees_scores_do(pruned):
    trees = np.array(oracle.all_trees(4, projective=False, single_root=False))[:, None]
    first, second = random_tables(SIBLINGS, 1, 4), random_tables(EVERY_TABLE[1:], 1, 4, seed=1)
    first["arcs"][0, 1, 2] = -np.inf
    a, b = Scores(**first), Scores(**second)
    if pruned:
        everyone = np.tile(np.arange(5), (1, 5, 1))
        everyone[:, 0] = -1
        a = in_slots(first, everyone[:, :, :4])[0]
        b = in_slots(second, np.random.default_rng(0).permuted(everyone, axis=2))[0]

    def score(scores):
        return np.asarray(jax.vmap(tree_score, (None, 0))(scores, trees))

    assert np.isfinite(score(a)).any()
    for mean in ((a + b) / 2, sum([b, a]) * 0.5, np.float32(0.5) * a + jnp.array(0.5) * b):
        assert_allclose(score(mean), (score(a) + score(b)) / 2, atol=1e-5)
    assert_array_equal(score(0 * a), np.where(np.isfinite(score(a)), 0, -np.inf))


def test_a_temperature_has_a_finite_gradient_beside_forbidden_arcs():
    scores = Scores(np.array([[0, 1, -np.inf], [0, 0, 2], [np.nan, 3, 0]]))
    assert jax.grad(lambda scale: eisner.log_partition(scale * scores))(1.0) == 3


def test_scores_that_do_not_fit_together_are_refused():
    dense, pruned = Scores(np.zeros((3, 3))), PrunedScores(np.zeros((3, 2), int), np.zeros((3, 2)))
    with pytest.raises(TypeError, match="both dense or both pruned"):
        dense + pruned
    with pytest.raises(TypeError, match="one number only"):
        dense * np.ones(3)
    with pytest.raises(ValueError, match=r"got \(3, 3\) and \(4, 4\)"):
        eisner.kl_divergence(dense, np.zeros((4, 4)))


@pytest.mark.parametrize("setting", [Setting("mst"), Setting("eisner", SIBLINGS)], ids=str)
def test_a_straight_through_sample_is_the_sample_with_the_gradient_of_the_marginals(setting):
    batch, key = Batch(setting.on("auto"), [cases.no_tree_allowed]), jax.random.key(0)
    weights = [sentence.tables for sentence in Batch(setting, [], seed=1).sentences]

    @jax.jit
    def run(scores):
        draw = batch.setting.function("straight_through_sample")
        parts, pull_back = jax.vjp(lambda scores: draw(key, scores, batch.lengths), scores)
        heads = batch.setting.function("sample")(key, scores, batch.lengths)
        return heads, parts, pull_back(batch.wrap(batch.stack(weights)))[0]

    heads, parts, gradient = jax.device_get(run(batch.scores))
    for row, trees in enumerate(batch.expected):
        drawn = tuple(heads[row, : batch.lengths[row] + 1].tolist())
        covariances = trees.covariances(lambda tree, row=row: oracle.score(weights[row], tree))
        for name in setting.names:
            expected = np.zeros(weights[row][name].shape)
            for index in oracle.parts(drawn)[name] if trees.scores else ():
                expected[index] = 1
            assert_array_equal(vars(parts)[name][row], expected)
            assert_allclose(vars(gradient)[name][row], covariances[name], atol=1e-3)
