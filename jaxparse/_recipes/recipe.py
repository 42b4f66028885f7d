"""A whole recipe, and which of its settings go together."""

from collections.abc import Iterator
from typing import Annotated, Literal, Self

import pydantic
from pydantic import Field

from jaxparse._errors import RecipeError
from jaxparse._recipes.catalogue import RECIPES
from jaxparse._recipes.sections import (
    DecoderConfig,
    LstmConfig,
    PointerConfig,
    PretrainedConfig,
    Section,
    SparseConfig,
    TrainingConfig,
)
from jaxparse._recipes.settings import Settings, apply, explain, flatten

# What may differ when a trained model is run, and besides that when it is trained further.
_RUN_SETTINGS = (
    "decoder.exact_up_to",
    "decoder.candidates",
    "decoder.beam",
    "encoder.sparse_weight",
    "encoder.dtype",
    "pretrained.name",
)
_TRAINING_SETTINGS = ("name", "training.", "pretrained.learning_rate", "pretrained.warmup_steps")
_INHERITED = (
    "encoder.vectors",
    "encoder.vector_size",
    "pretrained.name",
    "pretrained.revision",
    "pretrained.fingerprint",
)


class Recipe(Section):
    """Everything that determines a parser, apart from its data.

    >>> recipe = Recipe.named("lstm2-fo").override(["loss=crf", "encoder.layers=3"])
    >>> recipe.loss, recipe.encoder.layers
    ('crf', 3)
    """

    name: str
    units: Literal["words", "characters"] = "words"
    inputs: Literal["words", "tags"] = "tags"
    tags: Literal["upos", "xpos"] = "upos"
    encoder: Annotated[LstmConfig | SparseConfig, Field(discriminator="kind")] = LstmConfig()
    pretrained: PretrainedConfig = PretrainedConfig()
    decoder: Annotated[DecoderConfig | PointerConfig, Field(discriminator="kind")] = DecoderConfig()
    loss: Literal["margin", "crf", "heads"] = "margin"
    training: TrainingConfig = TrainingConfig()

    @classmethod
    def named(cls, name: str) -> Self:
        """A recipe of the manual, such as `default`, `chinese` or `lstm2-so`."""
        if name not in RECIPES:
            raise RecipeError(f"unknown recipe {name!r}; choose from {', '.join(RECIPES)}")
        return cls(name=name).override(RECIPES[name])

    def override(self, settings: Settings, *more: Settings) -> Self:
        """A copy with other values, given as `KEY=VALUE` strings or as a mapping.

        Keys are dotted paths, and a mapping may also be nested. `encoder=sparse` is short for
        `encoder.kind=sparse`, and `pretrained=NAME` for `pretrained.name=NAME`. Of several
        groups of settings the later ones win, and only the result has to be valid.
        """
        fields = self.model_dump()
        for each in (settings, *more):
            apply(fields, each)
        try:
            return self.model_validate(fields)
        except pydantic.ValidationError as error:
            raise RecipeError("; ".join(map(explain, error.errors()))) from None

    @pydantic.model_validator(mode="after")
    def _refuse_conflicts(self) -> Self:
        for conflict in _conflicts(self):
            raise ValueError(conflict)
        return self


def _conflicts(recipe: Recipe) -> Iterator[str]:
    encoder, decoder = recipe.encoder, recipe.decoder
    by_character = recipe.units == "characters"
    if by_character and recipe.inputs == "tags":
        yield "a character-level recipe predicts tags, and cannot read them; use --inputs words"
    if isinstance(encoder, SparseConfig):
        if recipe.pretrained.name:
            yield "a pretrained encoder needs a neural recipe, and this one is sparse"
        if by_character:
            yield "the sparse encoder reads words, not characters"
    elif by_character and encoder.sparse_bits:
        yield "encoder.sparse_bits needs units=words"

    if isinstance(decoder, PointerConfig):
        if not (by_character and isinstance(encoder, LstmConfig) and encoder.pointer_size):
            yield "the pointer decoder needs units=characters and an encoder.pointer_size"
        elif (recipe.loss, encoder.scorer) != ("heads", "biaffine"):
            yield "the pointer decoder needs loss=heads and encoder.scorer=biaffine"
        return
    if by_character and isinstance(encoder, LstmConfig) and not encoder.tagger:
        yield f"decoding characters with {decoder.kind} needs encoder.tagger, which finds the words"
    adds_sparse = isinstance(encoder, LstmConfig) and encoder.sparse_bits
    if recipe.loss == "heads" and decoder.parts and not adds_sparse:
        yield "loss=heads trains arcs only; for decoder.parts, set loss=crf or loss=margin"


def differences(first: Recipe, second: Recipe) -> list[str]:
    """The keys whose values differ."""
    before, after = flatten(first.model_dump()), flatten(second.model_dump())
    return [key for key in after | before if before.get(key) != after.get(key)]


def override_search(recipe: Recipe, settings: Settings) -> Recipe:
    """Override only what a trained model's weights do not depend on."""
    changed = recipe.override(settings)
    allowed = [key for key in _RUN_SETTINGS if flatten(recipe.model_dump()).get(key) is not None]
    _allow_only(recipe, changed, allowed)
    return changed


def continue_from(trained: Recipe, recipe: Recipe) -> Recipe:
    """The recipe with what training filled in before, if the trained weights fit it."""
    known, given = flatten(trained.model_dump()), flatten(recipe.model_dump())
    inherited = {key: known[key] for key in _INHERITED if key in given and key in known}
    recipe = recipe.override({key: value for key, value in inherited.items() if not given[key]})
    keys = [key for key, value in known.items() if value is not None]
    free = [key for key in keys if key in _RUN_SETTINGS or key.endswith("dropout")]
    if trained.units == "words" and not trained.decoder.parts:  # Arc scores serve any of them.
        free += ["decoder.kind", "loss"]
    _allow_only(trained, recipe, [*free, *_TRAINING_SETTINGS])
    return recipe


def _allow_only(trained: Recipe, changed: Recipe, allowed: list[str]) -> None:
    for key in differences(trained, changed):
        if not key.startswith(tuple(allowed)):
            names = ", ".join(f"{name}*" if name.endswith(".") else name for name in allowed)
            raise RecipeError(f"{key} cannot change after training; only these can: {names}")
    if trained.pretrained.name and not changed.pretrained.name:
        raise RecipeError("pretrained.name cannot be removed after training")
