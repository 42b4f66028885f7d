"""A trained parser."""

import numbers
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Self

import conllu

from jaxparse._checkpoint.loading import load
from jaxparse._errors import JaxparseError
from jaxparse._prediction import Predictor
from jaxparse._recipes import Recipe, Settings
from jaxparse._systems import Params, Request
from jaxparse.treebank import Sentence
from jaxparse.treebank._reader import read_strings

Input = Sentence | conllu.TokenList | Sequence[str]

MOST_TREES = 100


class Parser:
    """Turns sentences into labelled trees. Get one from `Parser.load` or from `train`."""

    def __init__(self, _predictor: Predictor, _params: Params, /) -> None:
        self._predictor = _predictor
        self._params = _predictor.devices.replicate(_params)

    @classmethod
    def load(cls, directory: str | os.PathLike[str], *, settings: Settings = ()) -> Self:
        """Restore the parser that training saved in `directory`.

        `settings`, given as to `Recipe.override`, may change what the weights do not depend on,
        such as `decoder.beam` or `decoder.exact_up_to`.
        """
        system, params = load(Path(directory), settings)
        return cls(Predictor(system), params)

    @property
    def recipe(self) -> Recipe:
        """The configuration that the parser was trained with."""
        return self._predictor.system.recipe

    def parse(
        self, sentences: Iterable[Input], *, confidence: bool = False, keep_annotated: bool = False
    ) -> list[Sentence]:
        """Each sentence with what the parser predicts, and all else as it was.

        Args:
            sentences: Each is a list of forms, a `conllu.TokenList` or a `treebank.Sentence`. A
                model that reads tags needs one of the last two.
            confidence: Fill in `Sentence.confidences`, the marginal probability of each head.
            keep_annotated: Keep the heads, labels and tags that are given, and predict the rest.
        """
        request = Request(None, confidence, keep_annotated)
        return [best for [best] in self._run(sentences, request)]

    def parse_top_k(
        self,
        sentences: Iterable[Input],
        k: int,
        *,
        confidence: bool = False,
        keep_annotated: bool = False,
    ) -> list[list[Sentence]]:
        """Each sentence's k best trees, or all that it has, with rank and score as comments."""
        if not (isinstance(k, numbers.Integral) and 1 <= k <= MOST_TREES):
            raise JaxparseError(f"the number of trees must be from 1 to {MOST_TREES}, not {k!r}")
        return self._run(sentences, Request(int(k), confidence, keep_annotated))

    def parse_text(self, text: str | Iterable[str], *, confidence: bool = False) -> list[Sentence]:
        """Split raw text into sentences and words, and parse it. Needs a character-level model.

        A line break always ends a sentence, and so does the end of each of several texts.
        """
        texts = [text] if isinstance(text, str | bytes) else list(text)
        if wrong := [type(each).__name__ for each in texts if not isinstance(each, str)]:
            raise JaxparseError(f"parse_text takes a string or several, not {wrong[0]}")
        return self.parse(read_strings(texts), confidence=confidence)

    def _run(self, sentences: Iterable[Input], request: Request) -> list[list[Sentence]]:
        if isinstance(sentences, str | Sentence | conllu.TokenList):
            raise JaxparseError(
                "parse takes a list of sentences; for one, pass [sentence], and give raw text to "
                "parse_text"
            )
        return self._predictor(self._params, list(map(as_sentence, sentences)), request)


def as_sentence(sentence: Input) -> Sentence:
    if isinstance(sentence, Sentence):
        return sentence
    if isinstance(sentence, conllu.TokenList):
        return Sentence.from_tokenlist(sentence)
    if isinstance(sentence, str):
        raise JaxparseError(
            f"a sentence is a list of forms, such as ['Hon', 'läser', '.'], not {sentence[:40]!r}"
        )
    return Sentence.from_forms(sentence)


def as_test_input(recipe: Recipe, gold: Sentence) -> Sentence:
    """What a parser is given when it is scored: a character-level one must find the words too."""
    if recipe.units == "words":
        return gold
    return Sentence._from_text(f"{gold.text} ", gold.location)
