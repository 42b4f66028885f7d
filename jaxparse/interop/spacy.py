"""A parser as a spaCy component, which an entry point makes known as `jaxparse`."""

import itertools
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import spacy
from spacy.language import Language
from spacy.pipeline import Sentencizer
from spacy.tokens import Doc
from spacy.util import minibatch

import jaxparse
from jaxparse._errors import JaxparseError
from jaxparse.interop._docs import Placed, annotate, doc_of, sentences_of
from jaxparse.treebank import Sentence
from jaxparse.treebank._documents import Document
from jaxparse.treebank._reader import valid

__all__ = ["Component", "load"]

_ARCHIVE = "model.zip"


def load(model: str | os.PathLike[str], *, lang: str = "xx") -> Language:
    """A spaCy pipeline whose sentences and tokens are a model's own.

    Args:
        model: What `Parser.load` takes. It must read raw text, as the recipe `pipeline` does.
        lang: spaCy's code for the language, which gives attributes such as `is_stop`.
    """
    nlp = spacy.blank(lang)
    component: Any = nlp.add_pipe("jaxparse", config={"model": os.fspath(model), "tokenize": True})
    component.parser.parse_text(".")  # Refuses at once a model that is missing or reads words.
    return nlp


class Component:
    """Sets heads and labels, and the tags, features and lemmas that the model predicts.

    Args:
        model: What `Parser.load` takes. It is read on first use, unless `from_disk` came first.
        tokenize: Replace each document by one with the model's own sentences and tokens.
    """

    def __init__(self, model: str | None = None, *, tokenize: bool = False) -> None:
        self._model, self._tokenize = model, tokenize
        self._parser: jaxparse.Parser | None = None

    @property
    def parser(self) -> "jaxparse.Parser":
        """The loaded model."""
        if self._parser is None:
            if self._model is None:
                raise JaxparseError('the component needs a model: config={"model": "runs/sv"}')
            self._parser = jaxparse.Parser.load(self._model)
        return self._parser

    def __call__(self, doc: Doc) -> Doc:
        return next(self.pipe([doc]))

    def pipe(self, docs: Iterable[Doc], *, batch_size: int = 1000) -> Iterator[Doc]:
        """The sentences of so many documents are parsed together."""
        for batch in minibatch(docs, batch_size):
            pairs = self._from_text(batch) if self._tokenize else self._from_tokens(batch)
            yield from itertools.starmap(annotate, pairs)

    def _from_text(self, docs: Sequence[Doc]) -> Iterator[tuple[Doc, list[Placed]]]:
        found = self._split(docs)
        parsed = iter(self.parser.parse(itertools.chain(*found)))
        for doc, own in zip(docs, found, strict=True):
            yield doc_of(doc, [next(parsed) for _ in own])

    def _from_tokens(self, docs: Sequence[Doc]) -> Iterator[tuple[Doc, list[Placed]]]:
        self._mark_sentences([doc for doc in docs if not doc.has_annotation("SENT_START")])
        given = [list(sentences_of(doc)) for doc in docs]
        parsed = iter(self.parser.parse(each.sentence for own in given for each in own))
        for doc, own in zip(docs, given, strict=True):
            yield doc, [each._replace(sentence=next(parsed)) for each in own]

    def _mark_sentences(self, docs: Sequence[Doc]) -> None:
        if not self.parser.recipe.tokenizer.enabled:
            for doc in docs:
                Sentencizer()(doc)
            return
        for doc, sentences in zip(docs, self._split(docs), strict=True):
            starts = {sentence[0].start for sentence in sentences[1:]}
            for token in doc[1:]:
                token.is_sent_start = token.idx in starts

    def _split(self, docs: Sequence[Doc]) -> list[list[Sentence]]:
        """Each document's sentences, with spans in its own text."""
        from jaxparse._parser import split_strings, split_text  # which imports JAX

        if not self.parser.recipe.tokenizer.enabled:
            return [list(split_strings(self.parser, [doc.text], "document")) for doc in docs]
        texts = [Document.of(doc.text, f"document {n}") for n, doc in enumerate(docs, 1)]
        found: dict[str, list[Sentence]] = {text.name: [] for text in texts}
        for sentence in valid(split_text(self.parser, texts, "document", ())):
            found[sentence.location.rpartition(":")[0]].append(sentence)
        return list(found.values())

    def to_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> None:
        """Copy the model into a folder, so that the saved pipeline stands alone."""
        Path(path).mkdir(exist_ok=True)
        self.parser.save(Path(path, _ARCHIVE), overwrite=True)

    def from_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> Self:
        """Read what `to_disk` wrote."""
        self._parser = jaxparse.Parser.load(Path(path, _ARCHIVE))
        return self

    def to_bytes(self, *, exclude: Iterable[str] = ()) -> bytes:
        """The model's archive."""
        with tempfile.TemporaryDirectory() as folder:
            self.to_disk(folder)
            return Path(folder, _ARCHIVE).read_bytes()

    def from_bytes(self, content: bytes, *, exclude: Iterable[str] = ()) -> Self:
        """Read what `to_bytes` gave."""
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, _ARCHIVE).write_bytes(content)
            return self.from_disk(folder)


@Language.factory(
    "jaxparse",
    default_config={"model": None, "tokenize": False},
    assigns=["token.head", "token.dep", "token.is_sent_start", "doc.sents"],
)
def _create(nlp: Language, name: str, model: str | None, tokenize: bool) -> Callable[[Doc], Doc]:
    return Component(model, tokenize=tokenize)
