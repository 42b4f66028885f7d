"""Graph-based parsing: a model scores parts, and a decoder finds the best tree."""

from collections.abc import Sequence
from typing import NamedTuple

from jaxtyping import Array, Float

from jaxparse._errors import JaxparseError
from jaxparse._models.combined import Sum
from jaxparse._models.interface import Analysis, Column, Tokens
from jaxparse._models.neural import NeuralModel
from jaxparse._models.noise import Noise
from jaxparse._models.sparse import SparseModel
from jaxparse._recipes import DecoderConfig, LstmConfig, Recipe, SparseConfig
from jaxparse._systems.base import BaseSystem
from jaxparse._systems.contextual import Contextual
from jaxparse._systems.losses import LOSSES, Gold, class_loss, cross_entropy
from jaxparse._systems.outputs import ABSENT, with_root
from jaxparse._systems.protocol import Params, Request, TrainingSet
from jaxparse._systems.reachable import reachable_targets
from jaxparse._systems.search import Search
from jaxparse._systems.trees import Trees, find_trees, known_heads, write_trees
from jaxparse._systems.vocabulary import Vocabularies
from jaxparse.treebank import Sentence


class Annotated(NamedTuple):
    tokens: Tokens
    gold: Gold
    # The tagger's class of each token.
    classes: Column
    # At character level: each character's head, and each word's last character.
    pointers: Column | None = None
    last_characters: Column | None = None


class Query(NamedTuple):
    tokens: Tokens
    known: Column | None
    # At character level: where words must and must not start.
    boundaries: Column | None = None


class Prediction(NamedTuple):
    trees: Trees
    tags: Column | None
    last_characters: Column | None = None


class GraphSystem(BaseSystem):
    """The `System` of every word-level recipe."""

    def __init__(
        self, recipe: Recipe, vocabularies: Vocabularies, contextual: Contextual | None
    ) -> None:
        super().__init__(recipe, vocabularies, contextual)
        assert isinstance(recipe.decoder, DecoderConfig)
        self.search = Search(recipe.decoder)
        self.breaks = self.search.breaks
        match recipe.encoder:
            case LstmConfig():
                self.model = NeuralModel(recipe, self.sizes)
            case SparseConfig():
                self.model = SparseModel(recipe.encoder, self.sizes)

    def cost(self, width: int) -> int:
        return self.search.cost(width)

    def training_set(self, sentences: Sequence[Sentence]) -> TrainingSet:
        trees = [with_root(sentence.heads) for sentence in sentences]
        targets = reachable_targets(trees, self.search.decoder)
        any_partial = any(None in sentence.heads for sentence in sentences)
        examples, changed = [], 0
        inputs = self.read(sentences, training=True)
        for sentence, tokens, heads, target in zip(sentences, inputs, trees, targets, strict=True):
            known = target.copy()
            known[heads == ABSENT] = ABSENT
            changed += bool((known != heads).any())
            labels = self.outputs.encode_labels(sentence.heads, sentence.labels)
            gold = Gold(heads, labels, target, known if any_partial else None)
            tags = self.outputs.encode_tags(self.outputs.tags_of(sentence))
            examples.append(Annotated(tokens, gold, tags))
        return TrainingSet(examples, projectivized=changed)

    def inputs(self, sentences: Sequence[Sentence], request: Request) -> list[Query]:
        if request.confidence and self.recipe.loss == "margin":
            raise JaxparseError(
                f"{self.recipe.name} cannot give confidences: the scores of loss=margin are not "
                "probabilities. Train with --set loss=crf, or use the recipe default"
            )
        root = self.outputs.root_label
        return [
            Query(tokens, known_heads(sentence, root) if request.keep_annotated else None)
            for sentence, tokens in zip(sentences, self.read(sentences), strict=True)
        ]

    def loss(self, params: Params, batch: Annotated, noise: Noise) -> Float[Array, " batch"]:
        analysis: Analysis = self.apply(params, batch.tokens, noise)
        lengths = batch.tokens.lengths
        loss = LOSSES[self.recipe.loss](self.search, analysis.scorer, batch.gold, lengths)
        if analysis.tags is not None:
            loss += class_loss(cross_entropy, analysis.tags, batch.classes, lengths)
        if analysis.sparse is not None:
            # Under one loss, the sparse model would fit the data first and starve the other.
            loss += LOSSES["margin"](self.search, analysis.sparse, batch.gold, lengths)
        return loss

    def predict(self, params: Params, batch: Query, request: Request) -> Prediction:
        scorer, tags, sparse = self.apply(params, batch.tokens, Noise())
        if isinstance(self.recipe.encoder, LstmConfig) and sparse is not None:
            scorer = Sum(scorer, sparse, self.recipe.encoder.sparse_weight)
        lengths, size = batch.tokens.lengths, batch.tokens.words.shape[1]
        trees = find_trees(self.search, scorer, lengths, size, batch.known, request)
        return Prediction(trees, None if tags is None else tags.argmax(axis=-1))

    def annotate(
        self, sentence: Sentence, prediction: Prediction, request: Request
    ) -> list[Sentence]:
        if prediction.tags is not None:
            tags = [self.outputs.tags[id] for id in prediction.tags[1 : len(sentence) + 1].tolist()]
            if request.keep_annotated:
                pairs = zip(self.outputs.tags_of(sentence), tags, strict=True)
                tags = [tag if given == "_" else given for given, tag in pairs]
            sentence = self.outputs.with_tags(sentence, tags)
        return write_trees(sentence, prediction.trees, self.outputs, request)
