"""States to the scores of parts and labels: by MLPs as in the study, or by products."""

import functools
import operator
from collections.abc import Mapping

import flax.linen as nn
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int

from jaxparse._models.interface import ROLES, Positions, at
from jaxparse._models.noise import Noise
from jaxparse._recipes import LstmConfig

States = Float[Array, "batch N size"]

# Bounds a role's term in a hidden layer, so that exp(2 * the sum of four) fits in float32.
TERM_LIMIT = 10.0

glorot = nn.initializers.glorot_uniform()
Dense = functools.partial(nn.Dense, kernel_init=glorot)


@struct.dataclass
class PartMLP:
    """The MLP `output . tanh(sum of one term per role)`, ready to score any parts.

    tanh(a + b) = 1 - 2 / (1 + exp(2a) exp(2b)), so the exponentials are taken once per word,
    which leaves a product and a division for each of the n^2 to n^4 parts.
    """

    factors: dict[str, States]
    output: Float[Array, " size"]

    def __call__(self, positions: Positions) -> Float[Array, " batch *parts"]:
        factors = (at(factor, positions[role]) for role, factor in self.factors.items())
        product = functools.reduce(operator.mul, factors)
        output = jnp.broadcast_to(self.output, product.shape)
        return self.output.sum() - 2 * (output / (1 + product)).sum(axis=-1)


@struct.dataclass
class PartProduct:
    """The sum over units of a product with one factor per role.

    With two roles this is biaffine scoring (Dozat and Manning 2017). With three it is triaffine,
    the weight tensor being a sum of `size` outer products.
    """

    factors: dict[str, States]

    def __call__(self, positions: Positions) -> Float[Array, " batch *parts"]:
        factors = {role: at(factor, positions[role]) for role, factor in self.factors.items()}
        dependent = factors.pop("dependent")
        others = functools.reduce(operator.mul, factors.values())
        return jnp.einsum("...r,...r->...", others, dependent)


@struct.dataclass
class LabelMLP:
    heads: States
    dependents: States
    kernel: Float[Array, "size labels"]
    bias: Float[Array, " labels"]

    def __call__(self, heads: Int[Array, "batch N"]) -> Float[Array, "batch N labels"]:
        hidden = jnp.tanh(at(self.heads, heads) + self.dependents)
        return hidden @ self.kernel + self.bias[None, None]


@struct.dataclass
class LabelBiaffine:
    """Both sides start with a constant 1, so the kernel holds the linear terms and the bias."""

    heads: States
    dependents: States
    kernel: Float[Array, "size labels size"]

    def __call__(self, heads: Int[Array, "batch N"]) -> Float[Array, "batch N labels"]:
        return biaffine(at(self.heads, heads), self.kernel, self.dependents)


@struct.dataclass
class NeuralScorer:
    """The `PartScorer` of a neural model."""

    tables: dict[str, PartMLP | PartProduct]
    label: LabelMLP | LabelBiaffine

    @property
    def values_per_part(self) -> int:
        return self.tables["arcs"].factors["head"].shape[-1]

    def score(self, table: str, positions: Positions) -> Float[Array, " batch *parts"]:
        return self.tables[table](positions)


def biaffine(
    left: Float[Array, "*rows size"],
    kernel: Float[Array, "size classes size"],
    right: Float[Array, "*rows size"],
) -> Float[Array, "*rows classes"]:
    by_class = left.reshape(-1, len(kernel)) @ kernel.reshape(len(kernel), -1)
    by_class = by_class.reshape(*left.shape[:-1], *kernel.shape[1:])
    return jnp.einsum("...cs,...s->...c", by_class, right)


def with_one(values: Float[Array, "*rows size"]) -> Float[Array, "*rows size+1"]:
    return jnp.concatenate([jnp.ones_like(values[..., :1]), values], axis=-1)


def hidden_layer(name: str, size: int, states: States, noise: Noise, dropout: float) -> States:
    return noise.drop_units(name, dropout, nn.elu(Dense(size, name=name)(states)))


def mlp_scorer(
    module: nn.Module,
    config: LstmConfig,
    tables: tuple[str, ...],
    states: Mapping[str, States],
    labels: int,
) -> NeuralScorer:
    """One MLP per role over its states, then one MLP per kind of part over those."""
    size = config.mlp_size
    roles = dict.fromkeys(role for table in tables for role in ROLES[table])
    in_role = {role: jnp.tanh(Dense(size, name=role)(states[role])) for role in roles}

    def part(table: str) -> PartMLP:
        factors = {}
        for role in ROLES[table]:
            # A layer over concatenated roles is a sum of one layer per role, with one bias.
            term = Dense(size, use_bias=role == "dependent", name=f"{table}_{role}")(in_role[role])
            factors[role] = jnp.exp(2 * jnp.clip(term, -TERM_LIMIT, TERM_LIMIT))
        return PartMLP(factors, module.param(f"{table}_output", glorot, (size, 1))[:, 0])

    label = LabelMLP(
        Dense(size, name="label_head", use_bias=False)(states["head"]),
        Dense(size, name="label_dependent")(states["dependent"]),
        module.param("label_kernel", glorot, (size, labels)),
        module.param("label_bias", nn.initializers.zeros, (labels,)),
    )
    return NeuralScorer({table: part(table) for table in tables}, label)


def biaffine_scorer(
    module: nn.Module,
    config: LstmConfig,
    tables: tuple[str, ...],
    states: Mapping[str, States],
    labels: int,
    noise: Noise,
) -> NeuralScorer:
    """One hidden layer per role, then a product per kind of part. All scores start at 0."""
    size = config.mlp_size
    roles = dict.fromkeys(role for table in tables for role in ROLES[table])
    in_role = {r: hidden_layer(r, size, states[r], noise, config.dropout) for r in roles}

    def factor(table: str, role: str) -> States:
        if (table, role) == ("arcs", "head"):  # One matrix between two roles is enough.
            return in_role[role] / size**0.5
        init = nn.initializers.zeros if role == "dependent" else glorot
        values = nn.Dense(size, kernel_init=init, name=f"{table}_{role}")(in_role[role])
        return values / size**0.5 if role == "head" else values

    parts: dict[str, PartMLP | PartProduct] = {
        table: PartProduct({role: factor(table, role) for role in ROLES[table]}) for table in tables
    }
    label = biaffine_labels(module, config, states["head"], states["dependent"], labels, noise)
    return NeuralScorer(parts, label)


def biaffine_labels(
    module: nn.Module,
    config: LstmConfig,
    heads: States,
    dependents: States,
    labels: int,
    noise: Noise,
) -> LabelBiaffine:
    size = config.label_size
    return LabelBiaffine(
        with_one(hidden_layer("label_head", size, heads, noise, config.dropout)),
        with_one(hidden_layer("label_dependent", size, dependents, noise, config.dropout)),
        module.param("label_kernel", nn.initializers.zeros, (size + 1, labels, size + 1)),
    )
