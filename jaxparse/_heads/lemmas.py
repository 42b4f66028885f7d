"""Each word's lemma: one that training had for it, or else the best rule that fits its form."""

import functools
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import jax
from jaxtyping import Float, Int

from jaxparse._heads.base import Context, Encoded, PerSentence, Request, Targets
from jaxparse._heads.tags import ClassHead, accuracy, classify
from jaxparse._recipes import Recipe
from jaxparse.evaluation import AttachmentScores
from jaxparse.features._lemma_rules import Rule, find_rule
from jaxparse.features._stand_ins import StandIns
from jaxparse.features._vocabulary import Classes, Vocabularies, count, extend
from jaxparse.nn._parts import LabelScores
from jaxparse.nn._tokens import AnyArray, Ids, Lengths
from jaxparse.treebank import Sentence
from jaxparse.treebank._addresses import atoms, is_address

# So many of a word's best rules are tried.
CANDIDATES = 8
# What a new form's lemma adds to its rule's score for each last letter that it shares with a
# training lemma of that tag, up to so many, and for being such a lemma.
FOR_A_LETTER, LONGEST_ENDING, FOR_A_LEMMA = 1.0, 9, 3.0


class Rules(NamedTuple):
    scores: Float[AnyArray, "*batch N k"]
    ids: Int[AnyArray, "*batch N k"]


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
        self._stand_ins = StandIns(form for form, _ in self._known)
        self.fills = self.metrics = ("lemmas",) if self._known else ()

    def scores(self, encoded: Encoded) -> LabelScores:
        return classify(self.name, len(self.classes), self._config, encoded.with_embeddings())

    def targets(self, sentences: Sequence[Sentence]) -> Targets:
        return Targets([self.classes.encode(map(_rule_name, s.forms, s.lemmas)) for s in sentences])

    def loss(self, scores: LabelScores, targets: Ids, lengths: Lengths) -> PerSentence:
        return self._config.column_weight * super().loss(scores, targets, lengths)

    def predict(self, scores: LabelScores, given: None, context: Context) -> Rules:
        return Rules(*jax.lax.top_k(scores, min(CANDIDATES, len(self.classes))))

    def write(self, text: Sentence, prediction: Rules, request: Request) -> list[Sentence]:
        rules = (array[1 : len(text) + 1].tolist() for array in prediction)
        lemmas = list(
            map(self._lemma, self._stand_ins(text.forms), getattr(text, self._tags), *rules)
        )
        if request.keep_annotated:
            lemmas = [
                new if old == "_" else old for old, new in zip(text.lemmas, lemmas, strict=True)
            ]
        return [text.with_columns(lemmas=lemmas)]

    def _lemma(self, form: str, tag: str, scores: list[float], rules: list[int]) -> str:
        form = _composed(form)
        known = self._known.get((form, tag), ())
        if len(known) == 1:
            return known[0]
        if is_address(atoms(form)[0] if form.strip() else form):
            return form
        lemmas = (self._rules[id].apply(form) for id in rules)
        if known:
            return next((lemma for lemma in lemmas if lemma in known), known[0])
        pairs = zip(scores, lemmas, strict=True)
        rated = [(score + self._familiarity(lemma, tag), lemma) for score, lemma in pairs if lemma]
        return max(rated)[1] if rated else form if form.strip() else "_"

    def _familiarity(self, lemma: str, tag: str) -> float:
        """A new form is mostly an inflection of a known lemma, or a compound that ends in one."""
        endings, shared = self._endings[tag], 0
        while shared < min(len(lemma), LONGEST_ENDING) and lemma[-shared - 1 :] in endings:
            shared += 1
        return FOR_A_LETTER * shared + FOR_A_LEMMA * (f"\t{lemma}" in endings)

    @functools.cached_property
    def _endings(self) -> dict[str, set[str]]:
        """Those of each tag's lemmas, and each whole lemma after a tab."""
        endings = defaultdict(set)
        for tag, lemma in {(tag, each) for (_, tag), own in self._known.items() for each in own}:
            endings[tag].update([f"\t{lemma}", *(lemma[-n - 1 :] for n in range(LONGEST_ENDING))])
        return endings

    def measure(
        self, gold: Sequence[Sentence], parsed: Sequence[Sentence], official: AttachmentScores
    ) -> dict[str, float]:
        return {"lemmas": accuracy("lemmas", gold, parsed, ignored="_")}


def _rule_name(form: str, lemma: str) -> str | None:
    rule = None if lemma == "_" else find_rule(form, lemma)
    return "\t".join(rule) if rule else None


def _composed(form: str) -> str:
    return unicodedata.normalize("NFC", form)
