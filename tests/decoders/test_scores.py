"""The score types, and the functions that need no decoder."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jaxparse.decoders import PrunedScores, Scores, constrain, tree_score
from jaxparse.decoders._parts import tree_parts
from tests.decoders import oracle
from tests.decoders.test_eisner import EVERY_TABLE, in_slots, random_tables, sentence

N = 4
TREES = oracle.all_trees(N, projective=False, single_root=False)
ARCS = np.arange(9.0).reshape(3, 3)


def test_parts_of_every_tree():
    found = np.stack(tree_parts(np.pad(TREES, ((0, 0), (0, 2)), constant_values=-1)), axis=-1)
    assert_array_equal(found[:, 1 : N + 1], [oracle.parts(t)["grand_siblings"] for t in TREES])
    assert found.min() == 0
    assert found.max() == N + 2


@pytest.mark.parametrize("pruned", [False, True])
def test_score_of_every_tree(pruned):
    tables = random_tables(EVERY_TABLE, 1, N)
    scores = Scores(**tables)
    if pruned:
        candidates = np.array([[[-1, -1, -1], [2, 0, 4], [-1, 3, 1], [0, 1, 2], [3, 1, -1]]])
        scores, tables = in_slots(tables, candidates)
    found = jax.vmap(tree_score, (None, 0))(scores, np.array(TREES)[:, None])[:, 0]
    expected = [oracle.score(sentence(tables, 0), tree) for tree in TREES]
    assert np.isfinite(expected).any()
    assert_allclose(found, expected, atol=1e-5)


def test_padding_is_not_scored():
    arcs = np.full((3, 3), np.nan)
    arcs[0, 1] = 2
    score, gradient = jax.value_and_grad(tree_score)(arcs, [-1, 0, -1], 1)
    assert score == 2
    assert_array_equal(gradient, arcs == 2)


@pytest.mark.parametrize("heads", [[-1, 0, -1], [-1, 0, 2], [-1, 0, 3]])
def test_a_missing_or_impossible_head_scores_minus_infinity(heads):
    score, gradient = jax.value_and_grad(tree_score)(ARCS, heads)
    assert score == -np.inf
    assert_array_equal(gradient, 0)


def test_constrain_forbids_exactly_the_trees_that_disagree():
    tables, known = random_tables(("siblings",), 1, N), np.array([[-1, -1, 0, -1, 2]])
    everything = np.broadcast_to(np.arange(N + 1)[::-1], (1, N + 1, N + 1))
    agrees = np.array([(tree[2], tree[4]) == (0, 2) for tree in TREES])
    score_all = jax.vmap(lambda scores, heads: tree_score(scores, heads[None])[0], (None, 0))
    for scores in (tables["arcs"], Scores(**tables), in_slots(tables, everything)[0]):
        constrained = constrain(scores, known)
        assert jax.tree.structure(constrained) == jax.tree.structure(scores)
        expected = np.where(agrees, score_all(scores, np.array(TREES)), -np.inf)
        assert_array_equal(score_all(constrained, np.array(TREES)), expected)


def test_scores_are_frozen_pytrees_with_keyword_tables():
    scores = Scores(ARCS, grandparents=np.ones((3, 3, 3)))
    assert_array_equal(jax.tree.map(lambda table: 2 * table, scores).grandparents, 2)
    with pytest.raises(dataclasses.FrozenInstanceError):
        scores.arcs = ARCS
    with pytest.raises(TypeError, match="positional"):
        Scores(ARCS, np.ones((3, 3, 3)))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: tree_score(ARCS, [0, 1]), ValueError, r"heads must have shape \(3,\).*got \(2,\)"),
        (lambda: tree_score(ARCS, jnp.zeros(3)), TypeError, "heads must hold integers"),
        (lambda: tree_score(ARCS, [-1, 0, 1], 2.0), TypeError, "lengths must hold integers"),
        (lambda: constrain(ARCS, [[-1] * 3]), ValueError, r"known_heads must have shape \(3,\)"),
        (lambda: constrain(PrunedScores(ARCS, ARCS), [-1] * 3), TypeError, "candidates must hold"),
    ],
)
def test_bad_arguments_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call()
