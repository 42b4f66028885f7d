"""What every display says about a sentence, which need not be a whole or valid tree."""

from enum import Enum, auto
from typing import NamedTuple

from jaxparse.treebank._display.text import printable
from jaxparse.treebank._sentence import Sentence

_CAPTIONS = {"sent_id": "{}", "rank": "rank {}", "score": "score {}"}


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


def words_of(sentence: Sentence) -> list[Word]:
    words = []
    columns = sentence.forms, sentence.upos, sentence.labels, sentence.heads, sentence.confidences
    for number, (form, tag, label, head, confidence) in enumerate(zip(*columns, strict=True), 1):
        label = label or ""
        if head is not None and (head == number or not 0 <= head <= len(sentence)):
            label, head = f"{label} (head {head})".lstrip(), None
        texts = printable(form), "" if tag == "_" else printable(tag), printable(label)
        words.append(Word(number, *texts, head, confidence))
    return words


def caption_of(sentence: Sentence) -> str:
    """The id, rank and score, as far as the comments give them."""
    values = sentence._metadata()
    parts = [template.format(values[key]) for key, template in _CAPTIONS.items() if values.get(key)]
    return printable(", ".join(parts))
