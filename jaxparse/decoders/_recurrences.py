"""Eisner's algorithm and its extensions to siblings and grandparents, stated once.

The items, written for the rightward direction (Koo and Collins, 2010):

    C[g; h, e]   complete: h's finished right side, up to e. C[g; h, h] is the semiring's one.
    I[g; h, m]   incomplete: the arc h -> m and everything between.
    S[h; a, b]   the gap between adjacent children a and b of h.

The index before the semicolon is the context, the head of the item's head. Its axis has size 1
when no score looks at grandparents, n + 1 for dense scores, and K for pruned ones, where it
counts the slots of the head's candidates. The whole sentence is C[0; 0, n].

A rule lists the factors of an item for every way to split its span. The inside pass, the outside
pass and backtracking all work from these lists.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxparse.decoders._chart import (
    COMPLETE,
    COMPLETE_TO_END,
    FACING,
    GAP,
    INCOMPLETE,
    Spans,
)
from jaxparse.decoders._factors import Entries, Factor, Forbid, lookup
from jaxparse.decoders._inputs import mask_arcs, word_mask
from jaxparse.decoders._scores import AnyScores, PrunedScores, tables

Rule = Callable[[Spans], list[Factor]]


class Grammar:
    """The recurrences that a batch of scores calls for.

    Attributes:
        tables: The score tables with the batch axis last. Each word's arcs are lowered by the
            best of them, which changes no ranking and keeps the chart's sums small and precise.
        offset: What that took from the score of every tree.
    """

    def __init__(self, scores: AnyScores, lengths: Int[Array, " B"], single_root: bool) -> None:
        given = tables(scores)
        self.size = scores.arcs.shape[1]
        self.n = max(self.size - 1, 1)  # Even a chart for no words has a width to loop over.
        self.lengths = lengths
        self.single_root = single_root
        self.has_siblings = "siblings" in given or "grand_siblings" in given
        self.has_grandparents = "grandparents" in given or "grand_siblings" in given
        self.contexts = scores.arcs.shape[2] if self.has_grandparents else 1

        self._candidates = self._slots = None
        if isinstance(scores, PrunedScores):
            candidates = _distinct_candidates(scores.candidates, lengths)
            self._candidates = jnp.moveaxis(candidates, 0, -1)
            self._slots = jnp.moveaxis(_slots(candidates), 0, -1)
            arcs, head_axis = jnp.where(candidates >= 0, scores.arcs, -jnp.inf), 2
        else:
            arcs, head_axis = mask_arcs(scores.arcs, lengths), 1
        best = jax.lax.stop_gradient(arcs).max(head_axis, keepdims=True)
        best = jnp.where(jnp.isfinite(best), best, 0)
        self.offset: Float[Array, " B"] = best.sum((1, 2))
        given["arcs"] = arcs - best
        self.tables = {name: jnp.moveaxis(table, 0, -1) for name, table in given.items()}

    def rules(self) -> list[tuple[Rule, tuple[str, ...]]]:
        """The rules in the order that they run at each width, with the arrays that they fill."""
        gap = [(self.gap, (GAP,))] if self.has_siblings else []
        complete = (self.complete, (COMPLETE, COMPLETE_TO_END, FACING))
        return [*gap, (self.incomplete, (INCOMPLETE,)), complete]

    def complete(self, span: Spans) -> list[Factor]:
        # C[g; h, e] = sum over h < m <= e of  I[g; h, m] * C[h; m, e]
        h, m = span.head, span.head + span.sign * (span.split + 1)
        return [
            span.from_head(INCOMPLETE, skip=1),
            span.to_end(COMPLETE_TO_END, skip=1, context=self.context(h, m)),
        ]

    def incomplete(self, span: Spans) -> list[Factor]:
        h, m = span.head, span.end
        if self.has_siblings:
            # I[g; h, m] = f(g,h,h,m) * C[h; m, h+1]
            #              + sum over h < s < m of  f(g,h,s,m) * I[g; h, s] * S[h; s, m]
            # The first line is the split s = h, for which I[g; h, h] is the semiring's one.
            s, first = h + span.sign * span.split, span.split == 0
            inner_side = span.entries_to_end(FACING, 1, self.context_or_zero(h, m))
            gap = span.entries_to_end(GAP, span.split, self.context_or_zero(h, s))
            items = [
                span.from_head(INCOMPLETE, skip=0),
                inner_side._replace(when=first),
                gap._replace(when=~first),
            ]
        else:
            # I[g; h, m] = f(g,h,m) * sum over h <= r < m of  C[g; h, r] * C[h; m, r+1]
            items = [
                span.from_head(COMPLETE, skip=0),
                span.to_end(FACING, skip=1, context=self.context(h, m)),
            ]
        return items + self._part_scores(span)

    def gap(self, span: Spans) -> list[Factor]:
        # S[h; a, b] = sum over a <= r < b of  C[h; a, r] * C[h; b, r+1]
        context = None
        if self._candidates is not None:  # h has one slot among a's candidates, another among b's.
            context = self.context(lookup(self._candidates, span.head, span.context), span.end)
        return [span.from_head(COMPLETE, skip=0), span.to_end(FACING, skip=1, context=context)]

    def context(self, head: Array, dependent: Array) -> Array | None:
        """The context of the items of `dependent` under `head`, if there is a choice."""
        if not self.has_grandparents:
            return None
        return head if self._slots is None else lookup(self._slots, dependent, head)

    def context_or_zero(self, head: Array, dependent: Array) -> Array:
        context = self.context(head, dependent)
        return jnp.zeros_like(head) if context is None else context

    def _part_scores(self, span: Spans) -> list[Factor]:
        """The factors of f(g,h,s,m). Entries that name no possible part are left out."""
        j, h, s, m = span.context, span.head, span.head + span.sign * span.split, span.end
        lengths = jnp.expand_dims(self.lengths, range(h.ndim - 1))
        factors: list[Factor] = []

        is_arc = (h <= lengths) & (m >= 1) & (m <= lengths)
        is_sibling = span.split < jnp.abs(m - h)
        if self.single_root:
            # The root's one child is its first: nothing lies between the root and that subtree.
            second_root = (h == 0) & (span.split > 0)
            factors.append(Forbid(second_root))
            is_sibling &= ~second_root
        if self._candidates is None or self._slots is None:
            g = j
            places = [(h, m), (h, s, m), (g, h, m), (g, h, s, m)]
        else:
            g, k = lookup(self._candidates, h, j), lookup(self._slots, m, h)
            places = [(m, k), (m, k, s), (m, k, j), (m, k, j, s)]
            factors.append(Forbid(k < 0))
            is_arc &= k >= 0
            is_sibling &= (s == h) | (lookup(self._slots, s, h) >= 0)
        outside_arc = (g < jnp.minimum(h, m)) | (g > jnp.maximum(h, m))
        is_grandparent = jnp.where(h == 0, j == 0, outside_arc & (g >= 0) & (g <= lengths))

        for name, place, usable in [
            ("arcs", places[0], is_arc),
            ("siblings", places[1], is_arc & is_sibling),
            ("grandparents", places[2], is_arc & is_grandparent),
            ("grand_siblings", places[3], is_arc & is_grandparent & is_sibling),
        ]:
            if name in self.tables:
                factors.append(Entries(name, place, when=usable))
        return factors


def _distinct_candidates(
    candidates: Int[Array, "B N K"], lengths: Int[Array, " B"]
) -> Int[Array, "B N K"]:
    """Empty the slots that hold no possible head, or one that is already listed."""
    _, size, slots = candidates.shape
    candidates = candidates.astype(jnp.int32)
    same = candidates[..., :, None] == candidates[..., None, :]
    repeated: Bool[Array, "B N K"] = (same & jnp.tri(slots, k=-1, dtype=bool)[None, None]).any(-1)
    possible = (
        word_mask(lengths, size)[:, :, None]
        & (candidates >= 0)
        & (candidates <= lengths[:, None, None])
        & (candidates != jnp.arange(size)[None, :, None])
    )
    return jnp.where(possible & ~repeated, candidates, -1)


def _slots(candidates: Int[Array, "B N K"]) -> Int[Array, "B N N"]:
    """`slots[b, d, h]` is the slot of h among d's candidates, or -1."""
    batch, size, _ = candidates.shape
    sentence, dependent, slot = jnp.indices(candidates.shape, jnp.int32, sparse=True)
    absent = jnp.full((batch, size, size), -1, jnp.int32)
    places = absent.at[sentence, dependent, candidates]
    return places.set(slot, mode="drop", wrap_negative_indices=False)
