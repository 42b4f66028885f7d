"""Token ids to the BiLSTM's input."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxparse._models.interface import CONSTANTS, PADDING, UNKNOWN, Bag, Column, Sizes, Tokens
from jaxparse._models.noise import Noise
from jaxparse._recipes import LstmConfig, Recipe

Embedded = Float[Array, "batch N size"]


def embed(recipe: Recipe, sizes: Sizes, tokens: Tokens, noise: Noise) -> Embedded:
    """Every kind of input side by side. The tables belong to the module that calls this."""
    config = recipe.encoder
    assert isinstance(config, LstmConfig)

    def table(name: str, rows: int, size: int) -> nn.Embed:
        if config.scorer == "mlp":  # The study's, after Kiperwasser and Goldberg.
            init = nn.initializers.variance_scaling(1.0, "fan_out", "uniform")
        else:
            init = nn.initializers.normal(0.1)
        return nn.Embed(rows, size, embedding_init=init, name=name)

    def forget(site: str, alpha: float, bag: Bag, substitute: int) -> Array:
        """Rare symbols often go missing in training, as they do in new text."""
        if noise.seeds is None or not alpha:
            return jnp.asarray(bag.ids)
        draws = noise.uniform(site, *bag.ids.shape[1:])
        dropped = (bag.counts > 0) & (draws < alpha / (alpha + bag.counts))
        return jnp.where(dropped, substitute, bag.ids)

    def add_up(name: str, rows: int, size: int, bag: Bag) -> Embedded:
        ids = forget(name, config.feature_dropout, bag, PADDING)
        return table(name, rows, size)(ids).sum(axis=-2, where=(ids > UNKNOWN)[..., None])

    words = forget("words", config.word_dropout, Bag(tokens.words, tokens.counts), UNKNOWN)
    inputs = {"words": table("words", sizes.words, config.word_size)(words)}
    if tokens.vectors is not None:
        inputs["vectors"] = FrozenVectors(sizes.vectors, config, name="vectors")(tokens.vectors)
    if tokens.ngrams is not None:
        inputs["ngrams"] = add_up("ngrams", sizes.ngrams, config.ngram_size, tokens.ngrams)
    if recipe.inputs == "tags" or not (config.tagger or recipe.units == "characters"):
        inputs["tags"] = table("tags", sizes.tags, config.tag_size)(tokens.tags)
    if tokens.morphology is not None:
        inputs["tags"] += add_up("morphology", sizes.morphology, config.tag_size, tokens.morphology)
    if tokens.contextual is not None:
        mix = LayerMix(recipe.pretrained.size, config.dropout, name="mix")
        inputs["contextual"] = mix(tokens.contextual, noise)
    kept = [
        noise.drop_positions(f"embedded {name}", config.embedding_dropout, values)
        for name, values in inputs.items()
    ]
    return jnp.concatenate(kept, axis=-1)


class FrozenVectors(nn.Module):
    """Pretrained vectors, under a learned projection."""

    rows: int
    config: LstmConfig

    @nn.compact
    def __call__(self, ids: Column) -> Embedded:
        shape = (self.rows, self.config.vector_size)
        table = self.variable(CONSTANTS, "table", jnp.zeros, shape, jnp.float16).value
        return nn.Dense(self.config.word_size)(table[ids].astype(jnp.float32))


class LayerMix(nn.Module):
    """A learned mix of a transformer's layers, projected to `size`."""

    size: int
    dropout: float

    @nn.compact
    def __call__(self, layers: Float[Array, "batch N groups hidden"], noise: Noise) -> Embedded:
        # A few units of these models are a hundred times the rest, and would drown them.
        mean = self.variable(CONSTANTS, "mean", jnp.zeros, layers.shape[2:]).value
        deviation = self.variable(CONSTANTS, "deviation", jnp.ones, layers.shape[2:]).value
        weights = jax.nn.softmax(self.param("weights", nn.initializers.zeros, layers.shape[2:3]))
        scaled = (layers - mean[None, None]) * (weights[:, None] / deviation)[None, None]
        mixed = scaled.sum(axis=2)
        if (mask := noise.mask("mix", self.dropout, *mixed.shape[1:])) is not None:
            mixed *= mask
        # Adam moves all of a unit's many weights at once, so the output is scaled down.
        return nn.Dense(self.size)(mixed) / 4
