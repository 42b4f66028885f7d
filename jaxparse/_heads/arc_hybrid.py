"""Transition-based parsing of words."""

from collections.abc import Sequence
from typing import Any

import jax

from jaxparse._heads.base import Request, Targets
from jaxparse._heads.transition import Gold, TransitionHead
from jaxparse._heads.tree import TreeHead
from jaxparse._recipes import Recipe
from jaxparse._transitions.arc_hybrid import ACTIONS, FEATURES, ArcHybrid
from jaxparse.features._vocabulary import with_root
from jaxparse.nn._tokens import Lengths
from jaxparse.treebank import Sentence


class ArcHybridHead(TransitionHead):
    fills, features, actions, explores = TreeHead.fills, FEATURES, len(ACTIONS), True
    collect = staticmethod(TreeHead.collect)

    @staticmethod
    def serves(recipe: Recipe) -> bool:
        return recipe.decoder.kind == "arc-hybrid"

    def start(self, lengths: Lengths, size: int, given: None) -> ArcHybrid:
        return jax.vmap(lambda n: ArcHybrid.start(n, size, self.labels.single_root))(lengths)

    def targets(self, sentences: Sequence[Sentence]) -> Targets:
        trees, changed = self.reachable(sentences)
        golds = [
            Gold(tree, with_root(s.heads), self.labels.encode(s.heads, s.labels))
            for s, tree in zip(sentences, trees, strict=True)
        ]
        return Targets(golds, changed)

    def write(self, text: Sentence, prediction: Any, request: Request) -> list[Sentence]:
        (found, labels), words = prediction, slice(1, len(text) + 1)
        names = [self.labels.names[id] for id in labels[words].tolist()]
        return [text.without_ratings().with_tree(found.heads[words].tolist(), names)]
