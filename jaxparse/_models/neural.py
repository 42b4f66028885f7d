"""The neural graph-based model: embeddings, a BiLSTM and scorers."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxparse._models.embeddings import embed
from jaxparse._models.interface import PADDING, RESERVED, ROLES, SPARSE, Analysis, Sizes, Tokens
from jaxparse._models.lstm import LSTM, BiLSTM
from jaxparse._models.noise import Noise
from jaxparse._models.scorers import Dense, States, biaffine_scorer, hidden_layer, mlp_scorer
from jaxparse._models.sparse import SparseModel
from jaxparse._recipes import LstmConfig, Recipe, SparseConfig


class Network(nn.Module):
    """What the neural models share: the encoder, and the tagger on top of it."""

    recipe: Recipe
    sizes: Sizes

    @property
    def config(self) -> LstmConfig:
        assert isinstance(self.recipe.encoder, LstmConfig)
        return self.recipe.encoder

    @nn.nowrap
    def encode(self, tokens: Tokens, noise: Noise) -> States:
        config = self.config
        encoder = BiLSTM(
            config.lstm_size, config.dropout, config.dtype, config.layers, name="encoder"
        )
        return encoder(
            embed(self.recipe, self.sizes, tokens, noise), tokens.words != PADDING, noise
        )

    @nn.nowrap
    def tag(self, states: States, noise: Noise) -> Float[Array, "batch N classes"] | None:
        if not self.sizes.tagger_classes:
            return None
        hidden = hidden_layer("tagger", self.config.mlp_size, states, noise, self.config.dropout)
        return Dense(self.sizes.tagger_classes, name="tagger_output")(hidden)


class NeuralModel(Network):
    """The study's model (its section 3.1), and with other settings every later graph-based one."""

    @nn.compact
    def __call__(self, tokens: Tokens, noise: Noise) -> Analysis:
        config, labels = self.config, self.sizes.labels
        encoded = self.encode(tokens, noise)
        states = dict.fromkeys(ROLES["grand_siblings"], encoded)
        if config.pointer_size:
            # Left to right, each token points at its head. The decoder LSTM never sees earlier
            # choices, so all arcs are scored (Fernández-González and Gómez-Rodríguez 2019).
            decoder = LSTM(config.pointer_size, config.dropout, config.dtype, name="decoder")
            states["dependent"] = decoder(encoded, tokens.words != PADDING, noise)

        tables = ("arcs",) if self.recipe.loss == "heads" else ("arcs", *self.recipe.decoder.parts)
        if config.scorer == "mlp":
            scorer = mlp_scorer(self, config, tables, states, labels)
        else:
            scorer = biaffine_scorer(self, config, tables, states, labels, noise)
        tags = self.tag(encoded, noise)
        if not config.sparse_bits:
            return Analysis(scorer, tags)

        sizes = self.sizes
        if tags is not None:  # Sparse features need tags, and predicted ones will do.
            predicted = len(RESERVED) + tags.argmax(axis=-1)
            tokens = tokens._replace(tags=jnp.where(tokens.is_word, predicted, tokens.tags))
            sizes = sizes._replace(tags=len(RESERVED) + sizes.tagger_classes)
        sparse = SparseModel(SparseConfig(hash_bits=config.sparse_bits), sizes, name=SPARSE)
        return Analysis(scorer, tags, sparse(tokens, noise).scorer)
