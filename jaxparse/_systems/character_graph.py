"""Graph-based parsing from characters: first the words, then the best tree over them.

Decoding over the words' last characters is the same as decoding over all characters with `-inf`
on each arc that contradicts the words. It makes siblings and grandparents those of the word tree.
"""

import itertools
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxparse._models.combined import AtWords
from jaxparse._models.noise import Noise
from jaxparse._systems import characters, segmentation
from jaxparse._systems.graph import Annotated, GraphSystem, Prediction, Query
from jaxparse._systems.losses import LOSSES, class_loss, cross_entropy
from jaxparse._systems.outputs import ABSENT, with_root
from jaxparse._systems.protocol import Params, Request, TrainingSet
from jaxparse._systems.trees import find_trees
from jaxparse.treebank import Sentence
from jaxparse.treebank._character_trees import WordTree, to_characters


class CharacterGraphSystem(GraphSystem):
    """The `System` of `char-eisner` and `chinese`."""

    def training_set(self, sentences: Sequence[Sentence]) -> TrainingSet:
        examples, projectivized = super().training_set(sentences)
        return TrainingSet(list(map(self._by_character, sentences, examples)), projectivized)

    def inputs(self, sentences: Sequence[Sentence], request: Request) -> list[Query]:
        queries = []
        for sentence, query in zip(sentences, super().inputs(sentences, request), strict=True):
            if sentence._is_raw and query.known is not None:  # Its words are yet to be found.
                query = query._replace(known=np.full_like(query.tokens.words, ABSENT))
            queries.append(query._replace(boundaries=characters.boundaries(sentence)))
        return queries

    def loss(self, params: Params, batch: Annotated, noise: Noise) -> Float[Array, " batch"]:
        assert batch.pointers is not None
        scorer, classes, _ = self.apply(params, batch.tokens, noise)
        loss, lengths = LOSSES[self.recipe.loss], batch.tokens.lengths
        words = AtWords(scorer, jnp.asarray(batch.last_characters))
        if self.recipe.loss == "heads":  # Every character points, and among all characters.
            arcs = loss.tree(
                self.search, scorer, batch.gold._replace(heads=batch.pointers), lengths
            )
        else:
            arcs = loss.tree(self.search, words, batch.gold, words.lengths)
        labels = loss.of_labels(words, batch.gold, words.lengths)
        return arcs + labels + class_loss(cross_entropy, classes, batch.classes, lengths)

    def predict(self, params: Params, batch: Query, request: Request) -> Prediction:
        scorer, classes, _ = self.apply(params, batch.tokens, Noise())
        last, tags = segmentation.best_words(
            classes, jnp.asarray(batch.boundaries), batch.tokens.is_word
        )
        words = AtWords(scorer, last)
        trees = find_trees(self.search, words, words.lengths, last.shape[1], batch.known, request)
        return Prediction(trees, tags, last)

    def annotate(
        self, sentence: Sentence, prediction: Prediction, request: Request
    ) -> list[Sentence]:
        if sentence._is_raw:
            sizes = np.diff(np.asarray(prediction.last_characters))
            sentence = sentence._with_words(sizes[sizes > 0].tolist())
        return super().annotate(sentence, prediction, request)

    def _by_character(self, sentence: Sentence, example: Annotated) -> Annotated:
        sizes = list(map(len, characters.spell(sentence)))
        tree = to_characters(WordTree(sizes, sentence.heads, sentence.upos, sentence.labels))
        return example._replace(
            classes=segmentation.gold_classes(sizes, np.asarray(example.classes)),
            pointers=with_root(tree.heads),
            last_characters=np.array([0, *itertools.accumulate(sizes)], np.int32),
        )
