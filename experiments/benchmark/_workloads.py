"""The decoding problems that are measured, and jaxparse's way of solving each."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np

from jaxparse import decoders
from jaxparse.decoders import PrunedScores, Scores

OURS = "jaxparse"
SCAN = "jaxparse, scan"
TOP_K = 5
CANDIDATES = 10

# Of the first 64 sentences in the dev set of UD Swedish-Talbanken 2.5.
REAL_LENGTHS = (
    *(19, 8, 33, 24, 12, 28, 46, 30, 20, 28, 15, 46, 34, 38, 20, 10, 24, 23, 27, 64, 9, 25),
    *(24, 19, 17, 22, 30, 34, 18, 8, 36, 24, 9, 9, 13, 21, 18, 19, 41, 35, 25, 20, 30, 32),
    *(36, 15, 40, 27, 35, 29, 12, 19, 6, 36, 34, 12, 10, 9, 8, 26, 18, 31, 15, 26),
)

_ORDERS = {
    "first-order": (),
    "non-projective": (),
    "sibling": ("siblings",),
    "grandparent": ("grandparents",),
    "third-order": ("siblings", "grandparents", "grand_siblings"),
}
_AXES = {"arcs": 2, "siblings": 3, "grandparents": 3, "grand_siblings": 4}


@dataclass(frozen=True)
class Workload:
    """One function on a batch of sentences, with one root and normal random scores.

    Attributes:
        model: "non-projective", or the order of a projective model.
        function: The name of a decoder's function.
        pruned: Whether each word has only `CANDIDATES` possible heads.
        ragged: Whether the sentences have `REAL_LENGTHS`, rather than all `words`.
    """

    model: str
    function: str
    sentences: int
    words: int
    pruned: bool = False
    ragged: bool = False

    @property
    def operation(self) -> str:
        return f"{'pruned ' * self.pruned}{self.model} {self.function}"

    @property
    def size(self) -> str:
        return f"{self.sentences} x {'real' if self.ragged else self.words}"

    @property
    def lengths(self) -> np.ndarray:
        lengths = REAL_LENGTHS[: self.sentences] if self.ragged else [self.words] * self.sentences
        return np.minimum(lengths, self.words).astype(np.int32)

    def __str__(self) -> str:
        return f"{self.operation} at {self.size}"

    def tables(self) -> dict[str, np.ndarray]:
        """The scores, by their names in `Scores`. They are the same at every call."""
        rng = np.random.default_rng(0)
        size = self.words + 1
        tables = {
            name: rng.standard_normal((self.sentences, *self._shape(name)), np.float32)
            for name in ("arcs", *_ORDERS[self.model])
        }
        if "siblings" in tables and not self.pruned:
            # SuPar has no score for a first child, so that it can solve the same problem.
            tables["siblings"][:, range(size), range(size)] = 0
        return tables

    def scores(self) -> Scores | PrunedScores:
        tables = jax.device_put(self.tables())
        if not self.pruned:
            return Scores(**tables)
        arcs = replace(self, model="first-order", pruned=False).tables()["arcs"]
        return PrunedScores(decoders.prune(arcs, k=CANDIDATES), **tables)

    def ours(self, backend: str = "auto") -> Callable[[], Any]:
        """The public function as a user calls it, input checks included."""
        decoder = decoders.mst if self.model == "non-projective" else decoders.eisner
        function = getattr(decoder, self.function)
        if self.function == "sample":
            function = functools.partial(function, jax.random.key(0))
        elif self.function == "top_k":
            function = functools.partial(function, k=TOP_K)
        lengths = jax.device_put(self.lengths)
        return functools.partial(function, self.scores(), lengths, backend=backend)

    def _shape(self, table: str) -> tuple[int, ...]:
        size = self.words + 1
        if not self.pruned:
            return (size,) * _AXES[table]
        slots = (CANDIDATES,) * (2 if table.startswith("grand") else 1)
        return (size, *slots, size) if table.endswith("siblings") else (size, *slots)


def sized(workloads: list[Workload], trial: bool) -> list[Workload]:
    """The workloads as they are, or for a trial, each operation once at a tiny size."""
    tiny = (replace(workload, sentences=2, words=5, ragged=False) for workload in workloads)
    return list(dict.fromkeys(tiny)) if trial else workloads
