"""Top-down parsing from characters, in which network and search take turns."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxparse._errors import JaxparseError
from jaxparse._models.interface import Column, Tokens
from jaxparse._models.noise import Noise
from jaxparse._models.pointer import Focus, Pointer, PointerModel
from jaxparse._recipes import PointerConfig, Recipe
from jaxparse._systems import beam, characters, segmentation
from jaxparse._systems.base import BaseSystem
from jaxparse._systems.contextual import Contextual
from jaxparse._systems.losses import class_loss, cross_entropy
from jaxparse._systems.outputs import with_root
from jaxparse._systems.protocol import Params, Request, TrainingSet
from jaxparse._systems.transitions import IN, OUT, Steps, gold_steps
from jaxparse._systems.trees import without_ratings
from jaxparse._systems.vocabulary import Vocabularies
from jaxparse.treebank import Sentence
from jaxparse.treebank._character_trees import CharacterTree, WordTree, to_characters, to_words


class Annotated(NamedTuple):
    tokens: Tokens
    # Two steps to a row, so that they fit the shape of the other arrays.
    steps: Steps
    heads: Column
    labels: Column
    classes: Column


class Query(NamedTuple):
    tokens: Tokens
    boundaries: Column


class Prediction(NamedTuple):
    heads: Column
    types: Column
    labels: Column


class StackPointerSystem(BaseSystem):
    """The `System` of `char-pointer`."""

    breaks = ()

    def __init__(
        self, recipe: Recipe, vocabularies: Vocabularies, contextual: Contextual | None
    ) -> None:
        super().__init__(recipe, vocabularies, contextual)
        assert isinstance(recipe.decoder, PointerConfig)
        self.config = recipe.decoder
        self.model = PointerModel(recipe, self.sizes._replace(types=OUT + len(self.outputs.tags)))

    def cost(self, width: int) -> int:
        return 2 * width**2

    def training_set(self, sentences: Sequence[Sentence]) -> TrainingSet:
        for sentence in sentences:
            lacks_tag = "_" in self.outputs.tags_of(sentence) and self.outputs.tags != ["_"]
            if lacks_tag or None in sentence.heads:
                raise JaxparseError(
                    f"{sentence.location}: {self.recipe.name} learns from whole trees only, and a "
                    f"{'tag' if lacks_tag else 'HEAD'} is missing; the recipes chinese and "
                    "char-eisner take partial trees"
                )
        examples = list(map(self._example, sentences, self.read(sentences, training=True)))
        return TrainingSet(examples, sum(sentence.heads.count(0) > 1 for sentence in sentences))

    def inputs(self, sentences: Sequence[Sentence], request: Request) -> list[Query]:
        if request != Request():
            raise JaxparseError(
                f"{self.recipe.name} builds one tree step by step, so it cannot give confidences "
                "or alternatives, or keep annotation; the recipes chinese and char-eisner can"
            )
        return list(map(Query, self.read(sentences), map(characters.boundaries, sentences)))

    def loss(self, params: Params, batch: Annotated, noise: Noise) -> Float[Array, " batch"]:
        """Teacher-forced cross-entropies of pointer and type, and of the labels on gold arcs."""
        pointer: Pointer = self.apply(params, batch.tokens, noise)
        lengths, is_character = batch.tokens.lengths, batch.tokens.is_word
        steps = jax.tree.map(lambda rows: rows.reshape(len(lengths), -1)[:, :-1], batch.steps)
        is_step = jnp.arange(steps.head.shape[1])[None] <= 2 * lengths[:, None]
        is_step &= lengths[:, None] > 0

        decoded = pointer.follow(Focus(*steps[:3]), is_step, noise)
        exists = is_character.at[:, 0].set(True)[:, None, :]
        points = jnp.where(exists, pointer.point(decoded, noise), -1e30)
        types = pointer.classify(decoded, steps.target, noise)
        by_step = sum(
            cross_entropy(scores, jax.nn.one_hot(gold, scores.shape[-1], dtype=bool))
            for scores, gold in [(points, steps.target), (types, steps.type)]
        )
        labels = pointer.label(jnp.maximum(batch.heads, 0))
        loss = jnp.sum(by_step, axis=-1, where=is_step)
        loss += class_loss(cross_entropy, labels, batch.labels, lengths)
        if pointer.tags is not None:
            loss += class_loss(cross_entropy, pointer.tags, batch.classes, lengths)
        return loss

    def predict(self, params: Params, batch: Query, request: Request) -> Prediction:
        pointer: Pointer = self.apply(params, batch.tokens, Noise())
        boundaries = jnp.asarray(batch.boundaries)
        found = beam.search(pointer, batch.tokens.is_word, boundaries, self.config.beam)
        heads, types = found.configurations.heads[:, 0], found.configurations.types[:, 0]
        return Prediction(heads, types, pointer.label(heads).argmax(axis=-1))

    def annotate(
        self, sentence: Sentence, prediction: Prediction, request: Request
    ) -> list[Sentence]:
        heads, types, labels = (row[prediction.types >= IN].tolist() for row in prediction)
        tags = [None if type == IN else self.outputs.tags[type - OUT] for type in types]
        words = to_words(CharacterTree(heads, tags, self.outputs.decode_labels(heads, labels)))
        if sentence._is_raw:
            sentence = sentence._with_words(words.sizes)
        sentence = without_ratings(self.outputs.with_tags(sentence, words.tags))
        return [sentence.with_tree(words.heads, words.labels)]

    def _example(self, sentence: Sentence, tokens: Tokens) -> Annotated:
        sizes, tags = list(map(len, characters.spell(sentence))), self.outputs.tags_of(sentence)
        # The search builds one root, so any further ones go under the first.
        root = sentence.heads.index(0) + 1
        heads = [root if h == 0 and d != root else h for d, h in enumerate(sentence.heads, 1)]
        tree = to_characters(WordTree(sizes, heads, tags, sentence.labels))
        is_inner = np.array([False, *(tag is None for tag in tree.tags)])
        types = np.where(is_inner, IN, OUT + self.outputs.encode_tags(tree.tags))
        steps = gold_steps(with_root(tree.heads), types, self.config.order)
        return Annotated(
            tokens,
            jax.tree.map(lambda column: np.append(column, column[-1]).reshape(-1, 2), steps),
            with_root(tree.heads),
            self.outputs.encode_labels(tree.heads, tree.labels),
            segmentation.gold_classes(sizes, self.outputs.encode_tags(tags)),
        )
