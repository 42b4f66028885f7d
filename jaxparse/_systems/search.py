"""Fills the score tables that a decoder asks for, dense or pruned, from any `PartScorer`."""

import math
from dataclasses import dataclass
from types import ModuleType

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxparse import decoders
from jaxparse._errors import JaxparseError
from jaxparse._models.interface import ROLES, PartScorer, Positions, at
from jaxparse._recipes import DecoderConfig
from jaxparse.decoders import PrunedScores, Scores
from jaxparse.decoders._parts import tree_parts

# A table whose scoring would hold more values than this is filled piece by piece.
VALUES_AT_ONCE = 2**25
# One sentence's table and charts take several gigabytes at this size.
MOST_CELLS = 2**27


@dataclass(frozen=True)
class Search:
    """A decoder, with the kinds of parts that it scores."""

    config: DecoderConfig

    @property
    def decoder(self) -> ModuleType:
        return getattr(decoders, self.config.kind)

    @property
    def tables(self) -> tuple[str, ...]:
        return ("arcs", *self.config.parts)

    @property
    def breaks(self) -> tuple[int, ...]:
        return (self.config.exact_up_to,) if self.config.parts else ()

    def is_pruned(self, width: int) -> bool:
        return bool(self.config.parts) and width > self.config.exact_up_to

    def cost(self, width: int) -> int:
        if self.is_pruned(width):
            slots = 2 if "grand_siblings" in self.tables else 1
            cells, setting = width**2 * self.config.candidates**slots, "decoder.candidates"
        else:
            axes = max(len(ROLES[table]) for table in self.tables)
            cells, setting = width**axes, "decoder.exact_up_to"
        if cells > MOST_CELLS:
            raise JaxparseError(
                f"a sentence padded to {width} words would need a score table of {cells:,} cells, "
                f"and the limit is {MOST_CELLS:,}; lower {setting}"
            )
        return cells

    def arcs(self, scorer: PartScorer, batch: int, size: int) -> Float[Array, "batch N N"]:
        return _fill(scorer, "arcs", _dense_positions("arcs", batch, size))

    def scores(
        self,
        scorer: PartScorer,
        lengths: Int[Array, " batch"],
        arc_costs: Float[Array, "batch N N"],
        keep: Int[Array, "batch N"] | None = None,
    ) -> Scores | PrunedScores:
        """All part scores, with `arc_costs` added. Pruning never removes the tree `keep`."""
        batch, size, _ = arc_costs.shape
        arcs = self.arcs(scorer, batch, size) + arc_costs
        if not self.is_pruned(size - 1):
            dense = {
                table: _fill(scorer, table, _dense_positions(table, batch, size))
                for table in self.config.parts
            }
            return Scores(arcs, **dense)
        candidates = decoders.prune(
            jax.lax.stop_gradient(arcs), lengths, k=self.config.candidates, keep=keep
        )
        heads = jnp.maximum(candidates, 0)
        pruned = {
            table: _fill(scorer, table, _pruned_positions(table, heads))
            for table in self.config.parts
        }
        return PrunedScores(candidates, jnp.take_along_axis(arcs.mT, heads, axis=-1), **pruned)

    def arc_marginals(
        self, scores: Scores | PrunedScores, lengths: Int[Array, " batch"]
    ) -> Float[Array, "batch N N"]:
        """The probability of each arc [head, dependent]."""
        marginals = self.decoder.marginals(scores, lengths).arcs
        if isinstance(scores, Scores):
            return marginals
        in_slot = jax.nn.one_hot(scores.candidates, marginals.shape[1])
        return (marginals[..., None] * in_slot).sum(axis=2).mT

    def word_scores(
        self, scorer: PartScorer, heads: Int[Array, " batch *trees N"]
    ) -> Float[Array, " batch *trees N"]:
        """What each word adds to its tree's score, from the O(n) parts of that tree alone."""
        parts = tree_parts(heads)._asdict()
        by_table = [
            scorer.score(table, {role: parts[role] for role in ROLES[table]})
            for table in self.tables
        ]
        return jnp.where(heads >= 0, sum(by_table), 0)


def _dense_positions(table: str, batch: int, size: int) -> Positions:
    """One axis per role, as in `Scores`."""
    grids = jnp.indices((size,) * len(ROLES[table]), sparse=True)
    return {
        role: jnp.broadcast_to(grid, (batch, *grid.shape))
        for role, grid in zip(ROLES[table], grids, strict=True)
    }


def _pruned_positions(table: str, candidates: Int[Array, "batch N K"]) -> Positions:
    """Axes [d, k, j, s] as in `PrunedScores`, less those of the roles that the table lacks."""
    batch, size, _ = candidates.shape
    everywhere = jnp.broadcast_to(jnp.arange(size), (batch, size))
    positions = {
        "dependent": everywhere[:, :, None, None, None],
        "head": candidates[:, :, :, None, None],
        "grandparent": at(candidates, candidates)[:, :, :, :, None],
        "sibling": everywhere[:, None, None, None, :],
    }
    roles = ROLES[table]
    absent = [axis for role, axis in (("grandparent", 3), ("sibling", 4)) if role not in roles]
    return {role: positions[role].squeeze(absent) for role in roles}


def _fill(scorer: PartScorer, table: str, positions: Positions) -> Float[Array, " batch *parts"]:
    shape = jnp.broadcast_shapes(*(position.shape for position in positions.values()))
    if math.prod(shape) * scorer.values_per_part <= VALUES_AT_ONCE:
        return scorer.score(table, positions)

    # Recomputed in the backward pass, or a gradient would keep every piece's intermediates.
    @jax.checkpoint
    def score_row(row: Int[Array, ""]) -> Float[Array, " batch *rest"]:
        sliced = {
            role: position[:, 0] if position.shape[1] == 1 else position[:, row]
            for role, position in positions.items()
        }
        return scorer.score(table, sliced)

    return jax.lax.map(score_row, jnp.arange(shape[1])).swapaxes(0, 1)
