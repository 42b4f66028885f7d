"""What all systems do alike: read sentences, and run a Flax model on them."""

import functools
from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax
from jaxtyping import PRNGKeyArray

from jaxparse._batching import stack
from jaxparse._models.interface import CONSTANTS, TRANSFORMER, Sizes, Tokens
from jaxparse._models.noise import Noise
from jaxparse._recipes import LstmConfig, Recipe
from jaxparse._systems import characters, segmentation
from jaxparse._systems.contextual import Contextual
from jaxparse._systems.lexicon import Lexicon
from jaxparse._systems.outputs import Outputs
from jaxparse._systems.protocol import Params
from jaxparse._systems.vocabulary import Vocabularies
from jaxparse.treebank import Sentence


class BaseSystem:
    model: nn.Module

    def __init__(
        self, recipe: Recipe, vocabularies: Vocabularies, contextual: Contextual | None
    ) -> None:
        self.recipe = recipe
        self.vocabularies = vocabularies
        self.lexicon = Lexicon(recipe, vocabularies)
        self.outputs = Outputs(recipe, vocabularies)
        self.contextual = contextual

    @functools.cached_property
    def sizes(self) -> Sizes:
        lexicon, encoder = self.lexicon, self.recipe.encoder
        has_tagger = isinstance(encoder, LstmConfig) and encoder.tagger
        classes_per_tag = len(segmentation.PLACES) if lexicon.reader.by_character else 1
        return Sizes(
            words=len(lexicon.words),
            tags=len(lexicon.tags),
            labels=len(self.outputs.labels),
            ngrams=len(lexicon.ngrams),
            morphology=len(lexicon.morphology),
            vectors=len(lexicon.vectors or ()),
            tagger_classes=has_tagger * classes_per_tag * len(self.outputs.tags),
        )

    def read(self, sentences: Sequence[Sentence], *, training: bool = False) -> list[Tokens]:
        encoded = self.lexicon.encode(sentences, training=training)
        if self.contextual is None:
            return encoded
        inputs = self.contextual.inputs(*self._texts(sentences))
        return [t._replace(contextual=given) for t, given in zip(encoded, inputs, strict=True)]

    def pretrained_params(self, sentences: Sequence[Sentence]) -> Params:
        return self.contextual.params(*self._texts(sentences)) if self.contextual else {}

    def init(self, key: PRNGKeyArray) -> Params:
        blank = stack([self.lexicon.blank()], rows=1, width=1)
        if self.contextual:
            blank = blank._replace(contextual=self.contextual.blank_states(size=2))
        variables = self.model.init(key, blank, Noise())
        params = dict(variables["params"])
        if CONSTANTS in variables:
            params[CONSTANTS] = variables[CONSTANTS]
        if self.contextual and self.recipe.pretrained.finetune:
            params[TRANSFORMER] = self.contextual.blank_weights()
        return params

    def apply(self, params: Params, tokens: Tokens, noise: Noise) -> Any:
        """The model's result for a batch."""
        if self.contextual and self.recipe.pretrained.finetune:
            states = self.contextual.states(params[TRANSFORMER], tokens.contextual, noise)
            tokens = tokens._replace(contextual=states)
        constants = jax.lax.stop_gradient(params.get(CONSTANTS, {}))
        return self.model.apply({"params": params, CONSTANTS: constants}, tokens, noise)

    def _texts(
        self, sentences: Sequence[Sentence]
    ) -> tuple[list[Sequence[str]], list[list[bool]] | None]:
        """Each sentence's tokens, and for characters whether a space comes before each."""
        reader = self.lexicon.reader
        spaces = list(map(characters.spaces_before, sentences)) if reader.by_character else None
        return list(map(reader.tokens, sentences)), spaces
