"""What a head has to do."""

import abc
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxparse._recipes import Recipe
from jaxparse.evaluation import AttachmentScores
from jaxparse.features._packing import Packed
from jaxparse.features._vocabulary import Vocabularies
from jaxparse.nn._tokens import Lengths, Mask, States, Tokens
from jaxparse.treebank import Sentence

PerSentence = Float[Array, " batch"]
Module = TypeVar("Module", bound=nn.Module)


class Request(NamedTuple):
    """What a prediction is to give besides the best tree, and what it is to respect."""

    top_k: int | None = None
    confidence: bool = False
    keep_annotated: bool = False
    # The scores and states behind the tree.
    analysis: bool = False


class Encoded(NamedTuple):
    """A batch inside the network."""

    network: nn.Module
    tokens: Tokens
    lengths: Lengths
    mask: Mask
    # None for a model without an encoder.
    states: States | None
    train: bool
    # Those of the earlier heads, by name.
    scores: Mapping[str, Any]
    # The encoder's input.
    embedded: States | None = None

    def with_embeddings(self) -> "Encoded":
        """For what depends on a word's own spelling more than on its context."""
        assert self.states is not None
        assert self.embedded is not None
        return self._replace(states=jnp.concatenate([self.states, self.embedded], axis=-1))

    def inline(self, module: Module) -> Module:
        """The module, with its weights among the network's own, as stored models have them."""
        nn.share_scope(self.network, module)
        return module


class Context(NamedTuple):
    """A batch in prediction."""

    lengths: Lengths
    states: States
    request: Request
    # Those of the earlier heads, by name.
    predictions: Mapping[str, Any]
    # Whether this run of a program that can give confidences needs them.
    needs_confidence: Bool[Array, ""] | bool = True


class Targets(NamedTuple):
    """A pytree of arrays for each training sentence."""

    arrays: Sequence[Any]
    # How many gold trees were out of the search's reach, and were replaced by the nearest ones.
    projectivized: int = 0


class Head(abc.ABC):
    """Sentences to arrays, pure functions on batches of those, and arrays back to sentences.

    A sentence's arrays start with the root and run along its tokens, unless they are `Along`
    another axis. Under `units=text`, windows of running text take the place of sentences.
    """

    name: str
    # The columns that it predicts. With none it is left out, and if later heads predict them all
    # it only adds its loss.
    fills: tuple[str, ...]
    # The dev scores that can choose the best epoch.
    metrics: tuple[str, ...]
    # Lengths past which its method changes, so that no bucket may span one.
    breaks: tuple[int, ...] = ()
    # Whether its `log_odds` cover heads and labels, without which a stage gives no confidences.
    rates_heads = False
    # Whether its search steps through an LSTM, which no kernel can then stand in for.
    steps_lstm = False

    @staticmethod
    @abc.abstractmethod
    def serves(recipe: Recipe) -> bool: ...

    @staticmethod
    @abc.abstractmethod
    def collect(recipe: Recipe, sentences: Sequence[Sentence], old: Vocabularies) -> Vocabularies:
        """The vocabularies so far, with its own added or extended."""

    @abc.abstractmethod
    def __init__(self, recipe: Recipe, vocabularies: Vocabularies) -> None: ...

    @abc.abstractmethod
    def scores(self, encoded: Encoded) -> Any:
        """Its layers' result. This runs inside the network's `nn.compact` call."""

    @abc.abstractmethod
    def targets(self, sentences: Sequence[Any], /) -> Targets: ...

    @abc.abstractmethod
    def loss(self, scores: Any, targets: Any, lengths: Lengths) -> PerSentence: ...

    @abc.abstractmethod
    def predict(self, scores: Any, given: Any, context: Context) -> Any: ...

    @abc.abstractmethod
    def write(self, text: Any, prediction: Any, request: Request) -> list[Any]:
        """The sentence with one row of a prediction, padding included; or several, best first."""

    def given(self, texts: Sequence[Any], request: Request) -> Sequence[Any]:
        """The arrays that constrain each prediction. Refuses a request that is beyond it."""
        return [None] * len(texts)

    def log_odds(self, text: Any, prediction: Any, request: Request, rank: int) -> dict[str, Any]:
        """Along the words, how sure it is of each `head`, `label` or `tag` in one of its parses."""
        return {}

    def compiles_confidence(self) -> bool:
        """Whether its log-odds add so little to compiling that every program should have them."""
        return False

    def packs(self, request: Request) -> bool:
        """Whether `predict_packed` can serve this request."""
        return False

    def predict_packed(self, scores: Any, given: Any, context: Context, packed: Packed) -> Any:
        """As `predict`, from rows of several sentences. This will do if each token stands alone."""
        return jax.tree.map(packed.split, self.predict(scores, given, context))

    def measure(
        self, gold: Sequence[Sentence], parsed: Sequence[Sentence], official: AttachmentScores
    ) -> dict[str, float]:
        """Its `metrics`, in percent."""
        return {name: getattr(official, name) for name in self.metrics}

    def cost(self, width: int) -> int:
        """The memory for a sentence of this padded length, in cells of a score table."""
        return width

    def average(self, members: Sequence[tuple[Any, Any]]) -> Any:
        """The mean of the scores of such heads, which may have other classes, for an ensemble."""
        raise NotImplementedError
