"""The seam between a way of parsing and the code that trains, stores and runs it."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from jaxtyping import Array, Float, PRNGKeyArray

from jaxparse._models.noise import Noise
from jaxparse._recipes import Recipe
from jaxparse._systems.vocabulary import Vocabularies
from jaxparse.treebank import Sentence

Params = dict[str, Any]

# A pytree of one sentence's NumPy arrays, with its `Tokens` as the field `tokens`. Each array's
# first axis is the root and then each token, or is shorter.
Example = Any

# Examples, padded with zeros and stacked. A row of zeros is an empty sentence, with no loss.
Batch = Any


class TrainingSet(NamedTuple):
    examples: list[Example]
    # How many gold trees were out of the search's reach, and were replaced by the nearest ones.
    projectivized: int


class Request(NamedTuple):
    """What a prediction is to give besides the best tree, and what it is to respect."""

    top_k: int | None = None
    confidence: bool = False
    keep_annotated: bool = False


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

    def inputs(self, sentences: Sequence[Sentence], request: Request) -> list[Example]:
        """Examples for `predict`. Unless asked to, they hold nothing of what is to be predicted.

        Raises `JaxparseError` if the request is beyond this system.
        """

    def init(self, key: PRNGKeyArray) -> Params: ...

    def pretrained_params(self, sentences: Sequence[Sentence]) -> Params:
        """The values that take the place of some of `init`'s, given the training sentences."""

    def loss(self, params: Params, batch: Batch, noise: Noise) -> Float[Array, " batch"]: ...

    def predict(self, params: Params, batch: Batch, request: Request) -> Batch: ...

    def annotate(self, sentence: Sentence, prediction: Example, request: Request) -> list[Sentence]:
        """The parses, best first, in one row of `predict`'s result, padding included."""
