"""Sentences from lines of tokens or of raw text."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from jaxparse.treebank._documents import RAW_FORMATS
from jaxparse.treebank._errors import Invalid, TreebankError
from jaxparse.treebank._limits import MAX_LINE_CHARACTERS
from jaxparse.treebank._paragraphs import split_sentences
from jaxparse.treebank._raw import RawText
from jaxparse.treebank._sentence import Sentence
from jaxparse.treebank._spacing import text_comment
from jaxparse.treebank._text import BYTE_ORDER_MARK, is_blank

_SEPARATOR = re.compile(r"[ \t]|(?<!\d)\xa0|\xa0(?!\d)")  # a no-break space joins only digits
_IDEOGRAPHIC_SPACE = "\u3000"
_FIRST_WORD_OF_CONLLU = re.compile(r"^1(\t[^\t\n]+){5}\t([0-9]+|_)(\t[^\t\n]+){3,}$", re.MULTILINE)


def read_plain(
    lines: Iterable[str], name: str, format: str, ids: Iterator[int] | None = None
) -> Iterator[Sentence | Invalid]:
    """`lines` keep their endings, which count in the offsets. `ids` gives each `sent_id`."""
    end, is_raw = 0, format in RAW_FORMATS
    for number, whole_line in _unwrapped(lines) if format == "document" else enumerate(lines, 1):
        line, end = whole_line.lstrip(BYTE_ORDER_MARK).lstrip(), end + len(whole_line)
        start, line, location = end - len(line), line.rstrip(), f"{name}:{number}"
        if is_blank(line):
            continue
        refuse_conllu(line, location)
        is_one = format in ("tokens", "sentences")
        for text in [f"{line} "] if is_one else split_sentences(f"{line} "):
            forms = text.split() if is_raw else _split_words(line)
            id_comment = (f"# sent_id = {next(ids)}",) if ids else ()
            comments = (*id_comment, text_comment(" ".join(forms)))
            try:
                if is_raw:
                    yield Sentence.from_raw(RawText(text, location, start, id_comment))
                else:
                    sentence = Sentence.from_forms(forms, location=location)
                    yield replace(sentence, comments=comments, _spans=_spans(line, forms, start))
            except TreebankError as error:
                words = (f"{id}\t{form}" + "\t_" * 8 for id, form in enumerate(forms, 1))
                yield Invalid(error, [*comments, *words])
            start += len(text)


def refuse_conllu(text: str, location: str) -> None:
    if _FIRST_WORD_OF_CONLLU.search(text):
        raise TreebankError(f"{location}: this is CoNLL-U; give --format conllu")


def _unwrapped(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    """Each paragraph as one line, with the number of its first. A very long one comes in parts."""
    first, paragraph = 1, ""
    for number, line in enumerate(lines, 1):
        paragraph += line
        if is_blank(line) or len(paragraph) > MAX_LINE_CHARACTERS:
            yield first, paragraph
            first, paragraph = number + 1, ""
    yield first, paragraph


def _spans(line: str, forms: Iterable[str], start: int) -> list[tuple[int, int]]:
    spans, end = [], 0
    for form in forms:
        end = line.index(form, end) + len(form)
        spans.append((start + end - len(form), start + end))
    return spans


def _split_words(line: str) -> list[str]:
    pieces = _SEPARATOR.split(line)
    if len(pieces) == 1:
        pieces = line.split(_IDEOGRAPHIC_SPACE)
    return list(filter(None, map(str.strip, pieces)))
