"""The non-projective decoder on sentences too long to enumerate."""

import decimal
import functools
import itertools

import jax
import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from jaxparse.decoders import Scores, mst
from jaxparse.decoders._scan.matrix_tree import FORBIDDEN
from jaxparse.decoders._scan.random_tree import _bypass
from tests.decoders import oracle
from tests.decoders.cases import hasty_jit

N = 31
LENGTHS = np.array([30, 30, 23, 12])
ROOT_PENALTY = 1e5  # costs the oracles nothing, since they work in float64

both_root_rules = pytest.mark.parametrize("single_root", [True, False])


def normal(rng):
    return rng.normal(size=(len(LENGTHS), N, N))


def peaked(rng):
    return 30 * normal(rng)


def tied(rng):
    return normal(rng).round()


def sparse(rng):
    chain = np.eye(N, k=1, dtype=bool)  # keeps one tree allowed
    return np.where(chain | (normal(rng) > 1), normal(rng), -np.inf)


def tempting_root(rng):
    return normal(rng) + 500 * (np.arange(N) == 0)[:, None]


def nested_cycles(rng):
    """Each word prefers its neighbours, the early ones most: n - 1 contractions, one in another."""
    head, word = np.indices((N, N))
    return 0.1 * normal(rng) - 3 * np.maximum(head, word) * np.abs(head - word)


def two_cliques(rng):
    """Walks linger among the odd or the even words, so where they come out matters."""
    head, word = np.indices((N, N))
    return normal(rng) + 3 * ((head - word) % 2 == 0)


every_kind = pytest.mark.parametrize(
    "kind", [normal, peaked, tied, sparse, tempting_root, nested_cycles]
)


@functools.cache
def compiled(function, **options):
    return hasty_jit(functools.partial(function, **options))


def make(kind):
    return kind(np.random.default_rng(0)).astype(np.float32)


def graph_of(arcs, length, single_root):
    graph = nx.DiGraph()
    for head, word in itertools.product(range(length + 1), range(1, length + 1)):
        if head != word and arcs[head, word] > -np.inf:
            penalty = ROOT_PENALTY if single_root and head == 0 else 0
            graph.add_edge(head, word, weight=float(arcs[head, word]) - penalty)
    return graph


def score_of(arborescence, arcs):
    return sum(float(arcs[edge]) for edge in arborescence.edges)


@every_kind
@both_root_rules
def test_decode_agrees_with_networkx(kind, single_root):
    batch = make(kind)
    parse = compiled(mst.decode, single_root=single_root)(batch, LENGTHS)
    for arcs, length, heads, score in zip(batch, LENGTHS, *jax.device_get(parse), strict=True):
        best = nx.maximum_spanning_arborescence(graph_of(arcs, length, single_root))
        tree = heads[: length + 1].tolist()
        assert oracle.is_tree(tree, single_root=single_root)
        assert oracle.score({"arcs": arcs}, tree) == pytest.approx(score_of(best, arcs), abs=1e-4)
        assert score == pytest.approx(score_of(best, arcs), rel=1e-5)


@pytest.mark.parametrize("kind", [normal, tied, nested_cycles])
def test_top_k_agrees_with_networkx(kind):
    length, k = 8, 12
    arcs = make(kind)[0]
    heads, scores = jax.device_get(compiled(mst.top_k, k=k)(arcs, length))
    ranked = nx.ArborescenceIterator(graph_of(arcs, length, single_root=True), minimum=False)
    assert_allclose(scores, [score_of(tree, arcs) for tree in itertools.islice(ranked, k)], 1e-5)
    assert len(np.unique(heads, axis=0)) == k
    assert all(oracle.is_tree(tree[: length + 1].tolist(), single_root=True) for tree in heads)


def test_top_k_neither_skips_nor_repeats_a_tree_under_ties():
    """Few distinct scores and many sentences, since only rare ties lead the search astray."""
    n, k = 5, 40
    arcs = np.random.default_rng(0).integers(0, 3, (200, n + 1, n + 1)).astype(np.float32) / 10
    trees = np.array(oracle.all_trees(n, projective=False, single_root=True))
    expected = -np.sort(-arcs[:, trees[:, 1:], range(1, n + 1)].sum(axis=-1))[:, :k]
    heads, scores = jax.device_get(compiled(mst.top_k, k=k)(arcs))
    assert_allclose(scores, expected, atol=1e-5)
    assert {len(np.unique(ranked, axis=0)) for ranked in heads} == {k}


def invert(matrix):
    """The determinant and the inverse of an array of decimals, by Gauss-Jordan elimination."""
    size = len(matrix)
    rows = np.hstack([matrix, np.eye(size, dtype=int).astype(object)])
    determinant = 1
    for k in range(size):
        best = k + np.argmax(abs(rows[k:, k]))
        rows[[k, best]] = rows[[best, k]]
        determinant *= rows[k, k] if best == k else -rows[k, k]
        pivot_row = rows[k] / rows[k, k]
        rows -= np.outer(rows[:, k], pivot_row)
        rows[k] = pivot_row
    return determinant, rows[:, size:]


def by_determinant(arcs, single_root):
    """The log partition function and the marginals, from the Laplacian.

    With peaked scores the determinant cancels more digits than float64 has, so this keeps 600.
    One root is the limit of weakening the root's arcs.
    """
    weights = np.array([[decimal.Decimal(float(x)).exp() for x in row] for row in arcs])
    weakening = decimal.Decimal("1e-400" if single_root else 1)
    with decimal.localcontext(prec=600):
        weights[0] *= weakening
        weights[:, 0] = 0
        np.fill_diagonal(weights, 0)
        determinant, minor_inverse = invert((np.diag(weights.sum(axis=0)) - weights)[1:, 1:])
        inverse = np.zeros_like(weights)
        inverse[1:, 1:] = minor_inverse
        marginals = weights * (inverse.diagonal()[None, :] - inverse.T)
        return float((determinant / weakening).ln()), marginals.astype(float)


@every_kind
@both_root_rules
def test_sums_agree_with_a_high_precision_determinant(kind, single_root):
    batch = make(kind)
    total = compiled(mst.log_partition, single_root=single_root)(batch, LENGTHS)
    marginals = np.asarray(compiled(mst.marginals, single_root=single_root)(batch, LENGTHS))
    for row in (0, 3):
        used = row, slice(LENGTHS[row] + 1), slice(LENGTHS[row] + 1)
        expected_total, expected_marginals = by_determinant(batch[used], single_root)
        assert_allclose(total[row], expected_total, atol=1e-4, rtol=3e-7)
        assert_allclose(marginals[used], expected_marginals, atol=1e-4)


@pytest.mark.parametrize("kind", [normal, peaked, sparse, nested_cycles, two_cliques])
def test_samples_are_trees_whose_arcs_follow_the_marginals(kind):
    samples, length = 20_000, 7
    arcs = make(kind)[0, : length + 1, : length + 1]
    heads = np.asarray(mst.sample(jax.random.key(0), np.stack([arcs] * samples)))
    assert all(oracle.is_tree(tree, single_root=True) for tree in np.unique(heads, axis=0).tolist())
    _, expected = by_determinant(arcs, single_root=True)
    counts = (heads[:, None, :] == np.arange(length + 1)[None, :, None]).sum(axis=0)
    binomial = stats.binom(samples, expected.clip(0, 1))
    assert np.minimum(binomial.cdf(counts), binomial.sf(counts - 1)).min() > 1e-7


def test_the_samplers_walks_agree_with_a_linear_solve():
    """A slightly wrong hitting probability would need millions of samples to show."""
    arcs, gone = make(normal)[0], np.arange(5, 25)
    nothing_bypassed = np.where(np.eye(N), 0, FORBIDDEN).astype(np.float32)
    landing = np.exp(compiled(_bypass)(nothing_bypassed, arcs.T, gone[0], gone[-1] + 1))
    step = special.softmax(arcs.astype(np.float64), axis=0)
    expected = np.eye(N)
    expected[:, gone] = step[:, gone] @ np.linalg.inv(np.eye(len(gone)) - step[np.ix_(gone, gone)])
    expected[gone] = 0
    assert_allclose(landing, expected, atol=1e-5)


def test_one_root_costs_no_precision():
    """A penalty large enough to outweigh these root arcs would round the other scores away."""
    small = 1e-6 * make(normal)
    small[:, 0] = -np.inf
    small[:, 0, 1] = 0
    tempting = small.copy()
    tempting[:, 0] = 1e6 - 1e3 * np.arange(N)
    expected = compiled(mst.decode, single_root=False)(small, LENGTHS).heads
    assert (
        compiled(mst.decode, single_root=True)(tempting, LENGTHS).heads.tolist()
        == expected.tolist()
    )


@pytest.mark.parametrize("mask", [-1e9, np.finfo(np.float32).min])
def test_a_very_low_score_acts_like_a_forbidden_arc(mask):
    arcs = make(sparse)
    masked = np.maximum(arcs, np.float32(mask))
    decode, marginals = (compiled(f, single_root=True) for f in (mst.decode, mst.marginals))
    assert decode(masked, LENGTHS).heads.tolist() == decode(arcs, LENGTHS).heads.tolist()
    assert_allclose(marginals(masked, LENGTHS), marginals(arcs, LENGTHS), atol=1e-5)


def test_a_thousand_words():
    arcs = np.random.default_rng(0).normal(size=(1001, 1001)).astype(np.float32)
    chain = np.random.default_rng(1).permutation(1000) + 1
    arcs[[0, *chain[:-1]], chain] = 10
    arcs[chain[1], chain[0]] = 11  # a cycle that has to be broken
    heads = np.asarray(compiled(mst.decode)(arcs).heads)
    assert heads[chain].tolist() == [0, *chain[:-1]]


@pytest.mark.parametrize("table", ["siblings", "grandparents"])
def test_higher_orders_are_refused(table):
    scores = Scores(np.zeros((3, 3)), **{table: np.zeros((3, 3, 3))})
    for call in (
        mst.decode,
        mst.log_partition,
        mst.marginals,
        mst.entropy,
        lambda scores: mst.top_k(scores, k=2),
        lambda scores: mst.sample(jax.random.key(0), scores),
    ):
        with pytest.raises(ValueError, match=f"arc scores only, got {table}.*eisner"):
            call(scores)
