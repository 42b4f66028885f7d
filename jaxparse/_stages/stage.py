"""A stage: all that training, checkpoints and prediction see of a model."""

import functools
import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxparse._errors import JaxparseError
from jaxparse._heads import HEADS, Request
from jaxparse._heads.base import PerSentence
from jaxparse._recipes import Recipe
from jaxparse._registry import OURS
from jaxparse._stages.calibration import Calibration
from jaxparse._stages.network import SHIFTS, Network
from jaxparse.decoders._native import kernels
from jaxparse.decoders._varying import varying_like
from jaxparse.features._batches import Batch, Example, stack
from jaxparse.features._inputs import Inputs
from jaxparse.features._units import UNITS
from jaxparse.features._vectors import read_vectors
from jaxparse.features._vocabulary import Vocabularies, extend
from jaxparse.nn._dropout import SEEDS, Seeds
from jaxparse.nn._int8 import INT8, quantise_all
from jaxparse.nn._tokens import CONSTANTS, TRANSFORMER, Lengths, Mask, States, Tokens
from jaxparse.treebank import Sentence

Params = dict[str, Any]


class Stage:
    """Features, an encoder and heads. It holds no weights, and its array functions are pure."""

    def __init__(
        self, recipe: Recipe, vocabularies: Vocabularies, calibration: Calibration | None = None
    ) -> None:
        self.vocabularies = vocabularies
        # Training sets it when it ends. No array function reads it.
        self.calibration = calibration or {}
        self.inputs = Inputs(recipe, vocabularies)
        self.recipe = _with_pretrained_identity(recipe, self.inputs)
        heads = [head(recipe, vocabularies) for head in HEADS if head.serves(recipe)]
        self.heads = tuple(head for head in heads if head.fills)
        self.network = Network(recipe, self.inputs, self.heads, parent=None)
        # The heads that predict. Each column is the last one's that fills it.
        fillers = {column: head for head in self.heads for column in head.fills}
        self.outputs = tuple(head for head in self.heads if head in fillers.values())
        self.needs = self.inputs.needs

    @functools.cached_property
    def identity(self) -> str | None:
        """A hash of all that its array functions depend on besides our code, for `Program`.

        A user's encoder has none, since it may depend on any file or variable.
        """
        if self.recipe.encoder.kind not in OURS:
            return None
        described = repr(self.recipe.model_dump()) + json.dumps(self.vocabularies, default=dict)
        return hashlib.sha256(described.encode()).hexdigest()

    def members(self, params: Params) -> list[tuple["Stage", Params]]:
        return [(self, {name: each for name, each in params.items() if name != INT8})]

    def for_prediction(self, params: Params) -> Params:
        """With the matrices in int8 too, if the recipe asks for that and the kernels can run it."""
        can_run = jax.default_backend() == "cpu" and not kernels().missing
        if INT8 in params or not (self.recipe.int8 and can_run):
            return params
        return params | {INT8: quantise_all({k: v for k, v in params.items() if k != TRANSFORMER})}

    def packs(self, request: Request) -> bool:
        """Whether it can predict several sentences in one row of a batch."""
        stay_apart = self.recipe.encoder.packs and not self.recipe.pretrained.finetune
        return stay_apart and all(head.packs(request) for head in self.outputs)

    def read(self, texts: Sequence[Any], *, training: bool = False) -> list[Example]:
        encoded = self.inputs.encode(texts, training=training)
        return [Example(len(tokens.words) - 1, tokens) for tokens in encoded]

    def training_set(self, sentences: Sequence[Sentence]) -> tuple[list[Example], int]:
        """Examples for `loss`, and how many gold trees were replaced by ones within reach."""
        texts = self.inputs.units.training_texts(sentences)
        targets = {head.name: head.targets(texts) for head in self.heads}
        examples = [
            Example(length, (tokens, {name: each.arrays[i] for name, each in targets.items()}))
            for i, (length, tokens) in enumerate(self.read(texts, training=True))
        ]
        return examples, sum(each.projectivized for each in targets.values())

    def init(self, key: PRNGKeyArray) -> Params:
        variables = self._variables(key)
        if others := variables.keys() - {"params", CONSTANTS, SHIFTS, "intermediates"}:
            raise JaxparseError(
                f"the encoder {self.recipe.encoder.kind!r} keeps {min(others)!r}, and only "
                "parameters are trained and stored; for BatchNorm, use LayerNorm"
            )
        constants = {CONSTANTS: variables[CONSTANTS]} if CONSTANTS in variables else {}
        transformer = self.inputs.contextual.blank_params() if self.inputs.contextual else {}
        return {**variables["params"], **constants, **transformer}

    def _variables(self, key: PRNGKeyArray) -> Params:
        lengths, tokens, mask = stack([Example(0, self.inputs.blank())], rows=1, width=1)
        return dict(self.network.init(key, tokens, lengths, mask, train=False))

    def pretrained_params(self, sentences: Sequence[Sentence]) -> Params:
        """The values that take the place of some of `init`'s, given the training sentences."""
        return self.inputs.contextual.params(sentences) if self.inputs.contextual else {}

    def scores(
        self,
        params: Params,
        tokens: Tokens,
        lengths: Lengths,
        mask: Mask,
        seeds: Seeds | None = None,
    ) -> tuple[States, dict[str, Any]]:
        """The encoder's states and each head's scores. Given each row's seed, it is training."""
        if self.inputs.contextual:
            states = self.inputs.contextual.states(params, tokens.contextual, seeds)
            tokens = tokens._replace(contextual=states)
        constants = jax.lax.stop_gradient(params.get(CONSTANTS, {}))
        variables, rngs = {"params": params, CONSTANTS: constants, INT8: params.get(INT8, {})}, None
        if SHIFTS in params:
            variables[SHIFTS] = params[SHIFTS]
        if seeds is not None:  # The stream is for an encoder that uses Flax's own dropout.
            variables[SEEDS], rngs = {"sentences": seeds}, {"dropout": jax.random.key(seeds[0])}
        result: Any = self.network.apply(
            variables, tokens, lengths, mask, train=seeds is not None, rngs=rngs
        )
        return result

    def loss(self, params: Params, batch: Batch, seeds: Seeds | None = None) -> PerSentence:
        if seeds is not None and self.recipe.training.adversarial:
            params = params | self._worst_shifts(jax.lax.stop_gradient(params), batch, seeds)
        return self._loss(params, batch, seeds)

    def _worst_shifts(self, params: Params, batch: Batch, seeds: Seeds) -> Params:
        """Along the gradient of each sentence's own loss (Miyato, Dai and Goodfellow 2017)."""

        def loss(shift: States) -> Float[Array, ""]:
            return self._loss(params | {SHIFTS: {"embedded": shift}}, batch, seeds).sum()

        size = self._embedding_size
        slope = jax.grad(loss)(varying_like(seeds, jnp.zeros((*batch.mask.shape, size))))
        mean_squares = (slope**2).sum(axis=(1, 2)) / (size * (batch.lengths + 1))
        scales = self.recipe.training.adversarial * jax.lax.rsqrt(mean_squares + 1e-12)
        return {SHIFTS: {"embedded": slope * scales[:, None, None]}}

    @functools.cached_property
    def _embedding_size(self) -> int:
        shapes = jax.eval_shape(lambda: self._variables(jax.random.key(0)))
        return shapes[SHIFTS]["embedded"].shape[-1]

    def _loss(self, params: Params, batch: Batch, seeds: Seeds | None) -> PerSentence:
        lengths, (tokens, targets), mask = batch
        _, scores = self.scores(params, tokens, lengths, mask, seeds)
        return jnp.asarray(
            sum(h.loss(scores[h.name], targets[h.name], lengths) for h in self.heads)
        )


def new_stage(
    recipe: Recipe, sentences: Sequence[Sentence], old: Vocabularies | None = None
) -> tuple[Stage, Params]:
    """A stage with the vocabularies of these training sentences, and its pretrained vectors.

    Its recipe has everything filled in that depends on files. `old` vocabularies are extended.
    """
    vocabularies = Inputs.collect(recipe, sentences, old or {})
    for head in HEADS:
        if head.serves(recipe):
            vocabularies = head.collect(recipe, sentences, vocabularies)
    config, given = recipe.embeddings, {}
    if config.vectors and old is None:
        normalise, wanted = UNITS[recipe.units].normalise, vocabularies["words"]
        words, table = read_vectors(config.vectors, normalise, config.most_vectors, wanted)
        vocabularies = extend(vocabularies, {"vectors": dict.fromkeys(words, 0)})
        recipe = recipe.override({"embeddings.vector_size": table.shape[1]})
        given = {CONSTANTS: {"vectors": {"table": table}}}
    if (name := recipe.pretrained.name) and Path(name).is_dir():
        # The parser must find a folder from wherever it is run.
        recipe = recipe.override({"pretrained.name": str(Path(name).resolve())})
    return Stage(recipe, vocabularies), given


def _with_pretrained_identity(recipe: Recipe, inputs: Inputs) -> Recipe:
    if inputs.contextual is None:
        return recipe
    encoder = inputs.contextual.encoder
    revision = encoder.revision or recipe.pretrained.revision
    return recipe.override(
        {"pretrained": {"revision": revision, "fingerprint": encoder.fingerprint}}
    )
