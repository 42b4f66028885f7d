"""The words of multiword tokens, by one edit for each character of running text."""

import operator
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from jaxparse._heads.base import Context, Encoded, Request, Targets
from jaxparse._heads.boundaries import in_core
from jaxparse._heads.tags import ClassHead, best_class, classify
from jaxparse._recipes import Recipe
from jaxparse.features._edits import COPY, SPLIT, Edit, apply_edits, find_edits, fold
from jaxparse.features._lexicon import Lexicon
from jaxparse.features._vocabulary import ABSENT, Classes, Vocabularies, count, extend
from jaxparse.features._windows import Window
from jaxparse.nn._parts import LabelScores
from jaxparse.nn._tokens import Ids
from jaxparse.treebank import Sentence
from jaxparse.treebank._addresses import atoms
from jaxparse.treebank._tokens import text_tokens

# An edit that changes letters serves new tokens only if so many different ones had it.
PRODUCTIVE = 8


class MultiwordHead(ClassHead):
    name, metrics = "multiwords", ()

    @staticmethod
    def serves(recipe: Recipe) -> bool:
        return recipe.units == "text"

    @staticmethod
    def collect(recipe: Recipe, sentences: Sequence[Sentence], old: Vocabularies) -> Vocabularies:
        tokens = (token for s in sentences if s.multiword_tokens for token in text_tokens(s))
        spellings = ((fold("".join(text.split())), words) for text, _, words in tokens if words)
        kinds = dict.fromkeys((text, find_edits(atoms(text), words)) for text, words in spellings)
        edits = count("\n".join(edit) for _, each in kinds for edit in dict.fromkeys(each))
        return extend(old, {"edits": {"\n".join(COPY): 0} | edits})

    def __init__(self, recipe: Recipe, vocabularies: Vocabularies) -> None:
        self._config, counts = recipe.tagger, vocabularies["edits"]
        self.classes, self._lexicon = Classes(counts), Lexicon(vocabularies["dictionary"])
        self._edits = [Edit(*name.split("\n")) for name in counts]
        pairs = zip(self._edits, counts.values(), strict=True)
        self._productive = {COPY, SPLIT, *(edit for edit, n in pairs if n >= PRODUCTIVE)}
        self.fills = ("forms",) if len(counts) > 1 else ()

    def scores(self, encoded: Encoded) -> LabelScores:
        return classify(self.name, len(self.classes), self._config, encoded)

    def targets(self, windows: Sequence[Window]) -> Targets:
        ids = {edit: id for id, edit in enumerate(self._edits)}
        return Targets(
            [in_core(w, np.array([ids.get(e, ABSENT) for e in w.edits])) for w in windows]
        )

    def predict(self, scores: LabelScores, given: None, context: Context) -> Ids:
        return best_class(scores)

    def write(self, text: Window, prediction: np.ndarray, request: Request) -> list[Window]:
        ids = prediction[1 : len(text.characters) + 1].tolist()
        return [replace(text, edits=[self._edits[id] for id in ids])]

    def words(self, characters: Sequence[str], edits: Sequence[Edit]) -> tuple[str, ...]:
        """A token's words, if it has several. An edit that cannot be trusted here is not made."""
        trusted = [
            edit if edit in self._productive and edit.removed in ("", fold(character)) else COPY
            for character, edit in zip(characters, edits, strict=True)
        ]
        if trusted != list(edits) and (known := self._lexicon.expansions(characters)):
            trusted = list(max(known, key=lambda each: sum(map(operator.eq, each, edits))))
        return apply_edits(characters, trusted)
