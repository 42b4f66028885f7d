"""Projective inference on sentences too long to enumerate, against a plain recursive parser.

Only at these lengths is the chart filled in several stages and its sums taken in several blocks.
"""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jaxparse.decoders import PrunedScores, Scores, eisner, prune
from tests.decoders import oracle
from tests.decoders.cases import BACKENDS

RANKS = {"arcs": 2, "siblings": 3, "grandparents": 3, "grand_siblings": 4}
K_BEST = 6


def recursive_parser(tables, n, single_root, plus, times, lift):
    """The semiring sum over the projective trees of one sentence, top down and in float64."""
    uses_grandparents = bool({"grandparents", "grand_siblings"} & set(tables))

    def part(g, h, s, m):
        at = {"arcs": (h, m), "siblings": (h, s, m), "grandparents": (g, h, m)}
        return lift(sum(float(t[at.get(name, (g, h, s, m))]) for name, t in tables.items()))

    def under(h):
        return h if uses_grandparents else 0

    def between(a, b):
        return range(a + 1, b) if a < b else range(a - 1, b, -1)

    @functools.cache
    def complete(g, h, e):
        if h == e:
            return lift(0.0)
        children = [*between(h, e), e]
        return plus([times(incomplete(g, h, m), complete(under(h), m, e)) for m in children])

    @functools.cache
    def gap(h, a, b):
        return plus([times(complete(h, a, r), complete(h, b, r + 1)) for r in range(a, b)])

    @functools.cache
    def incomplete(g, h, m):
        options = [times(part(g, h, h, m), complete(under(h), m, h + (1 if m > h else -1)))]
        if h or not single_root:
            options += [
                times(times(part(g, h, s, m), incomplete(g, h, s)), gap(under(h), *sorted((s, m))))
                for s in between(h, m)
            ]
        return plus(options)

    return complete(0, 0, n)


def log_partition_of(tables, n, single_root):
    return recursive_parser(tables, n, single_root, np.logaddexp.reduce, float.__add__, float)


def best_scores_of(tables, n, single_root):
    def best(lists):
        return sorted(itertools.chain(*lists), reverse=True)[:K_BEST]

    def times(first, second):
        return best([a + b for b in second[: K_BEST // (i + 1)]] for i, a in enumerate(first))

    return recursive_parser(tables, n, single_root, best, times, lambda score: [score])


def slope_of(tables, direction, n, single_root, step=1e-6):
    """The derivative of the log partition along `direction`."""
    moved = {name: table + step * direction[name] for name, table in tables.items()}
    rise = log_partition_of(moved, n, single_root) - log_partition_of(tables, n, single_root)
    return rise / step


def random_tables(names, batch, n, seed=0):
    rng = np.random.default_rng(seed)
    return {name: rng.normal(size=(batch, *[n + 1] * RANKS[name])) for name in ("arcs", *names)}


def sentence(tables, index):
    return {name: table[index] for name, table in tables.items()}


def in_slots(tables, candidates):
    """The same scores as `PrunedScores`, and as dense tables that forbid all other arcs."""
    b, d, _ = np.indices(candidates.shape, sparse=True)
    h = np.maximum(candidates, 0)
    g = np.maximum(candidates[b, h], 0)
    b_j, h_j, d_j = b[..., None], h[..., None], d[..., None]
    gather = {
        "arcs": lambda table: table[b, h, d],
        "siblings": lambda table: table[b, h, :, d],
        "grandparents": lambda table: table[b_j, g, h_j, d_j],
        "grand_siblings": lambda table: table[b_j, g, h_j, :, d_j],
    }
    pruned = PrunedScores(candidates, **{name: gather[name](t) for name, t in tables.items()})
    listed = (candidates[:, None] == np.arange(candidates.shape[1])[None, :, None, None]).any(-1)
    return pruned, tables | {"arcs": np.where(listed, tables["arcs"], -np.inf)}


def nearby_candidates(batch, n):
    """The root, both neighbours and two more positions for each word, in any order."""
    rng = np.random.default_rng(1)
    candidates = np.full((batch, n + 1, 5), -1)
    for b, d in itertools.product(range(batch), range(1, n + 1)):
        heads = sorted({0, d - 1, d + 1, *rng.integers(n + 1, size=2)} - {d, n + 1})
        candidates[b, d, rng.permutation(5)[: len(heads)]] = heads
    return candidates


EVERY_TABLE = ("siblings", "grandparents", "grand_siblings")
slow = functools.partial(pytest.param, marks=pytest.mark.slow)
LONG_CASES = pytest.mark.parametrize(
    ("names", "n", "pruned", "single_root"),
    [
        ((), 35, False, True),
        (("grandparents",), 18, False, False),
        slow((), 70, False, False),
        slow((), 35, True, True),
        slow(("siblings",), 35, False, True),
        slow(("siblings",), 19, True, False),
        slow(("grandparents",), 19, False, True),
        slow(("grandparents",), 19, True, True),
        slow(EVERY_TABLE, 18, False, True),
        slow(EVERY_TABLE, 17, False, False),
        slow(EVERY_TABLE, 18, True, True),
    ],
)


def long_case(names, n, pruned):
    tables = random_tables(names, 3, n)
    lengths = np.array([n, 2 * n // 3, 3])
    scores, tables = (
        in_slots(tables, nearby_candidates(3, n)) if pruned else (Scores(**tables), tables)
    )
    return scores, tables, lengths


both_backends = pytest.mark.parametrize("backend", [BACKENDS[0], slow("scan")])


@functools.cache
def best_scores_of_case(names, n, pruned, single_root, index):
    _, tables, lengths = long_case(names, n, pruned)
    return best_scores_of(sentence(tables, index), lengths[index], single_root)


@both_backends
@LONG_CASES
def test_best_trees_of_long_sentences(names, n, pruned, single_root, backend):
    scores, tables, lengths = long_case(names, n, pruned)
    top_k = functools.partial(eisner.top_k, k=K_BEST, single_root=single_root, backend=backend)
    parses = jax.device_get(jax.jit(top_k)(scores, lengths))
    for index, length in enumerate(lengths):
        own = sentence(tables, index)
        ranked = best_scores_of_case(names, n, pruned, single_root, index)
        expected = [score for score in ranked if score > -np.inf]
        trees = [tuple(heads[: length + 1]) for heads in parses.heads[index, : len(expected)]]
        assert len(set(trees)) == len(expected)
        assert all(oracle.is_tree(tree, single_root=single_root) for tree in trees)
        assert all(map(oracle.is_projective, trees))
        assert_allclose([oracle.score(own, tree) for tree in trees], expected, atol=1e-4)
        assert_allclose(parses.score[index, : len(expected)], expected, atol=1e-4)


@both_backends
@LONG_CASES
def test_distribution_over_long_sentences(names, n, pruned, single_root, backend):
    scores, tables, lengths = long_case(names, n, pruned)
    direction = random_tables(names, 3, n, seed=2)
    along = in_slots(direction, scores.candidates)[0] if pruned else Scores(**direction)

    @jax.jit
    def statistics(scores):
        functions = eisner.log_partition, eisner.marginals, eisner.entropy
        return [
            function(scores, lengths, single_root=single_root, backend=backend)
            for function in functions
        ]

    log_partition, marginals, entropy = jax.device_get(statistics(scores))
    for index, length in enumerate(lengths):
        own = sentence(tables, index)
        expected = log_partition_of(own, length, single_root)
        assert_allclose(log_partition[index], expected, atol=1e-4)
        slope = sum((vars(marginals)[name] * vars(along)[name])[index].sum() for name in own)
        expected_slope = slope_of(own, sentence(direction, index), length, single_root)
        assert_allclose(slope, expected_slope, atol=1e-3)
        mean_score = slope_of(own, jax.tree.map(np.nan_to_num, own), length, single_root)
        assert_allclose(entropy[index], expected - mean_score, atol=1e-3)


@pytest.mark.parametrize("names", [(), slow(EVERY_TABLE)])
@both_backends
def test_samples_of_a_long_sentence_follow_the_marginals(names, backend):
    scores, draws = Scores(**sentence(random_tables(names, 1, 18), 0)), 3000
    keys = jax.random.split(jax.random.key(0), draws)
    sample = functools.partial(eisner.sample, backend=backend)
    heads = np.asarray(jax.jit(jax.vmap(sample, (0, None)))(keys, scores))
    frequencies = (heads[:, None, :] == np.arange(19)[None, :, None]).mean(axis=0)
    expected = np.asarray(jax.jit(eisner.marginals)(scores).arcs)
    deviation = np.sqrt(expected * (1 - expected) / draws)
    assert (np.abs(frequencies - expected) <= 4.5 * deviation + 1 / draws).all()


@both_backends
def test_every_impossible_entry_may_be_nan(backend):
    tables, lengths = random_tables(EVERY_TABLE, 2, 10), np.array([10, 6])
    marginals = jax.jit(functools.partial(eisner.marginals, backend=backend))
    expected = marginals(Scores(**tables), lengths)
    spoilt = jax.tree.map(lambda s, p: np.where(p == 0, np.nan, s), Scores(**tables), expected)
    jax.tree.map(assert_array_equal, marginals(spoilt, lengths), expected)


@both_backends
def test_peaked_scores_of_a_long_sentence_keep_their_precision(backend):
    arcs = (30 * random_tables((), 1, 35)["arcs"][0]).astype(np.float32)
    marginals = np.asarray(jax.jit(functools.partial(eisner.marginals, backend=backend))(arcs))
    assert_allclose(marginals.sum(axis=0)[1:], 1, atol=1e-5)
    doubtful = np.unravel_index(np.abs(marginals - 0.5).argmin(), marginals.shape)
    direction = np.zeros(arcs.shape)
    direction[doubtful] = 1
    expected = slope_of({"arcs": arcs.astype(float)}, {"arcs": direction}, 35, True)
    assert_allclose(marginals[doubtful], expected, atol=1e-4)


@pytest.mark.parametrize("name", ["decode", "log_partition", "marginals", "entropy"])
def test_a_batch_may_be_empty(name):
    scores = Scores(jnp.zeros((0, 4, 4)), grand_siblings=jnp.zeros((0, 4, 4, 4, 4)))
    result = jax.eval_shape(getattr(eisner, name), scores)
    assert {leaf.shape[0] for leaf in jax.tree.leaves(result)} == {0}


@pytest.mark.slow
def test_a_thousand_pruned_words_need_no_cubic_memory():
    def decode(arcs, grandparents, grand_siblings):
        candidates = prune(arcs, k=10, backend="scan")
        kept = jnp.take_along_axis(arcs.T, candidates, axis=1)
        higher = {"grandparents": grandparents, "grand_siblings": grand_siblings}
        return eisner.decode(PrunedScores(candidates, kept, **higher), backend="scan")

    shapes = (1001, 1001), (1001, 10, 10), (1001, 10, 10, 1001)
    program = jax.jit(decode).lower(*(jax.ShapeDtypeStruct(s, jnp.float32) for s in shapes))
    assert program.compile().memory_analysis().temp_size_in_bytes < 1e9
