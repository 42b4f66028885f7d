"""Graph-based parsing: a model scores parts, and a decoder finds the best tree."""

from collections.abc import Sequence
from typing import NamedTuple, cast

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from jaxparse._models.interface import Column, PartScorer, Tokens
from jaxparse._models.neural import NeuralModel
from jaxparse._models.sparse import SparseModel
from jaxparse._recipes import LstmConfig, Recipe, SparseConfig
from jaxparse._systems.lexicon import NO_LABEL, Lexicon
from jaxparse._systems.losses import LOSSES
from jaxparse._systems.protocol import Params, TrainingSet
from jaxparse._systems.reachable import is_reachable, nearest_reachable
from jaxparse._systems.search import Search
from jaxparse.treebank import Sentence


class Tree(NamedTuple):
    heads: Column
    labels: Column


class Annotated(NamedTuple):
    tokens: Tokens
    gold: Tree
    # The heads to train towards: the gold ones, if the decoder can reach them.
    target: Column


class GraphSystem:
    """The `System` of every recipe that is "scores, then decoder"."""

    def __init__(self, recipe: Recipe, lexicon: Lexicon) -> None:
        self.recipe = recipe
        self.vocabularies = lexicon.vocabularies
        self.lexicon = lexicon
        self.search = Search(recipe.decoder)
        self.breaks = self.search.breaks
        self.model = _build_model(recipe, self.search, lexicon)

    def cost(self, width: int) -> int:
        return self.search.cost(width)

    def training_set(self, sentences: Sequence[Sentence]) -> TrainingSet:
        decoder = self.search.decoder
        gold = [np.array([-1, *sentence.heads], np.int32) for sentence in sentences]
        hard = [index for index, heads in enumerate(gold) if not is_reachable(heads, decoder)]
        nearest = dict(zip(hard, nearest_reachable([gold[i] for i in hard], decoder), strict=True))
        examples = [
            Annotated(
                tokens,
                Tree(gold[index], self.lexicon.encode_labels(sentences[index])),
                target=nearest.get(index, gold[index]),
            )
            for index, tokens in enumerate(self.inputs(sentences))
        ]
        return TrainingSet(examples, projectivized=len(hard))

    def inputs(self, sentences: Sequence[Sentence]) -> list[Tokens]:
        return self.lexicon.encode(sentences)

    def init(self, key: PRNGKeyArray) -> Params:
        blank = Tokens(*[jnp.zeros((1, 2), jnp.int32)] * len(Tokens._fields))
        return self.model.init(key, blank, training=False)["params"]

    def scorer(self, params: Params, tokens: Tokens, key: PRNGKeyArray | None = None) -> PartScorer:
        """The encoded sentences. A key turns dropout on."""
        rngs = None if key is None else {"dropout": key}
        scorer = self.model.apply({"params": params}, tokens, training=key is not None, rngs=rngs)
        return cast(PartScorer, scorer)

    def loss(self, params: Params, batch: Annotated, key: PRNGKeyArray) -> Float[Array, " batch"]:
        tokens, gold, loss = batch.tokens, batch.gold, LOSSES[self.recipe.loss]
        scorer = self.scorer(params, tokens, key)
        target = jnp.where(tokens.is_word, batch.target, -1)
        label_scores = scorer.label(jnp.maximum(gold.heads, 0))
        label_losses = loss.label(
            label_scores, nn.one_hot(gold.labels, label_scores.shape[-1], dtype=bool)
        )
        has_label = tokens.is_word & (gold.labels != NO_LABEL)
        tree_losses = loss.tree(self.search, scorer, target, tokens.lengths)
        return tree_losses + label_losses.sum(axis=-1, where=has_label)

    def predict(self, params: Params, batch: Tokens) -> Tree:
        scorer = self.scorer(params, batch)
        rows, size = batch.words.shape
        scores = self.search.scores(scorer, batch.lengths, jnp.zeros((rows, size, size)))
        heads = self.search.decoder.decode(scores, batch.lengths).heads
        return Tree(heads, scorer.label(jnp.maximum(heads, 0)).argmax(axis=-1))

    def annotate(self, sentence: Sentence, prediction: Tree) -> Sentence:
        heads, labels = (row[1 : len(sentence) + 1].tolist() for row in prediction)
        return sentence.with_tree(heads, self.lexicon.decode_labels(heads, labels))


def _build_model(recipe: Recipe, search: Search, lexicon: Lexicon) -> nn.Module:
    tags, labels = len(lexicon.tags), len(lexicon.labels)
    match recipe.encoder:
        case LstmConfig():
            return NeuralModel(recipe.encoder, search.tables, len(lexicon.words), tags, labels)
        case SparseConfig():
            return SparseModel(recipe.encoder, tags, labels)
