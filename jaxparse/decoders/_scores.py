"""The types that go into a decoder and come out of it."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import jax
from jaxtyping import Array, Float, Int


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Scores:
    """Scores of every possible part, over N = n + 1 positions with the root at 0.

    A tree's score is a sum in which each word d contributes one entry of each table given.
    h is the head of d. s is the previous child of h on the same side, nearer to h, and
    s == h for the first one. g is the head of h, and g == 0 when h is the root.

    A score of `-inf` forbids a part. Entries that name no possible part, such as padding,
    the diagonal and arcs into the root, may hold anything.

    Attributes:
        arcs: `arcs[..., h, d]`.
        siblings: `siblings[..., h, s, d]`.
        grandparents: `grandparents[..., g, h, d]`.
        grand_siblings: `grand_siblings[..., g, h, s, d]`.
    """

    arcs: Float[Array, "*batch N N"]
    siblings: Float[Array, "*batch N N N"] | None = field(default=None, kw_only=True)
    grandparents: Float[Array, "*batch N N N"] | None = field(default=None, kw_only=True)
    grand_siblings: Float[Array, "*batch N N N N"] | None = field(default=None, kw_only=True)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class PrunedScores:
    """Scores of the parts whose arcs are among K candidate heads per word.

    The parts are those of `Scores`, but heads are named by slot: h = `candidates[d, k]` and
    g = `candidates[h, j]`. When h is the root, the entry read is the one at j = 0. Every
    other arc is forbidden, which brings all higher orders down to O(K n^3) time.

    Attributes:
        candidates: `candidates[..., d, k]` is the k-th candidate head of word d, or -1 for an
            empty slot. A head listed twice counts in its first slot only. See `prune`.
        arcs: `arcs[..., d, k]`.
        siblings: `siblings[..., d, k, s]`.
        grandparents: `grandparents[..., d, k, j]`.
        grand_siblings: `grand_siblings[..., d, k, j, s]`.
    """

    candidates: Int[Array, "*batch N K"]
    arcs: Float[Array, "*batch N K"]
    siblings: Float[Array, "*batch N K N"] | None = field(default=None, kw_only=True)
    grandparents: Float[Array, "*batch N K K"] | None = field(default=None, kw_only=True)
    grand_siblings: Float[Array, "*batch N K K N"] | None = field(default=None, kw_only=True)


class Parse(NamedTuple):
    """Trees and their scores.

    Attributes:
        heads: The head of each position, with -1 at the root and in padding. All -1 where no
            tree is allowed.
        score: The tree's score, or `-inf` where no tree is allowed. Its gradient with respect
            to the part scores is 1 on the tree's parts and 0 elsewhere.
    """

    heads: Int[Array, "*batch N"]
    score: Float[Array, "*batch"]


AnyScores = Scores | PrunedScores

TABLES = ("arcs", "siblings", "grandparents", "grand_siblings")


def tables(scores: AnyScores) -> dict[str, Array]:
    """The score tables that are present, by field name."""
    return {name: table for name in TABLES if (table := getattr(scores, name)) is not None}


def with_tables(scores: AnyScores, new: dict[str, Any]) -> AnyScores:
    """A copy of `scores` with the named fields replaced."""
    return replace(scores, **new)
