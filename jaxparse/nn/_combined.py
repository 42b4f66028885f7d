"""Scorers made of other scorers."""

import jax.numpy as jnp
from flax import struct

from jaxparse.nn._parts import LabelScores, PartScorer, PartScores, Positions
from jaxparse.nn._tokens import Ids, at


@struct.dataclass
class WeightedSum:
    """Each scorer adds to the labels, and to the kinds of parts that it scores."""

    scorers: tuple[PartScorer, ...]
    weights: tuple[float, ...] = struct.field(pytree_node=False)
    # For each scorer, which of its labels stands for each of the sum's, if they differ.
    label_ids: tuple[tuple[int, ...], ...] | None = struct.field(pytree_node=False, default=None)

    @property
    def tables(self) -> set[str]:
        return {table for scorer in self.scorers for table in scorer.tables}

    def footprint(self, table: str, positions: Positions) -> int:
        return max(s.footprint(table, positions) for s in self.scorers if table in s.tables)

    def score(self, table: str, positions: Positions) -> PartScores:
        terms = zip(self.weights, self.scorers, strict=True)
        return jnp.asarray(
            sum(w * s.score(table, positions) for w, s in terms if table in s.tables)
        )

    def label(self, heads: Ids) -> LabelScores:
        scores = [scorer.label(heads) for scorer in self.scorers]
        scores = scores if self.label_ids is None else list(map(align, scores, self.label_ids))
        return jnp.asarray(sum(w * each for w, each in zip(self.weights, scores, strict=True)))


def align(scores: LabelScores, ids: tuple[int, ...]) -> LabelScores:
    """The classes in another order. One with the id -1 is unknown, and gets the lowest score."""
    return jnp.concatenate([scores, scores.min(axis=-1, keepdims=True)], axis=-1)[..., ids]


@struct.dataclass
class AtWords:
    """A scorer of characters as one of words, each of which its last character stands for."""

    characters: PartScorer
    last_characters: Ids

    @property
    def tables(self) -> set[str]:
        return set(self.characters.tables)

    def footprint(self, table: str, positions: Positions) -> int:
        return self.characters.footprint(table, positions)

    def score(self, table: str, positions: Positions) -> PartScores:
        moved = {role: at(self.last_characters, words) for role, words in positions.items()}
        return self.characters.score(table, moved)

    def label(self, heads: Ids) -> LabelScores:
        rows, last = jnp.arange(len(heads))[:, None], self.last_characters
        by_character = jnp.zeros_like(last).at[rows, last].max(at(last, heads))
        return at(self.characters.label(by_character), last)
