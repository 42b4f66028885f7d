"""Sentences from lines of tokens or of raw text."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from jaxparse.treebank._errors import Invalid, TreebankError
from jaxparse.treebank._paragraphs import split_sentences
from jaxparse.treebank._raw import RawText
from jaxparse.treebank._sentence import Sentence
from jaxparse.treebank._spacing import text_comment
from jaxparse.treebank._text import BYTE_ORDER_MARK, is_blank

_SEPARATOR = re.compile(r"[ \t]|(?<!\d)\xa0|\xa0(?!\d)")  # a no-break space joins only digits
_IDEOGRAPHIC_SPACE = "\u3000"
_FIRST_WORD_OF_CONLLU = re.compile(r"1(\t[^\t]+){5}\t([0-9]+|_)(\t[^\t]+){3,}")


def read_plain(
    lines: Iterable[str], name: str, format: str, ids: Iterator[int] | None = None
) -> Iterator[Sentence | Invalid]:
    """`lines` keep their endings, which count in the offsets. `ids` gives each `sent_id`."""
    end = 0
    for number, whole_line in enumerate(lines, 1):
        line, end = whole_line.lstrip(BYTE_ORDER_MARK).lstrip(), end + len(whole_line)
        start, line, location = end - len(line), line.rstrip(), f"{name}:{number}"
        if is_blank(line):
            continue
        if _FIRST_WORD_OF_CONLLU.fullmatch(line):
            raise TreebankError(f"{location}: this is CoNLL-U; give --format conllu")
        for text in split_sentences(f"{line} ") if format == "text" else [line]:
            forms = text.split() if format == "text" else _split_words(text)
            id_comment = (f"# sent_id = {next(ids)}",) if ids else ()
            comments = (*id_comment, text_comment(" ".join(forms)))
            try:
                if format == "text":
                    yield Sentence.from_raw(RawText(text, location, start, id_comment))
                else:
                    yield replace(Sentence.from_forms(forms, location=location), comments=comments)
            except TreebankError as error:
                words = (f"{id}\t{form}" + "\t_" * 8 for id, form in enumerate(forms, 1))
                yield Invalid(error, [*comments, *words])
            start += len(text)


def _split_words(line: str) -> list[str]:
    pieces = _SEPARATOR.split(line)
    if len(pieces) == 1:
        pieces = line.split(_IDEOGRAPHIC_SPACE)
    return list(filter(None, map(str.strip, pieces)))
