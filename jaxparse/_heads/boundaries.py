"""Where tokens and sentences end, by one class for each character of running text."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxparse._heads.base import Context, Encoded, Head, PerSentence, Request, Targets
from jaxparse._heads.losses import class_loss
from jaxparse._recipes import Recipe
from jaxparse.evaluation import AttachmentScores
from jaxparse.features._vocabulary import ABSENT, Vocabularies, count, extend
from jaxparse.features._windows import Window
from jaxparse.nn._dense import Dense
from jaxparse.nn._parts import LabelScores
from jaxparse.nn._tokens import Ids, Lengths
from jaxparse.treebank import Sentence
from jaxparse.treebank._addresses import is_address

INSIDE, TOKEN_END, SENTENCE_END = CLASSES = range(3)


class BoundaryHead(Head):
    name, fills = "boundaries", ("sentences", "tokens")
    metrics = ("overall", "words", "sentences", "tokens")

    @staticmethod
    def serves(recipe: Recipe) -> bool:
        return recipe.units == "text"

    @staticmethod
    def collect(recipe: Recipe, sentences: Sequence[Sentence], old: Vocabularies) -> Vocabularies:
        forms = (form for sentence in sentences for form in sentence.forms)
        return extend(old, {"spaced_words": count(form for form in forms if form.split()[1:])})

    def __init__(self, recipe: Recipe, vocabularies: Vocabularies) -> None:
        self._has_spaced_words = bool(vocabularies["spaced_words"])

    def scores(self, encoded: Encoded) -> LabelScores:
        assert encoded.states is not None
        return Dense(len(CLASSES), name="boundaries")(encoded.states)

    def targets(self, windows: Sequence[Window]) -> Targets:
        ends = (np.array([window.token_ends, window.sentence_ends]) > 0 for window in windows)
        return Targets(
            [in_core(w, each.sum(axis=0)) for w, each in zip(windows, ends, strict=True)]
        )

    def loss(self, scores: LabelScores, targets: Ids, lengths: Lengths) -> PerSentence:
        return class_loss(scores, targets, lengths)

    def predict(
        self, scores: LabelScores, given: None, context: Context
    ) -> Float[Array, "batch 2 N"]:
        """The log-odds that a token ends, and that if so the sentence does too."""
        inside, token, sentence = jnp.unstack(scores, axis=-1)
        odds = jnp.stack([jnp.logaddexp(token, sentence) - inside, sentence - token], axis=1)
        return jnp.nan_to_num(odds)

    def write(self, text: Window, prediction: np.ndarray, request: Request) -> list[Window]:
        tokens, sentences = np.array(prediction[:, 1 : len(text.characters) + 1])
        if not self._has_spaced_words:
            tokens[text.spaced] = np.inf
        if max(map(len, text.characters)) > 1:
            for at in (at for at, each in enumerate(text.characters) if is_address(each)):
                tokens[max(at - 1, 0) : at + 1] = np.inf
        # A token ends with its paragraph, and somewhere in each window, which bounds its length.
        tokens[-1 if text.is_last else text.core.start + tokens[text.core].argmax()] = np.inf
        return [replace(text, token_ends=tokens.tolist(), sentence_ends=sentences.tolist())]

    def measure(
        self, gold: Sequence[Sentence], parsed: Sequence[Sentence], official: AttachmentScores
    ) -> dict[str, float]:
        """`overall` is the F1 of words and sentences together, so that each error counts once."""
        found = {name: official.metrics[name.title()] for name in self.metrics[1:]}
        both = found["words"], found["sentences"]
        overall = 200 * sum(c.correct for c in both) / sum(c.gold + c.system for c in both)
        return {"overall": overall, **{name: counts.f1 for name, counts in found.items()}}

    def average(self, members: Sequence[tuple[Any, Any]]) -> LabelScores:
        return jnp.stack([scores for _, scores in members]).mean(axis=0)


def in_core(window: Window, classes: np.ndarray) -> np.ndarray:
    """Targets from the root on. The margins have none, since they lack context on one side."""
    targets = np.full(1 + len(classes), ABSENT, np.int32)
    targets[1:][window.core] = classes[window.core]
    return targets
