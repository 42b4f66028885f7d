"""The functions that `eisner` and `mst` share, as queries, with their derivative rules.

Each takes inputs that `run_batched` has prepared, and a `Query` that says which trees are meant.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxparse.decoders._backends import solve
from jaxparse.decoders._queries import Query
from jaxparse.decoders._rounding import not_negative
from jaxparse.decoders._scores import AnyScores, Parse, aligned, tables, with_tables
from jaxparse.decoders._trees import score_trees, scored

Lengths = Int[Array, " B"]


def decode(scores: AnyScores, lengths: Lengths, *, query: Query) -> Parse:
    heads, score = top_k(scores, lengths, k=1, query=query)
    return Parse(heads[:, 0], score[:, 0])


def top_k(scores: AnyScores, lengths: Lengths, *, k: int, query: Query) -> Parse:
    answer = solve(query._replace(maximise=True, trees=k), jax.lax.stop_gradient(scores), lengths)
    _, heads, score = jax.tree.leaves(answer)
    return Parse(heads, _with_gradient(score, scores, lengths, heads))


@jax.custom_jvp
def _with_gradient(
    score: Float[Array, "B k"], scores: AnyScores, lengths: Lengths, heads: Int[Array, "B k N"]
) -> Array:
    """Give trees' scores the gradient of their own parts, which owes nothing to the search."""
    return score


@_with_gradient.defjvp
def _with_gradient_jvp(primals: tuple[Any, ...], tangents: tuple[Any, ...]) -> tuple[Array, Array]:
    _, scores, lengths, heads = primals
    _, tangent = jax.jvp(
        lambda s: scored(s, lengths, heads, ranked=False).score, [scores], [tangents[1]]
    )
    return _with_gradient(*primals), tangent


def log_partition(scores: AnyScores, lengths: Lengths, *, query: Query) -> Float[Array, " B"]:
    return _log_partition(scores, lengths, query)


@functools.partial(jax.custom_jvp, nondiff_argnums=(2,))
def _log_partition(scores: AnyScores, lengths: Lengths, query: Query) -> Array:
    return solve(query, scores, lengths).total


@_log_partition.defjvp
def _log_partition_jvp(
    query: Query, primals: tuple[AnyScores, Array], tangents: tuple[AnyScores, Array]
) -> tuple[Array, Array]:
    """Autodiff would keep a chart for every step. The marginals need no more than a few."""
    answer = solve(query._replace(marginals=True), *primals)
    return answer.total, _sum_of_parts(
        jax.tree.map(jnp.multiply, answer.marginals, tables(tangents[0]))
    )


def marginals(scores: AnyScores, lengths: Lengths, *, query: Query) -> AnyScores:
    return with_tables(
        scores, solve(query._replace(marginals=True), scores, lengths).marginals or {}
    )


def entropy(scores: AnyScores, lengths: Lengths, *, query: Query) -> Float[Array, " B"]:
    _, result = jax.tree.leaves(solve(query._replace(entropy=True), scores, lengths))
    return result


def sample(
    scores: AnyScores, lengths: Lengths, key: PRNGKeyArray, *, query: Query
) -> Int[Array, "B N"]:
    batch, size, _ = scores.arcs.shape
    if query.projective:
        # Gumbel noise for each split of each rule at each step of the walk down the chart.
        rules = 2 if scores.siblings is None and scores.grand_siblings is None else 3
        n = max(size - 1, 1)
        # Drawn flat, which compiles several times faster.
        noise = jax.random.gumbel(key, (n * rules * n * batch,), scores.arcs.dtype)
        noise = noise.reshape(n * rules * n, batch).T.reshape(batch, 1, n, rules, n)
    else:
        noise = jax.random.split(key, batch)
    answer = solve(query._replace(trees=1), jax.lax.stop_gradient(scores), lengths, noise)
    _, heads, _ = jax.tree.leaves(answer)
    return heads[:, 0]


def straight_through_sample(
    scores: AnyScores, lengths: Lengths, key: PRNGKeyArray, *, query: Query
) -> AnyScores:
    heads = sample(scores, lengths, key, query=query)

    def score(given: dict[str, Array]) -> Float[Array, ""]:
        return score_trees(with_tables(scores, given), lengths, heads).sum()

    is_in_tree = jax.grad(score)(tables(jax.lax.stop_gradient(scores)))
    soft = tables(marginals(scores, lengths, query=query))
    return with_tables(
        scores,
        jax.tree.map(lambda hard, p: hard + (p - jax.lax.stop_gradient(p)), is_in_tree, soft),
    )


def divergence(
    p: AnyScores, lengths: Lengths, q: AnyScores, *, less_entropy: bool, query: Query
) -> Float[Array, " B"]:
    """-E[log q] = log Z(q) - E[score under q], and less E[-log p] the KL divergence."""
    p, q_by_p = aligned(p, q)
    log_z_of_q = _log_partition(q, lengths, query)
    log_z_of_p, by_part = _log_partition(p, lengths, query), marginals(p, lengths, query=query)

    # A marginal can underflow to 0, so whether p allows what q forbids is a search of its own.
    def count_forbidden(of_p: Array, of_q: Array) -> Array:
        return jnp.where(of_p == -jnp.inf, of_p, of_q == -jnp.inf)

    counts = with_tables(p, jax.tree.map(count_forbidden, tables(p), tables(q_by_p)))
    most_forbidden = decode(jax.lax.stop_gradient(counts), lengths, query=query).score

    def expected(probability: Array, of_p: Array, of_q: Array) -> Array:
        used = (probability > 0) & (of_q > -jnp.inf)
        return probability * jnp.where(used, of_p - of_q if less_entropy else -of_q, 0)

    result = _sum_of_parts(jax.tree.map(expected, tables(by_part), tables(p), tables(q_by_p)))
    result += log_z_of_q - log_z_of_p if less_entropy else log_z_of_q
    result = jnp.where(most_forbidden > 0, jnp.inf, not_negative(result))
    result = jnp.where(log_z_of_p == -jnp.inf, 0, result)
    return jnp.where(jnp.isnan(log_z_of_p) | jnp.isnan(log_z_of_q), jnp.nan, result)


def _sum_of_parts(by_table: dict[str, Array]) -> Float[Array, " B"]:
    sums = [table.sum(axis=range(1, table.ndim)) for table in by_table.values()]
    return functools.reduce(jnp.add, sums)
