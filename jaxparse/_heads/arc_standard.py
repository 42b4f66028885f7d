"""Transition-based parsing from characters, which finds the words and their tags too."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxparse._errors import JaxparseError
from jaxparse._heads.base import Request, Targets
from jaxparse._heads.pointer import PointerHead
from jaxparse._heads.segmentation import SegmentationHead, with_character_tree
from jaxparse._heads.transition import Gold, TransitionHead, refuse_extras
from jaxparse._recipes import Recipe
from jaxparse._transitions import arc_standard
from jaxparse._transitions.arc_standard import FEATURES, INSIDE, SHIFT, ArcStandard
from jaxparse._transitions.character_trees import CharacterTree, WordTree, to_characters
from jaxparse.features._characters import FREE, Text, boundaries, spell
from jaxparse.features._vocabulary import Vocabularies, with_root
from jaxparse.nn._tokens import Ids, Lengths
from jaxparse.treebank import Sentence


class ArcStandardHead(TransitionHead):
    features = FEATURES
    collect = staticmethod(PointerHead.collect)

    @staticmethod
    def serves(recipe: Recipe) -> bool:
        return recipe.decoder.kind == "arc-standard"

    def __init__(self, recipe: Recipe, vocabularies: Vocabularies) -> None:
        super().__init__(recipe, vocabularies)
        self.tags = SegmentationHead(recipe, vocabularies).tags
        self.fills, self.actions = ("forms", recipe.tags, "heads", "labels"), SHIFT + len(self.tags)

    def start(self, lengths: Lengths, size: int, given: Ids | None) -> ArcStandard:
        known = jnp.full((len(lengths), size), FREE) if given is None else given
        tags, single_root = len(self.tags), self.labels.single_root
        return jax.vmap(lambda n, row: ArcStandard.start(n, row, tags, single_root))(lengths, known)

    def targets(self, sentences: Sequence[Sentence]) -> Targets:
        trees, changed = self.reachable(sentences)
        return Targets(list(map(self._gold, sentences, trees)), changed)

    def _gold(self, sentence: Sentence, projective: np.ndarray) -> Gold:
        if None in sentence.heads:
            raise JaxparseError(
                f"{sentence.location}: {self._recipe.name} learns from whole trees only, and a "
                "HEAD is missing; the recipes chinese and char-eisner take partial trees"
            )
        sizes, tags = list(map(len, spell(sentence))), getattr(sentence, self._recipe.tags)
        tree = to_characters(WordTree(sizes, sentence.heads, tags, sentence.labels))
        last = np.cumsum([0, *sizes])
        heads = with_root([INSIDE] * len(tree.heads))
        heads[last[1:]] = last[projective[1:]]
        oracle = arc_standard.Gold(heads, self.tags.encode(tags).repeat([1, *sizes]))
        return Gold(oracle, with_root(tree.heads), self.labels.encode(tree.heads, tree.labels))

    def given(self, texts: Sequence[Text], request: Request) -> Sequence[Any]:
        refuse_extras(self._recipe, request)
        return list(map(boundaries, texts))

    def write(self, text: Text, prediction: Any, request: Request) -> list[Sentence]:
        found, labels = prediction
        heads, tags, labels = (row[1 : found.front].tolist() for row in (*found[:2], labels))
        tree = CharacterTree(
            heads,
            [None if h == INSIDE else self.tags.names[t] for h, t in zip(heads, tags, strict=True)],
            [self.labels.names[id] for id in labels],
        )
        return [with_character_tree(text, tree, self._recipe.tags)]
