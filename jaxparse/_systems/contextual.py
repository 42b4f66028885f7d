"""A pretrained transformer as one of a model's inputs, frozen or fine-tuned."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt32

from jaxparse._models.interface import CONSTANTS, TRANSFORMER
from jaxparse._models.noise import Noise
from jaxparse._models.transformer import Subwords, TokenEncoder
from jaxparse._pretrained import Encoder
from jaxparse._recipes import LstmConfig, Recipe
from jaxparse._systems.protocol import Params
from jaxparse.treebank import MAX_WORDS

Texts = Sequence[Sequence[str]]
Spaces = Sequence[Sequence[bool]] | None

# So many sentences give the mean and the deviation of the transformer's units.
SAMPLE = 200


class Contextual:
    def __init__(self, recipe: Recipe) -> None:
        assert isinstance(recipe.encoder, LstmConfig)
        config = self._config = recipe.pretrained
        assert config.name is not None
        self.encoder = Encoder.open(
            config.name, revision=config.revision, fingerprint=config.fingerprint
        )
        self._dtype = jnp.dtype(recipe.encoder.dtype)
        self._groups = min(config.groups, self.encoder.config.layers)
        self._module = TokenEncoder(self.encoder.config, self._groups, self._dtype)
        # For fine-tuning the pieces travel in rows, which count towards a sentence's length.
        self._row = 1 if recipe.units == "characters" else 2

    def inputs(self, texts: Texts, spaces: Spaces) -> list[Any]:
        """For each sentence its frozen states, or else the pieces to compute them from."""
        if not self._config.finetune:
            return self._frozen_states(texts, spaces)
        return [
            Subwords(np.pad(ids, (0, -len(ids) % self._row)).reshape(-1, self._row), spans)
            for ids, spans in self.encoder.subwords(
                texts, spaces=spaces, most=self._row * MAX_WORDS
            )
        ]

    def params(self, texts: Texts, spaces: Spaces) -> Params:
        """The values that training starts from."""
        some = slice(None, None, -(-len(texts) // SAMPLE))
        sample = self._frozen_states(texts[some], spaces and spaces[some])
        states = np.concatenate([sentence[1:] for sentence in sample], dtype=np.float32)
        # The floor keeps a sample of a word or two from blowing up the rest.
        mix = {"mean": states.mean(axis=0), "deviation": np.maximum(states.std(axis=0), 0.05)}
        weights = {TRANSFORMER: self.encoder.weights()} if self._config.finetune else {}
        return {CONSTANTS: {"mix": mix}, **weights}

    def states(
        self, weights: Params, subwords: Subwords, noise: Noise
    ) -> Float[Array, "batch N groups hidden"]:
        """Sentence by sentence, so that each one's dropout follows from its own seed."""

        def encode(subwords: Subwords, seed: UInt32[Array, ""] | None) -> Array:
            alone = Subwords(subwords.ids.reshape(1, -1), subwords.spans[None])
            rngs = None if seed is None else {"dropout": jax.random.key(seed)}
            states: Any = self._module.apply(
                {"params": weights}, alone, training=seed is not None, rngs=rngs
            )
            return states[0].astype(jnp.float32)

        return jax.vmap(encode)(subwords, noise.seeds)

    def blank_states(self, size: int) -> Float[np.ndarray, "1 size groups hidden"]:
        return np.zeros((1, size, self._groups, self.encoder.config.hidden), np.float32)

    def blank_weights(self) -> Params:
        blank = Subwords(np.zeros((1, 2), np.int32), np.zeros((1, 2, 2), np.int32))
        shapes = jax.eval_shape(lambda: self._module.init(jax.random.key(0), blank, training=False))
        return jax.tree.map(jnp.zeros_like, shapes["params"])

    def _frozen_states(self, texts: Texts, spaces: Spaces) -> list[np.ndarray]:
        subwords = self.encoder.subwords(texts, spaces=spaces)
        return self.encoder.features(subwords, groups=self._groups, dtype=self._dtype)
