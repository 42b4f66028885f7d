"""Graph-based parsing from characters: the best tree over the words that an earlier head found.

Decoding over the words' last characters is the same as decoding over all characters with `-inf`
on each arc that contradicts the words. It makes siblings and grandparents those of the word tree.
"""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxparse._heads.base import Context, Encoded, Head, PerSentence, Request, Targets
from jaxparse._heads.losses import Gold, head_selection, tree_loss
from jaxparse._heads.tree import TreeHead, Trees
from jaxparse._recipes import DecoderConfig, Recipe
from jaxparse._transitions.character_trees import WordTree, to_characters
from jaxparse.features._characters import Text, spell
from jaxparse.features._vocabulary import Vocabularies, with_root
from jaxparse.nn._combined import AtWords, WeightedSum
from jaxparse.nn._tokens import Column, Ids, Lengths, at
from jaxparse.treebank import Sentence


class CharacterGold(NamedTuple):
    words: Gold
    last_characters: Column
    # Each character's head.
    pointers: Column


class CharacterTreeHead(Head):
    name, fills, metrics = TreeHead.name, TreeHead.fills, TreeHead.metrics
    rates_heads = True
    collect = staticmethod(TreeHead.collect)

    @staticmethod
    def serves(recipe: Recipe) -> bool:
        return isinstance(recipe.decoder, DecoderConfig) and recipe.units == "characters"

    def __init__(self, recipe: Recipe, vocabularies: Vocabularies) -> None:
        self._loss, self._tree = recipe.loss, TreeHead(recipe, vocabularies)
        self.labels, self.breaks = self._tree.labels, self._tree.breaks

    def compiles_confidence(self) -> bool:
        return self._tree.compiles_confidence()

    def cost(self, width: int) -> int:
        return self._tree.cost(width)

    def scores(self, encoded: Encoded) -> WeightedSum:
        return self._tree.scores(encoded)

    def targets(self, sentences: Sequence[Sentence]) -> Targets:
        def by_character(sentence: Sentence, gold: Gold) -> CharacterGold:
            sizes = list(map(len, spell(sentence)))
            tree = to_characters(WordTree(sizes, sentence.heads, sentence.upos, sentence.labels))
            last = np.array([0, *itertools.accumulate(sizes)], np.int32)
            return CharacterGold(gold, last, with_root(tree.heads))

        golds, projectivized = self._tree.targets(sentences)
        return Targets(list(map(by_character, sentences, golds)), projectivized)

    def loss(self, scores: WeightedSum, targets: CharacterGold, lengths: Lengths) -> PerSentence:
        gold, last, pointers = targets
        words, counts, search = AtWords(scores, last), (last > 0).sum(axis=-1), self._tree.search
        if self._loss == "heads":  # Every character points, and among all characters.
            arcs = head_selection(search, scores, gold._replace(heads=pointers), lengths)
        else:
            arcs = tree_loss(self._loss, search, words, gold, counts)
        return arcs + self._tree.label_loss(self._loss, words, gold, counts)

    def given(self, texts: Sequence[Text], request: Request) -> Sequence[Any]:
        return self._tree.given(texts, request)

    def predict(self, scores: WeightedSum, given: Ids | None, context: Context) -> Trees:
        last = context.predictions["words"].last_characters
        by_word = context._replace(lengths=(last > 0).sum(axis=-1), states=at(context.states, last))
        return self._tree.predict(AtWords(scores, last), given, by_word)

    def write(self, text: Sentence, prediction: Trees, request: Request) -> list[Sentence]:
        return self._tree.write(text, prediction, request)

    def log_odds(self, text: Any, prediction: Trees, request: Request, rank: int) -> dict[str, Any]:
        return self._tree.log_odds(text, prediction, request, rank)

    def average(self, members: Sequence[tuple[Any, Any]]) -> WeightedSum:
        return self._tree.average(members)
