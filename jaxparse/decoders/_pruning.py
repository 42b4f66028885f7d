"""Choosing each word's candidate heads, for `PrunedScores`."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int

from jaxparse.decoders._backends import solve
from jaxparse.decoders._inputs import (
    IntsLike,
    ScoresLike,
    check_count,
    check_heads,
    check_scores,
    mask_arcs,
    run_batched,
)
from jaxparse.decoders._queries import Backend, Query
from jaxparse.decoders._scores import Scores, tables


def prune(
    arcs: ScoresLike,
    lengths: IntsLike | None = None,
    *,
    k: int,
    keep: IntsLike | None = None,
    single_root: bool = True,
    backend: Backend = "auto",
) -> Int[Array, "*batch N K"]:
    """The k most promising heads of each word, as `candidates` for `PrunedScores`.

    An arc is ranked by its max-marginal: the first-order score of the best projective tree that
    has it. Slot 0 holds the best tree of all, so the pruned scores allow a tree whenever `arcs`
    do. Arcs that are in no allowed tree are left out. A sentence gets the same candidates
    whatever its padding. This takes O(n^3) time and O(n^2) memory.

    >>> arcs = jnp.zeros((4, 4)).at[[2, 0, 2, 3], [1, 2, 3, 1]].set(jnp.array([3.0, 3, 3, 2]))
    >>> prune(arcs, k=2)[1].tolist()
    [2, 0]
    >>> prune(arcs, k=2, keep=[-1, 3, 1, 0]).tolist()
    [[-1, -1], [2, 3], [0, 1], [2, 0]]

    Args:
        arcs: Dense first-order scores, `arcs[..., h, d]`.
        lengths: The number of words in each sentence.
        k: The number of slots for each word. It may exceed n.
        keep: Heads that must be among the candidates, such as the gold tree for a CRF loss,
            with -1 where there is none. Needs k >= 2, to leave room for the best tree.
        single_root: Whether exactly one word attaches to the root.
        backend: As for the functions of `eisner`.

    Returns:
        int32 `candidates[..., d, k]`: distinct heads, then -1 in the slots left over. The rows
        of the root and of padding are all -1.
    """
    k = check_count("k", k)
    scores = check_scores(arcs)
    if not isinstance(scores, Scores) or len(tables(scores)) > 1:
        raise ValueError("prune takes dense arc scores only, of shape [..., n+1, n+1]")
    if keep is not None:
        keep = check_heads("keep", keep, scores)
        if k < 2:
            raise ValueError(f"k must be at least 2 to hold both keep and the best tree, got {k}")
    query = Query(True, single_root, backend, maximise=True, trees=1, marginals=True)
    return run_batched(_prune, scores, lengths, keep, k=k, query=query)


def _prune(
    scores: Scores,
    lengths: Int[Array, " B"],
    keep: Int[Array, "*batch N"] | None,
    *,
    k: int,
    query: Query,
) -> Int[Array, "B N K"]:
    batch, size, _ = scores.arcs.shape
    _, best_tree, _, merit = jax.tree.leaves(solve(query, jax.lax.stop_gradient(scores), lengths))

    # Max-marginals are at most 0, so positive merits come first.
    head = jnp.arange(size)[None, :, None]
    if keep is not None:
        merit = jnp.where(head == keep.reshape(batch, 1, size), 1, merit)
    merit = jnp.where(head == best_tree, 2, merit)

    merit, candidates = jax.lax.top_k(mask_arcs(merit, lengths).mT, min(k, size))
    candidates = jnp.where(merit > -jnp.inf, candidates, -1)
    return jnp.pad(candidates, ((0, 0), (0, 0), (0, max(k - size, 0))), constant_values=-1)
