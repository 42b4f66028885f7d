"""Each word's lemma: one that training had for it, or else the best rule that fits its form."""

import unicodedata
from collections import defaultdict
from collections.abc import Sequence

import jax
import numpy as np
from jaxtyping import Array, Int

from jaxparse._heads.base import Context, Encoded, Request, Targets
from jaxparse._heads.tags import ClassHead, accuracy, classify
from jaxparse._recipes import Recipe
from jaxparse.evaluation import AttachmentScores
from jaxparse.features._lemma_rules import Rule, find_rule
from jaxparse.features._vocabulary import Classes, Vocabularies, count, extend
from jaxparse.nn._parts import LabelScores
from jaxparse.treebank import Sentence
from jaxparse.treebank._addresses import atoms, is_address

# So many of a word's best rules are tried.
CANDIDATES = 8


class LemmaHead(ClassHead):
    name = "lemmas"

    @staticmethod
    def serves(recipe: Recipe) -> bool:
        return "lemmas" in recipe.tagger.columns

    @staticmethod
    def collect(recipe: Recipe, sentences: Sequence[Sentence], old: Vocabularies) -> Vocabularies:
        columns = ((s.forms, getattr(s, recipe.tags), s.lemmas) for s in sentences)
        words = [word for each in columns for word in zip(*each, strict=True) if word[2] != "_"]
        rules = count(filter(None, (_rule_name(form, lemma) for form, _, lemma in words)), least=2)
        lemmas = count(f"{_composed(form)}\t{tag}\t{lemma}" for form, tag, lemma in words)
        return extend(old, {"lemma_rules": {"\t".join(Rule()): 0} | rules, "lemmas": lemmas})

    def __init__(self, recipe: Recipe, vocabularies: Vocabularies) -> None:
        self._config, self._tags = recipe.tagger, recipe.tags
        self.classes = Classes(vocabularies["lemma_rules"])
        self._rules = [Rule(*name.split("\t")) for name in self.classes.names]
        # For a form and its tag, the commonest first.
        self._known: dict[tuple[str, str], list[str]] = defaultdict(list)
        for entry, _ in sorted(vocabularies["lemmas"].items(), key=lambda item: -item[1]):
            form, tag, lemma = entry.split("\t")
            self._known[form, tag].append(lemma)
        self.fills = self.metrics = ("lemmas",) if self._known else ()

    def scores(self, encoded: Encoded) -> LabelScores:
        return classify(self.name, len(self.classes), self._config, encoded.with_embeddings())

    def targets(self, sentences: Sequence[Sentence]) -> Targets:
        return Targets([self.classes.encode(map(_rule_name, s.forms, s.lemmas)) for s in sentences])

    def predict(
        self, scores: LabelScores, given: None, context: Context
    ) -> Int[Array, "batch N k"]:
        return jax.lax.top_k(scores, min(CANDIDATES, len(self.classes)))[1]

    def write(self, text: Sentence, prediction: np.ndarray, request: Request) -> list[Sentence]:
        rules = prediction[1 : len(text) + 1].tolist()
        lemmas = list(map(self._lemma, text.forms, getattr(text, self._tags), rules))
        if request.keep_annotated:
            lemmas = [
                new if old == "_" else old for old, new in zip(text.lemmas, lemmas, strict=True)
            ]
        return [text.with_columns(lemmas=lemmas)]

    def _lemma(self, form: str, tag: str, rules: list[int]) -> str:
        form = _composed(form)
        known = self._known.get((form, tag), ())
        if len(known) == 1:
            return known[0]
        if is_address(atoms(form)[0] if form.strip() else form):
            return form
        lemmas = filter(None, (self._rules[id].apply(form) for id in rules))
        fitting = (lemma for lemma in lemmas if lemma in known or not known)
        return next(fitting, known[0] if known else form if form.strip() else "_")

    def measure(
        self, gold: Sequence[Sentence], parsed: Sequence[Sentence], official: AttachmentScores
    ) -> dict[str, float]:
        return {"lemmas": accuracy("lemmas", gold, parsed, ignored="_")}


def _rule_name(form: str, lemma: str) -> str | None:
    rule = None if lemma == "_" else find_rule(form, lemma)
    return "\t".join(rule) if rule else None


def _composed(form: str) -> str:
    return unicodedata.normalize("NFC", form)
