"""Several trained stages that predict as one, from the mean of their scores."""

import functools
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp

from jaxparse._errors import JaxparseError
from jaxparse._heads import HEADS, Head, Request
from jaxparse._stages.calibration import mean
from jaxparse._stages.stage import Params, Stage
from jaxparse.features._batches import Example
from jaxparse.features._vocabulary import extend
from jaxparse.nn._tokens import Lengths, Mask, States, Tokens


class Ensemble:
    """Its members may differ in their encoders, vocabularies, labels and orders."""

    def __init__(self, stages: Sequence[Stage]) -> None:
        self._stages, recipes = stages, [stage.recipe for stage in stages]
        if len({recipe.units for recipe in recipes}) > 1:
            raise JaxparseError("the parsers of an ensemble must all read words, or all characters")
        heads = [(head, stage.recipe) for stage in stages for head in stage.outputs]
        for head, _ in heads:
            if type(head).average is Head.average:
                raise JaxparseError(f"parsers with a {head.name} head cannot form an ensemble")
        # The search of the highest order, over every kind of part that some member scores.
        self.recipe = max(recipes, key=lambda recipe: len(recipe.decoder.parts)).override(
            {"decoder.parts": [part for recipe in recipes for part in recipe.decoder.parts]},
            {"loss": "margin"} if any(recipe.loss == "margin" for recipe in recipes) else {},
        )
        self.calibration = mean([stage.calibration for stage in stages])
        self.needs = tuple(dict.fromkeys(column for stage in stages for column in stage.needs))
        if len(tags := {recipe.tags for head, recipe in heads if recipe.tags in head.fills}) > 1:
            raise JaxparseError("the parsers of an ensemble must predict the same column of tags")
        recipe = self.recipe.override({"tags": tags.pop()} if tags else {})
        vocabularies = functools.reduce(extend, (stage.vocabularies for stage in stages))
        # A column that one member reads is not predicted by the others.
        kinds = {type(head) for head, _ in heads if set(head.fills).isdisjoint(self.needs)}
        self.outputs = tuple(kind(recipe, vocabularies) for kind in HEADS if kind in kinds)

    @property
    def identity(self) -> tuple[str | None, ...] | None:
        identities = tuple(stage.identity for stage in self._stages)
        return identities if all(identities) else None

    def members(self, params: Sequence[Params]) -> list[tuple[Stage, Params]]:
        return [s.members(own)[0] for s, own in zip(self._stages, params, strict=True)]

    def for_prediction(self, params: Sequence[Params]) -> list[Params]:
        return list(map(Stage.for_prediction, self._stages, params))

    def packs(self, request: Request) -> bool:
        members: list[Stage | Head] = [*self._stages, *self.outputs]
        return all(each.packs(request) for each in members)

    def read(self, texts: Sequence[Any]) -> list[Example]:
        by_sentence = zip(*(stage.read(texts) for stage in self._stages), strict=True)
        return [Example(each[0].length, [e.arrays for e in each]) for each in by_sentence]

    def scores(
        self, params: Sequence[Params], tokens: Sequence[Tokens], lengths: Lengths, mask: Mask
    ) -> tuple[States, dict[str, Any]]:
        states = []
        members: dict[str, list[Any]] = {head.name: [] for head in self.outputs}
        for stage, weights, own in zip(self._stages, params, tokens, strict=True):
            encoded, scores = stage.scores(weights, own, lengths, mask)
            states.append(encoded)
            for head in stage.outputs:
                members.get(head.name, []).append((head, scores[head.name]))
        means = {head.name: head.average(members[head.name]) for head in self.outputs}
        return jnp.concatenate(states, axis=-1), means
