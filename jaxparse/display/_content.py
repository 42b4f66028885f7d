"""What every display says about a sentence, which need not be a whole or valid tree."""

from collections.abc import Iterator, Mapping, Sequence
from enum import Enum, auto
from typing import Any, NamedTuple, Protocol

from jaxparse.display._text import printable

_CAPTIONS = {"sent_id": "{}", "rank": "rank {}", "score": "score {}"}


class Tree(Protocol):
    """What is drawn of a `treebank.Sentence`, which draws itself in notebooks through here."""

    @property
    def text(self) -> str: ...
    @property
    def metadata(self) -> Mapping[str, str | None]: ...
    @property
    def confidences(self) -> Sequence[float | None]: ...
    def __iter__(self) -> Iterator[Any]: ...


class Shade(Enum):
    PLAIN = auto()
    DOUBTFUL = auto()
    UNLIKELY = auto()


class Word(NamedTuple):
    """A word in printable text, which is empty where the file has nothing."""

    number: int
    form: str
    tag: str
    label: str
    head: int | None  # None where there is no arc to draw
    confidence: float | None

    @property
    def confidence_text(self) -> str:
        return "" if self.confidence is None else f"{self.confidence:.2f}"

    @property
    def shade(self) -> Shade:
        # Rounded, so that the shade agrees with the number beside it.
        if self.confidence is None or round(self.confidence, 2) >= 0.9:
            return Shade.PLAIN
        return Shade.DOUBTFUL if round(self.confidence, 2) >= 0.6 else Shade.UNLIKELY


def words_of(sentence: Tree) -> list[Word]:
    words, confidences = [], sentence.confidences
    for word, confidence in zip(sentence, confidences, strict=True):
        label, head = word.label or "", word.head
        if head is not None and (head == word.id or not 0 <= head <= len(confidences)):
            label, head = f"{label} (head {head})".lstrip(), None
        form, tag, label = map(printable, (word.form, "" if word.upos == "_" else word.upos, label))
        words.append(Word(word.id, form, tag, label, head, confidence))
    return words


def caption_of(sentence: Tree) -> str:
    """The id, rank and score, as far as the comments give them."""
    values = sentence.metadata
    parts = [template.format(values[key]) for key, template in _CAPTIONS.items() if values.get(key)]
    return printable(", ".join(parts))
