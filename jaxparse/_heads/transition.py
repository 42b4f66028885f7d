"""What the heads of left-to-right transition systems share: network, loss and search."""

import abc
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxparse._errors import JaxparseError
from jaxparse._heads.base import Context, Encoded, Head, PerSentence, Request
from jaxparse._heads.labels import FORBIDDEN, Labels
from jaxparse._heads.losses import LOSSES, class_loss
from jaxparse._heads.search import Search
from jaxparse._recipes import DecoderConfig, Recipe, TransitionConfig
from jaxparse._transitions.system import Configuration, Derivation, derive, search
from jaxparse.features._characters import Text
from jaxparse.features._vocabulary import ABSENT, Vocabularies, with_root
from jaxparse.nn._actions import ActionMLP, ActionScorer
from jaxparse.nn._dropout import SentenceDropout
from jaxparse.nn._scorers import LabelBiaffine, LabelMLP, biaffine_labels, mlp_labels
from jaxparse.nn._tokens import Column, Ids, Lengths
from jaxparse.treebank import Sentence

# How often exploration takes a wrong action that is behind, but by less than the margin.
BOLDNESS = 0.1


class Scorers(NamedTuple):
    actions: ActionScorer
    label: LabelMLP | LabelBiaffine
    # What training adds to the scores of wrong actions when it chooses its way.
    lure: Float[Array, "batch steps"]


class Gold(NamedTuple):
    # What the system's oracle reads.
    oracle: Any
    # The annotation as it is, projective or not, which the labels are learned on.
    heads: Column
    labels: Column


class TransitionHead(Head):
    """Actions build the tree, and its arcs are labelled afterwards."""

    name, metrics = "transitions", ("uas", "las")
    # How many tokens the system reads in a configuration, and how many actions it has.
    features: int
    actions: int
    explores = False

    def __init__(self, recipe: Recipe, vocabularies: Vocabularies) -> None:
        assert isinstance(recipe.decoder, TransitionConfig)
        self._recipe, self._config = recipe, recipe.decoder
        self.labels = Labels(vocabularies)

    @abc.abstractmethod
    def start(self, lengths: Lengths, size: int, given: Any) -> Configuration:
        """Each sentence's first configuration. In training nothing is given."""

    def scores(self, encoded: Encoded) -> Scorers:
        config, network, states = self._recipe.scorer, encoded.network, encoded.states
        assert states is not None
        (batch, size, _), train, labels = states.shape, encoded.train, len(self.labels.classes)
        mlp = ActionMLP(
            self.features, self.actions, config.mlp_size, config.dropout, name="actions"
        )
        label: LabelMLP | LabelBiaffine
        if config.kind == "mlp":
            label = mlp_labels(network, config.mlp_size, labels, states, states)
        else:
            dropout = SentenceDropout.of(network, config.dropout, batch, train=train)
            label = biaffine_labels(network, config.label_size, labels, states, states, dropout)
        lure = jnp.full((batch, 2 * size - 2), 0.0 if self.explores else -jnp.inf)
        draws = SentenceDropout.of(network, BOLDNESS, batch, train=train).mask("lure", 2 * size - 2)
        lure = lure if draws is None else lure + (draws == 0)
        return Scorers(mlp(states, train=train), label, lure)

    def reachable(self, sentences: Sequence[Sentence]) -> tuple[list[np.ndarray], int]:
        """The given heads, moved where no projective tree has them, and how many trees changed."""
        eisner = Search(DecoderConfig(backend=self._config.backend), self.labels.single_root)
        trees = [with_root(sentence.heads) for sentence in sentences]
        pairs = zip(trees, eisner.reachable(trees), strict=True)
        nearest = [np.where(heads == ABSENT, ABSENT, whole) for heads, whole in pairs]
        return nearest, len(trees) - sum(map(np.array_equal, trees, nearest))

    def loss(self, scores: Scorers, targets: Gold, lengths: Lengths) -> PerSentence:
        """The way is chosen without a gradient, and then all its steps are scored at once."""
        start, frozen = self.start(lengths, targets.heads.shape[1], None), jax.lax.stop_gradient
        way = derive(start, targets.oracle, frozen(scores.actions), lengths, scores.lure)
        by_step = action_loss(scores.actions(way.features), way, self._recipe.loss)
        by_label = self.labels.restrict(scores.label(jnp.maximum(targets.heads, 0)), targets.heads)
        label_loss = class_loss(by_label, targets.labels, lengths, LOSSES[self._recipe.loss].label)
        return by_step.sum(axis=-1) + label_loss

    def given(self, texts: Sequence[Text], request: Request) -> Sequence[Any]:
        refuse_extras(self._recipe, request)
        return [None] * len(texts)

    def predict(self, scores: Scorers, given: Any, context: Context) -> tuple[Any, Ids]:
        """The last configuration, and the labels of its `heads`."""
        lengths, size = context.lengths, context.states.shape[1]
        start = self.start(lengths, size, given)
        beam = search(start, scores.actions, lengths, size, self._config.beam)
        best = jax.tree.map(lambda array: array[:, 0], beam.hypotheses)
        return best, self.labels.best(scores.label(jnp.maximum(best.heads, 0)), best.heads)


def action_loss(
    scores: Float[Array, "batch steps actions"], way: Derivation, loss: str
) -> Float[Array, "batch steps"]:
    """The hinge between the best correct and wrong actions, or else -log P(a correct one)."""
    is_wrong = way.is_legal & ~way.is_correct
    correct, wrong = (jnp.where(mask, scores, FORBIDDEN) for mask in (way.is_correct, is_wrong))
    if loss == "margin":
        by_step = jax.nn.relu(1 + wrong.max(axis=-1) - correct.max(axis=-1))
    else:
        by_step = jax.nn.softplus(jax.nn.logsumexp(wrong, -1) - jax.nn.logsumexp(correct, -1))
    return jnp.where(is_wrong.any(axis=-1), by_step, 0)


def refuse_extras(recipe: Recipe, request: Request) -> None:
    if request != Request():
        raise JaxparseError(
            f"{recipe.name} builds one tree step by step, so it cannot give confidences, scores or "
            "alternatives, or keep annotation; a recipe with the decoder eisner or mst can, such "
            "as default or chinese"
        )
