"""A trained parser."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Self

import conllu

from jaxparse import _checkpoint
from jaxparse._errors import JaxparseError
from jaxparse._prediction import Predictor
from jaxparse._recipes import Recipe, Settings
from jaxparse._systems import Params
from jaxparse.treebank import Sentence

Input = Sentence | conllu.TokenList | Sequence[str]


class Parser:
    """Turns sentences into labelled trees. Get one from `Parser.load` or from `train`."""

    def __init__(self, _predictor: Predictor, _params: Params, /) -> None:
        self._predictor = _predictor
        self._params = _params

    @classmethod
    def load(cls, directory: str | os.PathLike[str], *, settings: Settings = ()) -> Self:
        """Restore the parser that training saved in `directory`.

        `settings`, given as to `Recipe.override`, may change `decoder.exact_up_to` and
        `decoder.candidates`.
        """
        system, params = _checkpoint.load(Path(directory), settings)
        return cls(Predictor(system), params)

    @property
    def recipe(self) -> Recipe:
        """The configuration that the parser was trained with."""
        return self._predictor.system.recipe

    def parse(self, sentences: Iterable[Input]) -> list[Sentence]:
        """Each sentence with its predicted heads and labels, and all else as it was.

        A sentence is a list of forms, a `conllu.TokenList` or a `treebank.Sentence`. A model that
        reads tags needs one of the last two.
        """
        if isinstance(sentences, str | Sentence | conllu.TokenList):
            raise JaxparseError("parse takes a list of sentences; for one, pass [sentence]")
        return self._predictor(self._params, [as_sentence(sentence) for sentence in sentences])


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
