"""Choosing candidate heads, against a list of all trees."""

import functools

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jaxparse.decoders import PrunedScores, Scores, eisner, prune
from tests.decoders import oracle
from tests.decoders.cases import needs_kernels

N, K = 5, 3
LENGTHS = np.array([5, 5, 4, 2, 1, 0])
NOTHING = np.full((len(LENGTHS), N + 1), -1)


@functools.cache
def pruner(k=K, single_root=True, backend="auto"):
    def function(arcs, lengths, keep):
        return prune(arcs, lengths, k=k, keep=keep, single_root=single_root, backend=backend)

    return jax.jit(function)


def random_arcs(seed):
    arcs = np.random.default_rng(seed).normal(size=(len(LENGTHS), N + 1, N + 1))
    for table, length in zip(arcs, LENGTHS, strict=True):
        table[length + 1 :] = table[:, length + 1 :] = table[:, 0] = np.nan
        np.fill_diagonal(table, np.nan)
    return arcs


def max_marginals(arcs, length, single_root):
    """The score of the best tree through each arc."""
    best = np.full(arcs.shape, -np.inf)
    trees = oracle.Enumeration({"arcs": arcs}, length, projective=True, single_root=single_root)
    for heads, score in trees.scores.items():
        for arc in oracle.parts(heads)["arcs"]:
            best[arc] = max(best[arc], score)
    return best


@pytest.mark.parametrize(("k", "single_root"), [(K, True), (N + 3, False)])
@pytest.mark.parametrize("seed", range(5))
def test_candidates_are_the_heads_with_the_best_trees(seed, k, single_root):
    arcs = random_arcs(seed)
    arcs[np.random.default_rng(seed).random(arcs.shape) < 0.15 * (seed % 3)] = -np.inf
    candidates = np.asarray(pruner(k, single_root)(arcs, LENGTHS, NOTHING))
    assert candidates.shape == (len(LENGTHS), N + 1, k)
    assert candidates.dtype == np.int32
    for table, length, slots in zip(arcs, LENGTHS, candidates, strict=True):
        for merits, row in zip(max_marginals(table, length, single_root).T, slots, strict=True):
            expected = np.sort(merits[merits > -np.inf])[::-1][:k]
            assert len(set(row[: len(expected)]) - {-1}) == len(expected)
            assert_allclose(merits[row[: len(expected)]], expected, atol=1e-5)
            assert_array_equal(row[len(expected) :], -1)


@needs_kernels
@pytest.mark.parametrize("single_root", [True, False])
def test_the_backends_choose_the_same_candidates(single_root):
    rng = np.random.default_rng(0)
    arcs = (
        np.round(rng.normal(size=(6, 19, 19))) * np.array([0, 1, 1, 0.1, 0.1, 0.37])[:, None, None]
    )
    arcs[rng.random(arcs.shape) < 0.1] = -np.inf
    lengths = np.array([18, 18, 9, 18, 17, 16])
    native, scan = (pruner(5, single_root, b)(arcs, lengths, None) for b in ("native", "scan"))
    assert_array_equal(native, scan)


def test_the_first_slots_are_a_tree_even_under_ties():
    candidates = np.asarray(pruner()(0 * random_arcs(0), LENGTHS, NOTHING))
    for slots, length in zip(candidates, LENGTHS, strict=True):
        heads = tuple(slots[: length + 1, 0])
        assert oracle.is_tree(heads, single_root=True)
        assert oracle.is_projective(heads)


def test_a_kept_tree_joins_the_best_one():
    arcs, keep = random_arcs(0), NOTHING.copy()
    keep[0] = [-1, 3, 4, 0, 3, 1]  # Crossing arcs may be kept too.
    arcs[0, keep[0, 1:], range(1, N + 1)] = -50
    plain, kept = (np.asarray(pruner()(arcs, LENGTHS, heads)) for heads in (NOTHING, keep))
    assert not (plain[0, 1:] == keep[0, 1:, None]).any()
    assert_array_equal(kept[0, :, 0], plain[0, :, 0])
    assert_array_equal(kept[0, :, 1], keep[0])
    assert_array_equal(kept[0, :, 2], plain[0, :, 1])
    assert_array_equal(kept[1:], plain[1:])


@pytest.mark.parametrize("scale", [0, 1])
def test_padding_changes_no_candidate(scale):
    arcs = scale * random_arcs(1)
    padded = np.pad(arcs, ((0, 0), (0, 7), (0, 7)), constant_values=np.nan)
    candidates = np.asarray(pruner()(padded, LENGTHS, None))
    assert_array_equal(candidates[:, : N + 1], pruner()(arcs, LENGTHS, NOTHING))
    assert_array_equal(candidates[:, N + 1 :], -1)


def test_pruning_keeps_the_first_order_result():
    arcs = random_arcs(2)
    candidates = np.asarray(pruner()(arcs, LENGTHS, NOTHING))
    pruned = PrunedScores(candidates, np.take_along_axis(arcs.swapaxes(1, 2), candidates, axis=2))
    decode = jax.jit(eisner.decode)
    assert_array_equal(decode(pruned, LENGTHS).heads, decode(arcs, LENGTHS).heads)


@pytest.mark.parametrize(
    ("arcs", "options", "message"),
    [
        (np.zeros((3, 3)), {"k": 0}, "k must be a positive"),
        (np.zeros((3, 3)), {"k": 1, "keep": [-1, 0, 1]}, "at least 2"),
        (np.zeros((3, 3)), {"k": 2, "keep": [0, 1]}, r"keep must have shape \(3,\).*got \(2,\)"),
        (Scores(np.zeros((3, 3)), siblings=np.zeros((3, 3, 3))), {"k": 2}, "dense arc scores only"),
    ],
)
def test_bad_arguments_are_named(arcs, options, message):
    with pytest.raises(ValueError, match=message):
        prune(arcs, **options)
