"""The Chinese paper's network (its section 3): encoder, decoder and decision layer."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Int

from jaxparse._models import lstm
from jaxparse._models.interface import Tokens, at
from jaxparse._models.neural import Network
from jaxparse._models.noise import Noise
from jaxparse._models.recurrence import Weights
from jaxparse._models.scorers import (
    LabelBiaffine,
    States,
    biaffine,
    biaffine_labels,
    glorot,
    hidden_layer,
    with_one,
)
from jaxparse._recipes import PointerConfig

Steps = Int[Array, "batch steps"]
Decoded = Float[Array, "batch steps size"]


class Focus(NamedTuple):
    """The top of the stack, its head, and its latest child or else 0."""

    head: Steps
    grandparent: Steps
    sibling: Steps


class Layer(NamedTuple):
    kernel: Float[Array, "features size"]
    bias: Float[Array, " size"]

    def __call__(self, values: Decoded) -> Decoded:
        return nn.elu(values @ self.kernel + self.bias[None, None])


@struct.dataclass
class Pointer:
    """Encoded sentences, with the weights that run once per step.

    `steps` is time under teacher forcing, and the beam in search.
    """

    states: States
    # The paper's gamma for each field of `Focus` that the decoder reads.
    gammas: dict[str, Float[Array, ""]]
    decoder: Weights
    arc_layer: Layer
    type_layer: Layer
    # Each character's side of the biaffine attention, with the weights applied.
    arc_keys: States
    type_keys: States
    type_kernel: Float[Array, "size types size"]
    label: LabelBiaffine
    tags: Float[Array, "batch N classes"] | None
    dropout: float = struct.field(pytree_node=False)

    def read(self, states: States, focus: Focus) -> Decoded:
        """The decoder's input. It is linear in `states`, which may thus be projected already."""
        terms = {role: g * at(states, getattr(focus, role)) for role, g in self.gammas.items()}
        if "sibling" in terms:
            terms["sibling"] *= focus.sibling[..., None] > 0
        return jnp.asarray(sum(terms.values()))

    def follow(self, focus: Focus, mask: Bool[Array, "batch steps"], noise: Noise) -> Decoded:
        """The decoder's states along given steps."""
        inputs = self.read(self.states, focus)
        return lstm.run(self.decoder, inputs, mask, noise, self.dropout)

    def point(self, decoded: Decoded, noise: Noise) -> Float[Array, "batch steps N"]:
        queries = noise.drop_units("arc query", self.dropout, self.arc_layer(decoded))
        return jnp.einsum("bsr,bnr->bsn", with_one(queries), self.arc_keys)

    def classify(
        self, decoded: Decoded, targets: Steps, noise: Noise
    ) -> Float[Array, "batch steps types"]:
        queries = noise.drop_units("type query", self.dropout, self.type_layer(decoded))
        return biaffine(with_one(queries), self.type_kernel, at(self.type_keys, targets))

    def classify_all(self, decoded: Decoded) -> Float[Array, "batch steps types N"]:
        by_type = jnp.tensordot(with_one(self.type_layer(decoded)), self.type_kernel, axes=1)
        return jnp.einsum("bstr,bnr->bstn", by_type, self.type_keys)


class PointerModel(Network):
    @nn.compact
    def __call__(self, tokens: Tokens, noise: Noise) -> Pointer:
        config, search = self.config, self.recipe.decoder
        assert isinstance(search, PointerConfig)
        states, zeros = self.encode(tokens, noise), nn.initializers.zeros
        arc_size, type_size = config.mlp_size, config.label_size

        def gamma(role: str) -> jax.Array:
            if search.weights == "frozen":
                return jnp.ones(())
            return self.param(f"gamma_{role}", nn.initializers.ones, ())

        def layer(name: str, size: int) -> Layer:
            kernel = self.param(f"{name}_kernel", glorot, (config.pointer_size, size))
            return Layer(kernel, self.param(f"{name}_bias", zeros, (size,)))

        children = hidden_layer("child", arc_size, states, noise, config.dropout)
        decoder = lstm.LSTM(config.pointer_size, config.dropout, config.dtype, name="decoder")
        return Pointer(
            states=states,
            gammas={r: gamma(r) for r in ["head", *(p.removesuffix("s") for p in search.parts)]},
            decoder=decoder.weights(states.shape[-1]),
            arc_layer=layer("arc_query", arc_size),
            type_layer=layer("type_query", type_size),
            # The paper's terms without the child are the same for every child, and so are left out.
            arc_keys=nn.Dense(arc_size + 1, False, kernel_init=zeros, name="attention")(children)
            / arc_size**0.5,
            type_keys=with_one(hidden_layer("type_key", type_size, states, noise, config.dropout)),
            type_kernel=self.param(
                "type_kernel", zeros, (type_size + 1, self.sizes.types, type_size + 1)
            ),
            label=biaffine_labels(self, config, states, states, self.sizes.labels, noise),
            tags=self.tag(states, noise),
            dropout=config.dropout,
        )
