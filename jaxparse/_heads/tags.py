"""One tag for each word."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Float, Int

from jaxparse._heads.base import Context, Encoded, Head, PerSentence, Request, Targets
from jaxparse._heads.losses import class_loss
from jaxparse._heads.odds import certain_where_given, class_log_odds
from jaxparse._recipes import Recipe
from jaxparse._recipes.sections import TaggerConfig
from jaxparse.features._vocabulary import Classes, Vocabularies, count, extend
from jaxparse.nn._combined import align
from jaxparse.nn._dropout import SentenceDropout
from jaxparse.nn._parts import LabelScores
from jaxparse.nn._scorers import Dense, hidden_layer
from jaxparse.nn._tokens import AnyArray, Ids, Lengths, States
from jaxparse.treebank import Sentence


class Tags(NamedTuple):
    ids: Int[AnyArray, "*batch N"]
    log_odds: Float[AnyArray, "*batch N"] | None = None


class ClassHead(Head):
    """One of `classes` for each token, whatever the other tokens get."""

    classes: Classes

    def loss(self, scores: LabelScores, targets: Ids, lengths: Lengths) -> PerSentence:
        return class_loss(scores, targets, lengths)

    def packs(self, request: Request) -> bool:
        return True

    def average(self, members: Sequence[tuple["ClassHead", Any]]) -> LabelScores:
        ids = (tuple(head.classes.encode(self.classes.names)[1:].tolist()) for head, _ in members)
        return jnp.stack(list(map(align, [scores for _, scores in members], ids))).mean(axis=0)


class TagHead(ClassHead):
    name = "tags"

    @staticmethod
    def serves(recipe: Recipe) -> bool:
        return recipe.tagger.enabled and (recipe.units, recipe.inputs) == ("words", "words")

    @staticmethod
    def collect(recipe: Recipe, sentences: Sequence[Sentence], old: Vocabularies) -> Vocabularies:
        tags = (tag for sentence in sentences for tag in getattr(sentence, recipe.tags))
        return extend(old, {"predicted_tags": count(tag for tag in tags if tag != "_")})

    def __init__(self, recipe: Recipe, vocabularies: Vocabularies) -> None:
        self._config, self._column = recipe.tagger, recipe.tags
        self.classes = Classes(vocabularies["predicted_tags"])
        self.fills = (self._column,) if self.classes else ()
        self.metrics = ("upos",) if "upos" in self.fills else ()

    def scores(self, encoded: Encoded) -> LabelScores:
        return classify("tagger", len(self.classes), self._config, encoded)

    def targets(self, sentences: Sequence[Sentence]) -> Targets:
        return Targets([self.classes.encode(getattr(s, self._column)) for s in sentences])

    def predict(self, scores: LabelScores, given: None, context: Context) -> Tags:
        ids = best_class(scores)
        return Tags(ids, class_log_odds(scores, ids) if context.request.confidence else None)

    def write(self, text: Sentence, prediction: Tags, request: Request) -> list[Sentence]:
        tags = self.classes.decode(prediction.ids[1 : len(text) + 1].tolist())
        if request.keep_annotated:
            pairs = zip(getattr(text, self._column), tags, strict=True)
            tags = [tag if given == "_" else given for given, tag in pairs]
        return [text.with_columns(**{self._column: tags})]

    def log_odds(self, text: Any, prediction: Tags, request: Request, rank: int) -> dict[str, Any]:
        assert prediction.log_odds is not None
        kept = getattr(text, self._column, ()) if request.keep_annotated else ()
        return {"tag": certain_where_given(prediction.log_odds, kept)}


def classify(name: str, classes: int, config: TaggerConfig, encoded: Encoded) -> LabelScores:
    """Each token's scores, from one hidden layer."""
    return Dense(classes, name=f"{name}_output")(hidden_states(name, config, encoded), encoded.mask)


def best_class(scores: LabelScores) -> Ids:
    """`argmax`, in a form that XLA vectorises on a CPU."""
    is_lower = scores < scores.max(axis=-1, keepdims=True)
    ids = jax.lax.broadcasted_iota(jnp.float32, scores.shape, scores.ndim - 1)
    return jnp.where(is_lower, jnp.inf, ids).min(axis=-1).astype(jnp.int32)


def hidden_states(name: str, config: TaggerConfig, encoded: Encoded) -> States:
    network, states = encoded.network, encoded.states
    assert states is not None
    dropout = SentenceDropout.of(network, config.dropout, len(states), train=encoded.train)
    return hidden_layer(name, config.mlp_size, states, dropout, encoded.mask)


def accuracy(
    column: str, gold: Sequence[Sentence], parsed: Sequence[Sentence], ignored: str | None = None
) -> float:
    """In percent of the gold words. A cell that is `ignored` is always right."""
    cells = ([cell for s in side for cell in getattr(s, column)] for side in (gold, parsed))
    are_right = [expected in (found, ignored) for expected, found in zip(*cells, strict=True)]
    return 100 * sum(are_right) / len(are_right)
