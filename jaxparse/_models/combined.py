"""Scorers made of other scorers."""

import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int

from jaxparse._models.interface import PartScorer, Positions, at
from jaxparse._models.scorers import NeuralScorer


@struct.dataclass
class Sum:
    """Neural scores, for the parts that have them, plus weighted sparse ones."""

    neural: NeuralScorer
    sparse: PartScorer
    weight: float = struct.field(pytree_node=False)

    @property
    def values_per_part(self) -> int:
        return self.sparse.values_per_part

    def score(self, table: str, positions: Positions) -> Float[Array, " batch *parts"]:
        sparse = self.weight * self.sparse.score(table, positions)
        return sparse + (self.neural.score(table, positions) if table in self.neural.tables else 0)

    def label(self, heads: Int[Array, "batch N"]) -> Float[Array, "batch N labels"]:
        return self.neural.label(heads) + self.weight * self.sparse.label(heads)


@struct.dataclass
class AtWords:
    """A scorer of characters as one of words, each of which its last character stands for."""

    characters: PartScorer
    last_characters: Int[Array, "batch N"]

    @property
    def lengths(self) -> Int[Array, " batch"]:
        return (self.last_characters > 0).sum(axis=-1)

    @property
    def values_per_part(self) -> int:
        return self.characters.values_per_part

    def score(self, table: str, positions: Positions) -> Float[Array, " batch *parts"]:
        moved = {role: at(self.last_characters, words) for role, words in positions.items()}
        return self.characters.score(table, moved)

    def label(self, heads: Int[Array, "batch N"]) -> Float[Array, "batch N labels"]:
        rows, last = jnp.arange(len(heads))[:, None], self.last_characters
        by_character = jnp.zeros_like(last).at[rows, last].max(at(last, heads))
        return at(self.characters.label(by_character), last)
