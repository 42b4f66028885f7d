"""A trained parser."""

import functools
import numbers
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import conllu
import jax

from jaxparse._analysis import Analysis, analysis_of
from jaxparse._checkpoint.folder import Folder
from jaxparse._checkpoint.loading import Trained, load
from jaxparse._checkpoint.manifest import MANIFEST
from jaxparse._errors import CheckpointError, JaxparseError
from jaxparse._heads import Request
from jaxparse._recipes import Recipe, Settings
from jaxparse._runtime.devices import refuse_fork
from jaxparse._runtime.prediction import Prediction, Predictor, reads_words
from jaxparse._runtime.tokenizer import Tokenizer
from jaxparse._sharing.hub import is_address
from jaxparse._sharing.locations import is_archive, opened, packing
from jaxparse._stages import Ensemble, Stage
from jaxparse.features._units import UNITS
from jaxparse.treebank import Sentence
from jaxparse.treebank._documents import RAW_FORMATS, Document
from jaxparse.treebank._errors import Invalid
from jaxparse.treebank._reader import scan_strings, valid

Input = Sentence | conllu.TokenList | Sequence[str]
# What runs each stage, with its weights.
Stages = Sequence[tuple[Predictor, Any]]

MOST_TREES = 100
MOST_BATCH_TOKENS = 2**20


class Parser:
    """Turns sentences into labelled trees. Get one from `Parser.load` or from `train`."""

    def __init__(self, _stages: Stages, /) -> None:
        self._stages = _placed(_stages)

    @classmethod
    def load(
        cls,
        directory: str | os.PathLike[str],
        *,
        settings: Settings = (),
        batch_tokens: int | None = None,
    ) -> Self:
        """Restore the parser that training or `save` left in `directory`.

        That may also be an archive, or `hf://owner/name` for a model on the Hugging Face hub.
        `settings`, given as to `Recipe.override`, may change what the weights do not depend on,
        such as `decoder.beam` or `decoder.exact_up_to`. `batch_tokens` is the size of each
        device's batches, which otherwise follows from the device.
        """
        is_count = isinstance(batch_tokens, int) and 1 <= batch_tokens <= MOST_BATCH_TOKENS
        if not (batch_tokens is None or is_count):
            raise JaxparseError(
                f"a batch may have from 1 to {MOST_BATCH_TOKENS:,} tokens, not {batch_tokens!r}"
            )
        settings = settings if isinstance(settings, str | Mapping) else list(settings)
        with opened(directory) as source:
            stages = _joined(load(source, settings))
        for predictor, _ in stages:
            predictor.batch_tokens = batch_tokens
        return cls(stages)

    @classmethod
    def ensemble(cls, parsers: Iterable["Parser"]) -> Self:
        """One parser that decodes the mean of these parsers' scores.

        They may differ in their encoders, orders, vocabularies and labels. The decoder is that of
        the first among those with the most kinds of parts.
        """
        given = list(parsers) if isinstance(parsers, Iterable) else []
        if not given or not all(isinstance(parser, Parser) for parser in given):
            raise JaxparseError("ensemble takes a list of parsers, as Parser.load gives them")
        if len({len(parser._stages) for parser in given}) > 1:
            raise JaxparseError("the parsers of an ensemble must have the same stages")
        by_stage = zip(*(parser._members() for parser in given), strict=True)
        return cls(_joined([[each for members in stage for each in members] for stage in by_stage]))

    def save(self, directory: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write a checkpoint for `load`: a folder, or an archive if the name ends in `.zip`.

        A model that is already there needs `overwrite`.
        """
        refuse_fork()
        if is_address(os.fspath(directory)):
            raise CheckpointError(f"save writes to disk; jaxparse.share uploads to {directory}")
        if is_archive(directory):
            with packing(Path(directory), overwrite=overwrite) as temporary:
                self.save(temporary)
            return
        folder = Folder(Path(directory))
        with folder.locked():
            if (folder.directory / MANIFEST).exists() and not overwrite:
                raise CheckpointError(
                    f"{directory} already holds a model; choose another folder, or replace it with "
                    "overwrite=True"
                )
            folder.save(self._members())

    @property
    def recipe(self) -> Recipe:
        """The configuration that the parser was trained with."""
        return self._stages[-1][0].stage.recipe

    @property
    def labels(self) -> tuple[str, ...]:
        """The labels that it can predict, in the order of `Analysis.label_scores`."""
        heads: list[Any] = [head for each, _ in self._stages for head in each.stage.outputs]
        return next(head.labels.names for head in reversed(heads) if "labels" in head.fills)

    def parse(
        self,
        sentences: Iterable[Input],
        *,
        confidence: bool = False,
        keep_annotated: bool = False,
        expand: bool = False,
    ) -> list[Sentence]:
        """Each sentence with what the parser predicts, and all else as it was.

        Args:
            sentences: Each is a list of forms, a `conllu.TokenList` or a `treebank.Sentence`. A
                model that reads tags needs one of the last two.
            confidence: Fill in `confidences`, `labelled_confidences` and `tag_confidences`.
            keep_annotated: Keep the cells that are filled in, and predict the rest.
            expand: Take the forms as tokens, and split the multiword ones into their words. Needs
                the recipe `pipeline`.
        """
        request = Request(None, confidence, keep_annotated)
        return [best for [best], _ in self._run(sentences, request, expand)]

    def parse_top_k(
        self,
        sentences: Iterable[Input],
        k: int,
        *,
        confidence: bool = False,
        keep_annotated: bool = False,
        expand: bool = False,
    ) -> list[list[Sentence]]:
        """Each sentence's k best trees, or all that it has, with rank and score as comments."""
        if not (isinstance(k, numbers.Integral) and 1 <= k <= MOST_TREES):
            raise JaxparseError(f"the number of trees must be from 1 to {MOST_TREES}, not {k!r}")
        request = Request(int(k), confidence, keep_annotated)
        return [parses for parses, _ in self._run(sentences, request, expand)]

    def parse_text(
        self, text: str | Iterable[str], *, confidence: bool = False, format: str = "text"
    ) -> list[Sentence]:
        """Split raw text into sentences and words, and parse it.

        It needs the recipe `pipeline`, or a character-level one. A word's `start` and `end` index
        the string that it came from.

        Args:
            text: A string, or several. No sentence spans two.
            confidence: As for `parse`.
            format: In `text` a line break ends a sentence, and in `document` only a blank line
                does. In `sentences`, each line is one sentence.
        """
        texts = [text] if isinstance(text, str | bytes) else list(text)
        if wrong := [type(each).__name__ for each in texts if not isinstance(each, str)]:
            raise JaxparseError(f"parse_text takes a string or several, not {wrong[0]}")
        if format not in RAW_FORMATS:
            raise JaxparseError(f"unknown format {format!r}; use {', '.join(RAW_FORMATS)}")
        return self.parse(split_strings(self, texts, format), confidence=confidence)

    def analyze(self, sentences: Iterable[Input]) -> list[Analysis]:
        """Each sentence's parse, with the scores and states behind it."""
        results = self._run(sentences, Request(analysis=True))
        return [analysis_of(best, arrays["tree"]) for [best], arrays in results]

    def _run(
        self, sentences: Iterable[Input], request: Request, expand: bool = False
    ) -> list[tuple[list[Sentence], Prediction]]:
        if isinstance(sentences, str | Sentence | conllu.TokenList):
            raise JaxparseError(
                "parse takes a list of sentences; for one, pass [sentence], and give raw text to "
                "parse_text"
            )
        texts = [sentence.raw or sentence for sentence in map(as_sentence, sentences)]
        *earlier, (last, weights) = self._stages
        if self.recipe.tokenizer.enabled:
            texts = list(Tokenizer(*earlier.pop(0)).tokenize(texts, expand=expand))
        elif expand:
            raise JaxparseError(
                f"the recipe {self.recipe.name} cannot expand multiword tokens; pipeline learns to"
            )
        for predictor, params in earlier:
            best_only = Request(keep_annotated=request.keep_annotated)
            texts = [best for [best], _ in predictor(params, texts, best_only)]
        return last(weights, texts, request)

    @property
    def _reads_words(self) -> bool:
        return "forms" in self._stages[0][0].stage.needs

    def _members(self) -> Trained:
        return [predictor.stage.members(params) for predictor, params in self._stages]

    def __getstate__(self) -> dict[str, Any]:
        refuse_fork()
        members = jax.device_get(self._members())
        stored = [
            [(s.recipe.model_dump(), s.vocabularies, s.calibration, w) for s, w in each]
            for each in members
        ]
        return {"_pickled": stored}

    @functools.cached_property
    def _stages(self) -> Stages:
        """Restored on first use, since a pool waits for ever on a worker that fails to unpickle."""
        trained = [
            [(Stage(Recipe(**recipe), *rest), weights) for recipe, *rest, weights in members]
            for members in vars(self)["_pickled"]
        ]
        stages = _placed(_joined(trained))
        vars(self).pop("_pickled", None)
        return stages


def _joined(trained: Trained) -> Stages:
    def join(stages: Sequence[Stage], weights: Sequence[Any]) -> tuple[Predictor, Any]:
        if len(stages) == 1:
            return Predictor(stages[0]), weights[0]
        return Predictor(Ensemble(stages)), weights

    return [join(*zip(*members, strict=True)) for members in trained]


def _placed(stages: Stages) -> Stages:
    return [(predictor, predictor.place(params)) for predictor, params in stages]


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


def split_text(
    parser: Parser,
    documents: Iterable[Document],
    format: str,
    by_rule: Iterable[Sentence | Invalid],
) -> Iterator[Sentence | Invalid]:
    """The sentences that the parser's tokenizer finds, or without one those found `by_rule`."""
    if parser.recipe.tokenizer.enabled:
        yield from Tokenizer(*parser._stages[0]).split(documents, format)
        return
    for sentence in by_rule:
        if parser._reads_words:
            raise reads_words(parser.recipe.name)
        yield sentence


def split_strings(parser: Parser, texts: Sequence[str], format: str) -> Iterator[Sentence]:
    return valid(split_text(parser, map(Document.of, texts), format, scan_strings(texts, format)))


def as_test_input(recipe: Recipe, gold: Sentence) -> Sentence:
    """What a parser is given when it is scored: a character-level one must find the words too."""
    return UNITS[recipe.units].test_input(gold)
