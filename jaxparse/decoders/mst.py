"""Exact inference over non-projective trees, whose arcs may cross.

The functions are those of `eisner`, for arc scores only: with siblings or grandparents the
problem is NP-hard. `scores` is an array `arcs[..., h, d]`, or a `Scores` or `PrunedScores` that
holds nothing else. `lengths` counts words without the root, and defaults to all n. Exactly one
word attaches to the root unless `single_root=False`. A tree's probability is proportional to
the exponential of its score.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxparse.decoders import _matrix_tree
from jaxparse.decoders._arborescence import best_heads, is_allowed
from jaxparse.decoders._inputs import (
    IntsLike,
    SameScores,
    ScoresLike,
    check_count,
    check_scores,
    in_form_of,
    mask_arcs,
    run_batched,
    word_mask,
)
from jaxparse.decoders._next_best import ranked_heads
from jaxparse.decoders._random_tree import sample_heads
from jaxparse.decoders._scores import AnyScores, Parse, PrunedScores, tables, with_tables
from jaxparse.decoders._trees import best_first, score_trees

__all__ = ["decode", "entropy", "log_partition", "marginals", "sample", "top_k"]


def decode(
    scores: ScoresLike, lengths: IntsLike | None = None, *, single_root: bool = True
) -> Parse:
    """The best tree and its score, by Chu-Liu-Edmonds in O(n^2).

    Under a tie it is one of the best trees. Where no tree is allowed, the heads are all -1 and
    the score is `-inf`.

    >>> crossing = jnp.zeros((4, 4)).at[[3, 0, 2], [1, 2, 3]].set(1.0)
    >>> parse = decode(crossing)
    >>> parse.heads.tolist(), float(parse.score)
    ([-1, 3, 0, 2], 3.0)
    """
    return run_batched(_decode, _first_order(scores), lengths, single_root=single_root)


def top_k(
    scores: ScoresLike, lengths: IntsLike | None = None, *, k: int, single_root: bool = True
) -> Parse:
    """The k best trees, best first: `heads[..., k, n+1]` and `score[..., k]`.

    Where fewer than k exist, the rest have heads -1 and score `-inf`.

    >>> arcs = jnp.array([[0.0, 1.0, 5.0], [0.0, 0.0, 2.0], [0.0, 3.0, 0.0]])
    >>> parses = top_k(arcs, k=3)
    >>> parses.heads.tolist(), parses.score.tolist()
    ([[-1, 2, 0], [-1, 0, 1], [-1, -1, -1]], [8.0, 3.0, -inf])
    """
    k = check_count("k", k)
    return run_batched(_top_k, _first_order(scores), lengths, k=k, single_root=single_root)


def log_partition(
    scores: ScoresLike, lengths: IntsLike | None = None, *, single_root: bool = True
) -> Float[Array, "*batch"]:
    """log of the sum over trees of exp(score), by the matrix-tree theorem in O(n^3).

    Less `tree_score` of the gold tree, it is the CRF loss. Where no tree is allowed it is
    `-inf`, with a zero gradient.

    >>> round(float(jnp.exp(log_partition(jnp.zeros((5, 5))))))  # the trees over four words
    64
    """
    return run_batched(_log_partition, _first_order(scores), lengths, single_root=single_root)


def marginals(
    scores: SameScores, lengths: IntsLike | None = None, *, single_root: bool = True
) -> SameScores:
    """The probability of each arc, in the structure of `scores`: the gradient of `log_partition`.

    They are differentiable in turn, and 0 where no tree is allowed.

    >>> marginals(jnp.zeros((3, 3))).round(3).tolist()
    [[0.0, 0.5, 0.5], [0.0, 0.0, 0.5], [0.0, 0.5, 0.0]]
    """
    result = run_batched(_marginals, _first_order(scores), lengths, single_root=single_root)
    return in_form_of(scores, result)


def entropy(
    scores: ScoresLike, lengths: IntsLike | None = None, *, single_root: bool = True
) -> Float[Array, "*batch"]:
    """The entropy of the distribution over trees, in nats. 0 where no tree is allowed.

    >>> round(float(entropy(jnp.zeros((3, 3)))), 3)  # two trees, equally likely
    0.693
    """
    return run_batched(_entropy, _first_order(scores), lengths, single_root=single_root)


def sample(
    key: PRNGKeyArray,
    scores: ScoresLike,
    lengths: IntsLike | None = None,
    *,
    single_root: bool = True,
) -> Int[Array, "*batch N"]:
    """The heads of one exact sample per sentence, in O(n^3 log n) whatever the scores.

    Sentences are sampled independently. For several samples of each, `jax.vmap` over keys.

    >>> keys = jax.random.split(jax.random.key(0), 100)
    >>> heads = jax.vmap(lambda key: sample(key, jnp.zeros((3, 3))))(keys)
    >>> jnp.unique(heads, axis=0).tolist()
    [[-1, 0, 1], [-1, 2, 0]]
    """
    return run_batched(_sample, _first_order(scores), lengths, key, single_root=single_root)


def _first_order(scores: ScoresLike) -> AnyScores:
    scores = check_scores(scores)
    if higher := [name for name in tables(scores) if name != "arcs"]:
        raise ValueError(
            f"mst takes arc scores only, got {' and '.join(higher)} too: exact non-projective "
            "inference is NP-hard at higher orders. Use eisner, or pass the arcs alone"
        )
    return scores


def _decode(scores: AnyScores, lengths: Int[Array, " B"], *, single_root: bool) -> Parse:
    def decode_one(arcs: Float[Array, "N N"]) -> Int[Array, " N"]:
        heads = best_heads(arcs, single_root)
        return jnp.where(is_allowed(arcs, heads, single_root), heads, -1)

    heads = jax.vmap(decode_one)(jax.lax.stop_gradient(_graphs(scores, lengths)))
    return _scored(scores, lengths, heads)


def _top_k(scores: AnyScores, lengths: Int[Array, " B"], *, k: int, single_root: bool) -> Parse:
    graphs = jax.lax.stop_gradient(_graphs(scores, lengths))
    heads = jax.vmap(lambda arcs: ranked_heads(arcs, k, single_root))(graphs)
    return best_first(jax.vmap(_scored, (None, None, 1), 1)(scores, lengths, heads))


def _log_partition(
    scores: AnyScores, lengths: Int[Array, " B"], *, single_root: bool
) -> Float[Array, " B"]:
    graphs = _graphs(scores, lengths)
    return jax.vmap(lambda arcs: _matrix_tree.log_partition(arcs, single_root))(graphs)


def _marginals(scores: AnyScores, lengths: Int[Array, " B"], *, single_root: bool) -> AnyScores:
    def total(arcs: Array) -> Float[Array, ""]:
        with_arcs = with_tables(scores, {"arcs": arcs})
        return _log_partition(with_arcs, lengths, single_root=single_root).sum()

    return with_tables(scores, {"arcs": jax.grad(total)(scores.arcs)})


def _entropy(
    scores: AnyScores, lengths: Int[Array, " B"], *, single_root: bool
) -> Float[Array, " B"]:
    return jax.vmap(lambda arcs: _matrix_tree.entropy(arcs, single_root))(_graphs(scores, lengths))


def _sample(
    scores: AnyScores, lengths: Int[Array, " B"], key: PRNGKeyArray, *, single_root: bool
) -> Int[Array, "B N"]:
    graphs = jax.lax.stop_gradient(_graphs(scores, lengths))
    keys = jax.random.split(key, len(graphs))
    heads = jax.vmap(lambda key, arcs: sample_heads(key, arcs, single_root))(keys, graphs)
    return _words_only(heads, lengths, scores.arcs.shape[1])


def _graphs(scores: AnyScores, lengths: Int[Array, " B"]) -> Float[Array, "B N N"]:
    """Dense arcs over at least one word, in which padding hangs in a chain from the last word.

    The chain scores 0 and extends each tree in exactly one way, so the algorithms need no lengths.
    """
    arcs = mask_arcs(_dense_arcs(scores), lengths)
    if arcs.shape[-1] == 1:
        arcs = jnp.pad(arcs, ((0, 0), (0, 1), (0, 1)), constant_values=-jnp.inf)
    size = arcs.shape[-1]
    in_padding = jnp.arange(size)[None, None, :] > lengths[:, None, None]
    return jnp.where(in_padding & jnp.eye(size, k=1, dtype=bool)[None], 0, arcs)


def _dense_arcs(scores: AnyScores) -> Float[Array, "B N N"]:
    if not isinstance(scores, PrunedScores):
        return scores.arcs
    head = jnp.arange(scores.arcs.shape[1])[None, None, :, None]
    in_slot = scores.candidates[:, :, None, :] == head  # [sentence, d, h, slot]
    by_dependent = jnp.take_along_axis(scores.arcs, in_slot.argmax(axis=-1), axis=-1)
    return jnp.where(in_slot.any(axis=-1), by_dependent, -jnp.inf).mT


def _scored(scores: AnyScores, lengths: Int[Array, " B"], heads: Int[Array, "B _"]) -> Parse:
    """Trim and score trees over `_graphs`, in which a real tree gives position 1 a head."""
    words = _words_only(heads, lengths, scores.arcs.shape[1])
    return Parse(words, jnp.where(heads[:, 1] < 0, -jnp.inf, score_trees(scores, lengths, words)))


def _words_only(
    heads: Int[Array, "B _"], lengths: Int[Array, " B"], size: int
) -> Int[Array, "B N"]:
    return jnp.where(word_mask(lengths, size), heads[:, :size], -1)
