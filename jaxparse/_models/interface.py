"""What every graph-based model reads and returns."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, Shaped

# Ids that every input vocabulary reserves.
PADDING, UNKNOWN, ROOT = RESERVED = range(3)

# Three keys of the weights, which where present are not trained like the rest.
CONSTANTS, TRANSFORMER, SPARSE = "constants", "transformer", "sparse"

# The words that make up a part, in the order of its table's axes.
ROLES = {
    "arcs": ("head", "dependent"),
    "siblings": ("head", "sibling", "dependent"),
    "grandparents": ("grandparent", "head", "dependent"),
    "grand_siblings": ("grandparent", "head", "sibling", "dependent"),
}

# For each role, the position of the word that fills it. The arrays broadcast to one shape, so the
# same description serves a dense table, a pruned one, and the few parts of a single tree.
Positions = Mapping[str, Int[Array, " batch *#parts"]]

# One id per position: of a single sentence in NumPy, or of a batch on the device.
Column = Int[Array | np.ndarray, "*batch N"]


class Bag(NamedTuple):
    """A few features for each position, and how often each occurs in the training data."""

    ids: Int[Array | np.ndarray, "*batch N slots"]
    counts: Int[Array | np.ndarray, "*batch N slots"]


class Sizes(NamedTuple):
    """How many ids each input has, and how many classes each output."""

    words: int
    tags: int
    labels: int
    ngrams: int = 0
    morphology: int = 0
    vectors: int = 0
    tagger_classes: int = 0
    types: int = 0


class Tokens(NamedTuple):
    """Sentences as ids, with the root at position 0. At character level, "words" are characters."""

    words: Column
    # The first five characters of each word.
    prefixes: Column
    tags: Column
    # How often each word occurs in the training data.
    counts: Column
    ngrams: Bag | None = None
    morphology: Bag | None = None
    # Rows of the table of pretrained vectors.
    vectors: Column | None = None
    # A transformer's states, or the `Subwords` that they are computed from when it is fine-tuned.
    contextual: Any = None

    @property
    def is_word(self) -> Bool[Array, "batch N"]:
        return jnp.logical_and(self.words != PADDING, self.words != ROOT)

    @property
    def lengths(self) -> Int[Array, " batch"]:
        return self.is_word.sum(axis=-1)


class PartScorer(Protocol):
    """Encoded sentences, as a pytree that can score any of their parts."""

    @property
    def values_per_part(self) -> int:
        """About how many intermediate values it takes to score one part."""

    def score(self, table: str, positions: Positions) -> Float[Array, " batch *parts"]:
        """The scores of parts of the kind that `table` holds."""

    def label(self, heads: Int[Array, "batch N"]) -> Float[Array, "batch N labels"]:
        """The score of each label on each word's arc."""


class Analysis(NamedTuple):
    """What a graph-based model makes of a batch."""

    scorer: PartScorer
    tags: Float[Array, "batch N classes"] | None = None
    # A second model's scores, which are trained apart and added in prediction.
    sparse: PartScorer | None = None


def at(
    values: Shaped[Array, "batch N *features"], positions: Int[Array, " batch *parts"]
) -> Shaped[Array, "batch ..."]:
    """Each sentence's values at its own positions."""
    return jax.vmap(lambda rows, index: jnp.take(rows, index, axis=0, mode="clip"))(
        values, positions
    )
