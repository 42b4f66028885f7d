"""Training that goes on from a model, and must not leave it worse than it was."""

import dataclasses
import itertools
import math
from typing import NamedTuple

import numpy as np

from jaxparse._checkpoint.loading import load
from jaxparse._errors import JaxparseError
from jaxparse._recipes import Recipe, continue_from, stage_recipes
from jaxparse._runtime.prediction import Predictor
from jaxparse._sharing.locations import Location, opened
from jaxparse._stages import Params, Stage
from jaxparse._training.dev import DevSet
from jaxparse._training.progress import Progress
from jaxparse.nn._tokens import UNKNOWN
from jaxparse.treebank import Sentence


class StartingModel(NamedTuple):
    """One stage of it, under the new recipe, and the learning rate that it was trained at."""

    stage: Stage
    weights: Params
    learning_rate: float

    def cannot_have_seen(self, sentence: Sentence) -> bool:
        units, known = self.stage.inputs.units, self.stage.inputs.words
        return any(units.normalise(token) not in known for token in units.tokens(sentence))

    def dev_set(self, dev: list[Sentence], report: Progress) -> DevSet:
        """With its own vocabularies, so that its scores are what `evaluate` gives for it."""
        return DevSet(Predictor(self.stage), dev, dataclasses.replace(report, enabled=False))

    def scores(self, dev: list[Sentence], report: Progress) -> dict[str, float]:
        return self.dev_set(dev, report).measure(self.weights) if dev else {}

    def rate_share(self, tokens: float) -> float:
        """A few sentences at the full rate would overwrite what many had taught.

        A rate that the user chose for this run is taken as it is.
        """
        if self.stage.recipe.training.learning_rate != self.learning_rate:
            return 1.0
        return min(1.0, math.sqrt(tokens / sum(self.stage.vocabularies["words"].values())))

    def weights_for(self, grown: Stage) -> Params:
        """New symbols start as what they were until now: unknown, or in a bag, left out."""
        weights, inputs = dict(self.weights), grown.inputs
        for name, vocabulary in {"words": inputs.words, "tags": inputs.tags, **inputs.bags}.items():
            if name in weights:
                table = weights[name]["embedding"]
                row = table[UNKNOWN] * (name not in inputs.bags)
                new = np.tile(row, (len(vocabulary) - len(table), 1))
                weights[name] = {"embedding": np.concatenate([table, new])}
        return weights


def starting_models(recipe: Recipe, init: Location) -> list[StartingModel]:
    name = recipe.pretrained.name
    with opened(init) as source:
        models = list(itertools.chain(*load(source, {"pretrained.name": name} if name else {})))
    trained = models[-1][0].recipe
    if len(models) > len(stage_recipes(trained)):
        raise JaxparseError(f"{init} holds {len(models)} models; training can go on from one only")
    return [
        StartingModel(
            Stage(each, old.vocabularies, old.calibration if each.loss == old.recipe.loss else {}),
            weights,
            old.recipe.training.learning_rate,
        )
        for each, (old, weights) in zip(
            stage_recipes(continue_from(trained, recipe)), models, strict=True
        )
    ]
