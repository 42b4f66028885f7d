"""Features become states, and states become each head's scores."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxparse._errors import JaxparseError
from jaxparse._heads import Encoded, Head
from jaxparse._recipes import Recipe
from jaxparse.features._inputs import Inputs
from jaxparse.nn import BagEmbedding, Embedding, SentenceDropout
from jaxparse.nn._embeddings import NORMAL, FrozenVectors, LayerMix
from jaxparse.nn._tokens import Lengths, Mask, States, Tokens

# The variable collection that adversarial training adds to the encoder's input.
SHIFTS = "shifts"

# The study's, after Kiperwasser and Goldberg, and that of every later model.
EMBEDDING_INITS = {
    "mlp": nn.initializers.variance_scaling(1.0, "fan_out", "uniform"),
    "biaffine": NORMAL,
}


class Network(nn.Module):
    recipe: Recipe
    inputs: Inputs
    heads: tuple[Head, ...]

    @nn.compact
    def __call__(
        self, tokens: Tokens, lengths: Lengths, mask: Mask, *, train: bool
    ) -> tuple[States, dict[str, Any]]:
        """The states, of size 0 without an encoder, and each head's scores."""
        embedded: Any = None
        states: Any = None
        scores: dict[str, Any] = {}
        if (encoder := self.recipe.encoder.module()) is not None:
            embedded = self.perturb("embedded", self._embed(tokens, train), SHIFTS)
            embedded = jnp.where(mask[..., None], embedded, 0)
            states = encoder(embedded, mask, train=train)
            if getattr(states, "shape", ())[:-1] != mask.shape:
                raise JaxparseError(
                    f"the encoder {self.recipe.encoder.kind!r} must return one array [batch, N, D] "
                    f"for a mask of shape {mask.shape}, not {jax.tree.map(jnp.shape, states)}"
                )
            states = states.astype(jnp.float32)
        for head in self.heads:
            encoded = Encoded(self, tokens, lengths, mask, states, train, scores, embedded)
            scores[head.name] = head.scores(encoded)
        return jnp.zeros((*mask.shape, 0)) if states is None else states, scores

    @nn.nowrap
    def _embed(self, tokens: Tokens, train: bool) -> States:
        """Every kind of input side by side."""
        recipe, config, inputs = self.recipe, self.recipe.embeddings, self.inputs
        init = EMBEDDING_INITS[recipe.scorer.kind]

        def bag(name: str, size: int) -> States:
            table = BagEmbedding(
                len(inputs.bags[name]), size, config.feature_dropout, init, name=name
            )
            return table(getattr(tokens, name), train=train)

        words = Embedding(
            len(inputs.words), config.word_size, config.word_dropout, init, name="words"
        )
        parts = {"words": words(tokens.words, tokens.counts, train=train)}
        if inputs.vectors and tokens.vectors is not None:
            shape = len(inputs.vectors), config.vector_size or 0
            parts["vectors"] = FrozenVectors(shape, config.word_size, name="vectors")(
                tokens.vectors
            )
        if "ngrams" in inputs.bags:
            parts["ngrams"] = bag("ngrams", config.ngram_size)
        # Where tags are neither read nor learned, the study's model has one tag for all words.
        if recipe.inputs == "tags" or not (recipe.tagger.enabled or "forms" not in inputs.needs):
            parts["tags"] = Embedding(len(inputs.tags), config.tag_size, 0.0, init, name="tags")(
                tokens.tags
            )
        if "morphology" in inputs.bags:
            parts["tags"] += bag("morphology", config.tag_size)
        if tokens.contextual is not None:
            mix = LayerMix(recipe.pretrained.size, recipe.pretrained.dropout, name="mix")
            parts["contextual"] = mix(tokens.contextual, train=train)
        dropout = SentenceDropout.of(self, config.dropout, len(tokens.words), train=train)
        kept = [dropout.positions(f"embedded {name}", values) for name, values in parts.items()]
        return jnp.concatenate(kept, axis=-1)
