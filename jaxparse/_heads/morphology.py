"""XPOS and FEATS, each as one class for the whole cell."""

from collections.abc import Sequence

import jax
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxparse._heads.base import Context, Encoded, PerSentence, Request, Targets
from jaxparse._heads.losses import class_loss, cross_entropy
from jaxparse._heads.tags import ClassHead, accuracy, best_class, hidden_states
from jaxparse._recipes import Recipe
from jaxparse.evaluation import AttachmentScores
from jaxparse.features._vocabulary import Classes, Vocabularies, count, extend
from jaxparse.nn._dense import Dense
from jaxparse.nn._parts import LabelScores
from jaxparse.nn._tokens import Ids, Lengths
from jaxparse.treebank import Sentence

# The share of each target that is spread over all classes.
SMOOTHING = 0.1


class CellHead(ClassHead):
    """The column `name`, in which `_` is a value like any other.

    A cell's score is its own plus those of the features between its bars, so that a rare
    combination learns from the common ones.
    """

    @classmethod
    def serves(cls, recipe: Recipe) -> bool:
        return cls.name in recipe.tagger.columns and cls.name != recipe.tags

    @classmethod
    def collect(
        cls, recipe: Recipe, sentences: Sequence[Sentence], old: Vocabularies
    ) -> Vocabularies:
        return extend(old, {cls.name: count(c for s in sentences for c in getattr(s, cls.name))})

    def __init__(self, recipe: Recipe, vocabularies: Vocabularies) -> None:
        self._config, self.classes = recipe.tagger, Classes(vocabularies[self.name])
        cells = [name.split("|") for name in self.classes.names]
        features = Classes(dict.fromkeys(feature for cell in cells for feature in cell))
        self._has_feature = np.zeros((len(features), len(cells)), np.float32)
        for id, cell in enumerate(cells):
            self._has_feature[features.encode(cell)[1:], id] = 1
        self.fills = self.metrics = (self.name,) if set(self.classes.names) - {"_"} else ()

    def scores(self, encoded: Encoded) -> LabelScores:
        hidden = hidden_states(self.name, self._config, encoded.with_embeddings())
        features, cells = self._has_feature.shape
        own = Dense(cells, name=f"{self.name}_output")(hidden, encoded.mask)
        by_feature = Dense(features, name=f"{self.name}_features")(hidden, encoded.mask)
        return own + by_feature @ self._has_feature

    def targets(self, sentences: Sequence[Sentence]) -> Targets:
        def cells(sentence: Sentence) -> list[str | None]:
            pairs = zip(getattr(sentence, self.name), sentence.upos, strict=True)
            is_blank = set(getattr(sentence, self.name)) == {"_"}
            return [None if is_blank and tag == "_" else cell for cell, tag in pairs]

        return Targets([self.classes.encode(cells(sentence)) for sentence in sentences])

    def loss(self, scores: LabelScores, targets: Ids, lengths: Lengths) -> PerSentence:
        return self._config.column_weight * class_loss(scores, targets, lengths, _smoothed)

    def predict(self, scores: LabelScores, given: None, context: Context) -> Ids:
        return best_class(scores)

    def write(self, text: Sentence, prediction: np.ndarray, request: Request) -> list[Sentence]:
        cells = self.classes.decode(prediction[1 : len(text) + 1].tolist())
        if request.keep_annotated and set(given := getattr(text, self.name)) != {"_"}:
            # Where the column is in use, a tagged word's `_` is annotation too.
            words = zip(given, text.upos, cells, strict=True)
            cells = [new if old == tag == "_" else old for old, tag, new in words]
        return [text.with_columns(**{self.name: cells})]

    def measure(
        self, gold: Sequence[Sentence], parsed: Sequence[Sentence], official: AttachmentScores
    ) -> dict[str, float]:
        return {self.name: accuracy(self.name, gold, parsed)}


def _smoothed(
    scores: Float[Array, "*words classes"], is_gold: Bool[Array, "*words classes"]
) -> Float[Array, "*words"]:
    evenly = jax.nn.logsumexp(scores, axis=-1) - scores.mean(axis=-1)
    return (1 - SMOOTHING) * cross_entropy(scores, is_gold) + SMOOTHING * evenly


class XposHead(CellHead):
    name = "xpos"


class FeatsHead(CellHead):
    name = "feats"
