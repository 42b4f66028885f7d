"""The study's neural model: embeddings, a BiLSTM and MLP scorers (its section 3.1)."""

import functools
import operator

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int

from jaxparse._models.interface import PADDING, ROLES, UNKNOWN, Positions, Tokens, at
from jaxparse._models.lstm import BiLSTM
from jaxparse._recipes import LstmConfig

# Bounds a role's term in a hidden layer, so that exp(2 * the sum of four) fits in float32.
TERM_LIMIT = 10.0

Dense = functools.partial(nn.Dense, kernel_init=nn.initializers.glorot_uniform())


@struct.dataclass
class PartMLP:
    """The MLP `output . tanh(sum of one term per role)`, ready to score any parts.

    tanh(a + b) = 1 - 2 / (1 + exp(2a) exp(2b)), so the exponentials are taken once per word,
    which leaves a product and a division for each of the n^2 to n^4 parts.
    """

    factors: dict[str, Float[Array, "batch N hidden"]]
    output: Float[Array, " hidden"]

    def __call__(self, positions: Positions) -> Float[Array, " batch *parts"]:
        factors = (at(factor, positions[role]) for role, factor in self.factors.items())
        product = functools.reduce(operator.mul, factors)
        output = jnp.broadcast_to(self.output, product.shape)
        return self.output.sum() - 2 * (output / (1 + product)).sum(axis=-1)


@struct.dataclass
class NeuralScorer:
    """The `PartScorer` of a `NeuralModel`."""

    tables: dict[str, PartMLP]
    label_heads: Float[Array, "batch N hidden"]
    label_dependents: Float[Array, "batch N hidden"]
    label_kernel: Float[Array, "hidden labels"]
    label_bias: Float[Array, " labels"]

    @property
    def values_per_part(self) -> int:
        return len(self.tables["arcs"].output)

    def score(self, table: str, positions: Positions) -> Float[Array, " batch *parts"]:
        return self.tables[table](positions)

    def label(self, heads: Int[Array, "batch N"]) -> Float[Array, "batch N labels"]:
        hidden = jnp.tanh(at(self.label_heads, heads) + self.label_dependents)
        return hidden @ self.label_kernel + self.label_bias[None, None]


class NeuralModel(nn.Module):
    """One MLP per role over the BiLSTM's states, then one MLP per kind of part over those."""

    config: LstmConfig
    tables: tuple[str, ...]
    words: int
    tags: int
    labels: int

    @nn.compact
    def __call__(self, tokens: Tokens, *, training: bool) -> NeuralScorer:
        size = self.config.mlp_size
        encoder = BiLSTM(self.config.lstm_size, self.config.layers, name="encoder")
        states = encoder(self._embed(tokens, training), tokens.words != PADDING)
        roles = dict.fromkeys(role for table in self.tables for role in ROLES[table])
        in_role = {role: jnp.tanh(Dense(size, name=role)(states)) for role in roles}
        return NeuralScorer(
            tables={table: self._part_mlp(table, in_role) for table in self.tables},
            label_heads=Dense(size, name="label_head", use_bias=False)(states),
            label_dependents=Dense(size, name="label_dependent")(states),
            label_kernel=self.param(
                "label_kernel", nn.initializers.glorot_uniform(), (size, self.labels)
            ),
            label_bias=self.param("label_bias", nn.initializers.zeros, (self.labels,)),
        )

    def _embed(self, tokens: Tokens, training: bool) -> Float[Array, "batch N features"]:
        words, alpha = tokens.words, self.config.word_dropout
        if training and alpha:
            draws = jax.random.uniform(self.make_rng("dropout"), words.shape)
            dropped = tokens.is_word & (draws < alpha / (alpha + tokens.counts))
            words = jnp.where(dropped, UNKNOWN, words)
        init = nn.initializers.variance_scaling(1.0, "fan_out", "uniform")
        embed = functools.partial(nn.Embed, embedding_init=init)
        return jnp.concatenate(
            [
                embed(self.words, self.config.word_size, name="words")(words),
                embed(self.tags, self.config.tag_size, name="tags")(tokens.tags),
            ],
            axis=-1,
        )

    def _part_mlp(self, table: str, in_role: dict[str, Float[Array, "batch N size"]]) -> PartMLP:
        size, factors = self.config.mlp_size, {}
        for role in ROLES[table]:
            # A layer over concatenated roles is a sum of one layer per role, with one bias.
            term = Dense(size, use_bias=role == "dependent", name=f"{table}_{role}")(in_role[role])
            factors[role] = jnp.exp(2 * jnp.clip(term, -TERM_LIMIT, TERM_LIMIT))
        output = self.param(f"{table}_output", nn.initializers.glorot_uniform(), (size, 1))
        return PartMLP(factors, output[:, 0])
