"""Exact inference over projective trees, whose arcs do not cross.

`scores` is an array `arcs[..., h, d]`, a `Scores` or a `PrunedScores`, with any combination of
tables. `lengths` counts words without the root, and defaults to all n. Exactly one word attaches
to the root unless `single_root=False`. A tree's probability is proportional to the exponential
of its score.

    scores                                      time       chart memory
    arcs, siblings                              O(n^3)     O(n^2)
    grandparents, grand-siblings                O(n^4)     O(n^3)
    the same, pruned to K heads for each word   O(K n^3)   O(K n^2)
"""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxparse.decoders._backtracking import backtrack
from jaxparse.decoders._inputs import (
    IntsLike,
    SameScores,
    ScoresLike,
    check_count,
    in_form_of,
    run_batched,
)
from jaxparse.decoders._inside_outside import Inside, inside, outside
from jaxparse.decoders._recurrences import Grammar
from jaxparse.decoders._scores import AnyScores, Parse, tables, with_tables
from jaxparse.decoders._semirings import LOG, MAX
from jaxparse.decoders._top_k import ranked_trees
from jaxparse.decoders._trees import best_first, score_trees

__all__ = ["decode", "entropy", "log_partition", "marginals", "sample", "top_k"]


def decode(
    scores: ScoresLike, lengths: IntsLike | None = None, *, single_root: bool = True
) -> Parse:
    """The best tree and its score.

    Under a tie it is one of the best trees. Where no tree is allowed, the heads are all -1 and
    the score is `-inf`, or NaN if a possible part scores NaN. The score's gradient is 1 on the
    tree's parts and 0 elsewhere.

    >>> arcs = jnp.zeros((4, 4)).at[[2, 0, 2], [1, 2, 3]].set(1.0)
    >>> parse = decode(arcs)
    >>> parse.heads.tolist(), float(parse.score)
    ([-1, 2, 0, 2], 3.0)

    A reward for the chain 1 -> 2 -> 3 changes the answer:

    >>> from jaxparse.decoders import Scores
    >>> chain = jnp.zeros((4, 4, 4)).at[1, 2, 3].set(5.0)
    >>> decode(Scores(arcs, grandparents=chain)).heads.tolist()
    [-1, 0, 1, 2]
    """
    return run_batched(_decode, scores, lengths, single_root=single_root)


def top_k(
    scores: ScoresLike, lengths: IntsLike | None = None, *, k: int, single_root: bool = True
) -> Parse:
    """The k best trees, best first: `heads[..., k, n+1]` and `score[..., k]`.

    They cost O(k n^2) more than the best alone. Where fewer than k exist, the rest have heads
    -1 and score `-inf`.

    >>> arcs = jnp.array([[0.0, 1.0, 5.0], [0.0, 0.0, 2.0], [0.0, 3.0, 0.0]])
    >>> parses = top_k(arcs, k=3)
    >>> parses.heads.tolist(), parses.score.tolist()
    ([[-1, 2, 0], [-1, 0, 1], [-1, -1, -1]], [8.0, 3.0, -inf])
    """
    return run_batched(_top_k, scores, lengths, k=check_count("k", k), single_root=single_root)


def log_partition(
    scores: ScoresLike, lengths: IntsLike | None = None, *, single_root: bool = True
) -> Float[Array, "*batch"]:
    """log of the sum over trees of exp(score).

    Less `tree_score` of the gold tree, it is the CRF loss. Its gradient comes from an outside
    pass, which needs no more memory than a few charts. Where no tree is allowed it is `-inf`,
    with a zero gradient.

    >>> round(float(jnp.exp(log_partition(jnp.zeros((6, 6))))))  # the trees over five words
    143
    """
    return run_batched(_log_partition, scores, lengths, single_root=single_root)


def marginals(
    scores: SameScores, lengths: IntsLike | None = None, *, single_root: bool = True
) -> SameScores:
    """The probability of each part, in the structure of `scores`: the gradient of `log_partition`.

    They are 0 where no tree is allowed. They are differentiable in turn, which in reverse mode
    takes n times the chart's memory.

    >>> marginals(jnp.zeros((3, 3))).round(3).tolist()
    [[0.0, 0.5, 0.5], [0.0, 0.0, 0.5], [0.0, 0.5, 0.0]]
    """
    result = run_batched(_marginals, scores, lengths, single_root=single_root)
    return in_form_of(scores, result)


def entropy(
    scores: ScoresLike, lengths: IntsLike | None = None, *, single_root: bool = True
) -> Float[Array, "*batch"]:
    """The entropy of the distribution over trees, in nats. 0 where no tree is allowed.

    >>> round(float(entropy(jnp.zeros((3, 3)))), 3)  # two trees, equally likely
    0.693
    """
    return run_batched(_entropy, scores, lengths, single_root=single_root)


def sample(
    key: PRNGKeyArray,
    scores: ScoresLike,
    lengths: IntsLike | None = None,
    *,
    single_root: bool = True,
) -> Int[Array, "*batch N"]:
    """The heads of one exact sample per sentence, or all -1 where no tree is allowed.

    Sentences are sampled independently. For several samples of each, `jax.vmap` over keys: they
    share one chart, and each adds O(n^2).

    >>> keys = jax.random.split(jax.random.key(0), 100)
    >>> heads = jax.vmap(lambda key: sample(key, jnp.zeros((3, 3))))(keys)
    >>> jnp.unique(heads, axis=0).tolist()
    [[-1, 0, 1], [-1, 2, 0]]
    """
    return run_batched(_sample, scores, lengths, key, single_root=single_root)


def _decode(scores: AnyScores, lengths: Int[Array, " B"], *, single_root: bool) -> Parse:
    grammar = Grammar(jax.lax.stop_gradient(scores), lengths, single_root)
    filled = inside(grammar, MAX)
    return _scored(scores, lengths, filled, backtrack(grammar, filled).heads)


def _top_k(scores: AnyScores, lengths: Int[Array, " B"], *, k: int, single_root: bool) -> Parse:
    grammar = Grammar(jax.lax.stop_gradient(scores), lengths, single_root)
    filled = inside(grammar, MAX)
    heads, exists = ranked_trees(grammar, filled, k)
    _, score = jax.vmap(functools.partial(_scored, scores, lengths, filled), 1, 1)(heads)
    return best_first(Parse(heads, jnp.where(exists, score, -jnp.inf)))


def _scored(
    scores: AnyScores, lengths: Int[Array, " B"], filled: Inside, heads: Int[Array, "B N"]
) -> Parse:
    """Score the tree afresh, so that its gradient does not pass through the chart."""
    score = score_trees(scores, lengths, heads)
    # A model that has diverged should show as NaN, and not as a sentence without a tree.
    return Parse(heads, jnp.where(jnp.isnan(filled.total), jnp.nan, score))


def _log_partition(
    scores: AnyScores, lengths: Int[Array, " B"], *, single_root: bool
) -> Float[Array, " B"]:
    return _log_total(scores, lengths, single_root)


@functools.partial(jax.custom_jvp, nondiff_argnums=(2,))
def _log_total(scores: AnyScores, lengths: Int[Array, " B"], single_root: bool) -> Array:
    grammar = Grammar(scores, lengths, single_root)
    return inside(grammar, LOG).total + grammar.tables.offset


@_log_total.defjvp
def _log_total_jvp(
    single_root: bool, primals: tuple[AnyScores, Array], tangents: tuple[AnyScores, Array]
) -> tuple[Array, Array]:
    grammar = Grammar(*primals, single_root)
    filled = inside(grammar, LOG)
    gradients = outside(grammar, filled, LOG).marginals
    slopes = [
        (gradients[name] * tangent).sum(axis=range(1, tangent.ndim))
        for name, tangent in tables(tangents[0]).items()
    ]
    return filled.total + grammar.tables.offset, functools.reduce(jnp.add, slopes)


def _marginals(scores: AnyScores, lengths: Int[Array, " B"], *, single_root: bool) -> AnyScores:
    grammar = Grammar(scores, lengths, single_root)
    by_table = outside(grammar, inside(grammar, LOG), LOG).marginals
    # Rounding can carry a sum of shares just past 1.
    return with_tables(scores, {name: jnp.minimum(table, 1) for name, table in by_table.items()})


def _entropy(
    scores: AnyScores, lengths: Int[Array, " B"], *, single_root: bool
) -> Float[Array, " B"]:
    grammar = Grammar(scores, lengths, single_root)
    return outside(grammar, inside(grammar, LOG), LOG).entropy


def _sample(
    scores: AnyScores, lengths: Int[Array, " B"], key: PRNGKeyArray, *, single_root: bool
) -> Int[Array, "B N"]:
    grammar = Grammar(jax.lax.stop_gradient(scores), lengths, single_root)
    shape = (grammar.n, len(grammar.rules()), grammar.n, len(lengths))
    noise = jax.random.gumbel(key, shape, scores.arcs.dtype)
    return backtrack(grammar, inside(grammar, LOG), noise).heads
