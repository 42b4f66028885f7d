"""The seam between a way of parsing and the code that trains, stores and runs it."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from jaxtyping import Array, Float, PRNGKeyArray

from jaxparse._recipes import Recipe
from jaxparse._systems.vocabulary import Vocabularies
from jaxparse.treebank import Sentence

Params = Any

# A pytree of one sentence's NumPy arrays. They share their first axis: the root, then each token.
Example = Any

# Examples, padded with zeros and stacked. A row of zeros is an empty sentence, with no loss.
Batch = Any


class TrainingSet(NamedTuple):
    examples: list[Example]
    # How many gold trees were out of the search's reach, and were replaced by the nearest ones.
    projectivized: int


class System(Protocol):
    """Sentences to arrays, pure functions on arrays, and arrays back to sentences."""

    @property
    def recipe(self) -> Recipe: ...

    @property
    def vocabularies(self) -> Vocabularies: ...

    @property
    def breaks(self) -> tuple[int, ...]:
        """Lengths past which the method changes, so that no bucket may span one."""

    def cost(self, width: int) -> int:
        """The memory that a sentence padded to this length needs, in cells of a score table.

        Raises `JaxparseError` if that is too much to attempt.
        """

    def training_set(self, sentences: Sequence[Sentence]) -> TrainingSet:
        """Examples for `loss`, from annotated sentences."""

    def inputs(self, sentences: Sequence[Sentence]) -> list[Example]:
        """Examples for `predict`. They hold nothing of what is to be predicted."""

    def init(self, key: PRNGKeyArray) -> Params: ...

    def loss(self, params: Params, batch: Batch, key: PRNGKeyArray) -> Float[Array, " batch"]: ...

    def predict(self, params: Params, batch: Batch) -> Batch: ...

    def annotate(self, sentence: Sentence, prediction: Example) -> Sentence:
        """The sentence with one row of `predict`'s result, padding included, written into it."""
