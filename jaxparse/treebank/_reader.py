"""Lines to sentences, streamed."""

import io
import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Literal

from jaxparse.treebank._conllu import parse_block
from jaxparse.treebank._errors import TreebankError, quote
from jaxparse.treebank._limits import MAX_SENTENCE_CHARACTERS
from jaxparse.treebank._paragraphs import split_sentences
from jaxparse.treebank._raw import RawText
from jaxparse.treebank._sentence import Sentence
from jaxparse.treebank._text import check_encoding, read_lines, source_name
from jaxparse.treebank._trees import check_tree

_BYTE_ORDER_MARK = "\ufeff"
_DOS_END_OF_FILE = "\x1a"
_SEPARATOR = re.compile(r"[ \t]|(?<!\d)\xa0|\xa0(?!\d)")  # a no-break space joins only digits
_IDEOGRAPHIC_SPACE = "\u3000"
_FIRST_WORD_OF_CONLLU = re.compile(r"1(\t[^\t]+){5}\t([0-9]+|_)(\t[^\t]+){3}")


def read(
    source: str | os.PathLike[str],
    *,
    encoding: str | None = None,
    format: str = "conllu",
    trees: bool | Literal["partial"] = False,
    on_invalid: Callable[[TreebankError], object] | None = None,
) -> Iterator[Sentence]:
    """Stream the sentences of a file, which is opened when the first one is asked for.

    Args:
        source: A path, or `-` for standard input. Gzip is recognised by content.
        encoding: The encoding of a file without a byte order mark; UTF-8 by default.
        format: `conllu` (which covers CoNLL-X), `tokens` for one tokenised sentence a line, or
            `text` for one paragraph of raw text a line, which is split into sentences.
        trees: Whether every sentence must pass `check_tree`. With `partial`, HEAD and DEPREL may
            be missing. If false, they need not form a tree either.
        on_invalid: Called with the error of each bad sentence, which is then skipped. Faults of
            the file as a whole, such as its encoding, are raised all the same.

    Raises:
        TreebankError: With the file, line and cause.
    """
    name = source_name(source)
    if format not in ("conllu", "tokens", "text"):
        raise TreebankError(f"{name}: unknown format {quote(format)}; use conllu, tokens or text")
    if format != "conllu" and trees:
        raise TreebankError(f"{name}: trees are needed, and the {format} format holds none")
    if encoding is not None:
        check_encoding(encoding, name)
    lines = read_lines(source, encoding, keepends=format != "conllu")
    reject = _raise if on_invalid is None else on_invalid
    if format == "conllu":
        return _read_conllu(lines, name, trees, reject)
    return read_plain(lines, name, format, reject)


def _raise(error: TreebankError) -> None:
    raise error


def read_strings(texts: Iterable[str]) -> Iterator[Sentence]:
    """The sentences of raw texts, each with offsets into its own string."""
    for text in texts:
        yield from read_plain(io.StringIO(text, newline=""), "text", "text")


def read_plain(
    lines: Iterable[str], name: str, format: str, reject: Callable[[TreebankError], object] = _raise
) -> Iterator[Sentence]:
    """The sentences of lines, with their endings, in the format `tokens` or `text`."""
    end = 0
    for number, whole_line in enumerate(lines, 1):
        line, end = whole_line.lstrip(_BYTE_ORDER_MARK).lstrip(), end + len(whole_line)
        start, line, location = end - len(line), line.rstrip(), f"{name}:{number}"
        if _is_blank(line):
            continue
        if _FIRST_WORD_OF_CONLLU.fullmatch(line):
            raise TreebankError(f"{location}: this is CoNLL-U; give --format conllu")
        for text in split_sentences(f"{line} ") if format == "text" else [line]:
            try:
                if format == "text":
                    sentence = Sentence.from_raw(RawText(text, location, start))
                else:
                    sentence = Sentence.from_forms(_split_words(text), location=location)
            except TreebankError as error:
                reject(error)
            else:
                yield sentence
            start += len(text)


def _split_words(line: str) -> tuple[str, ...]:
    pieces = _SEPARATOR.split(line.strip())
    if len(pieces) == 1:
        pieces = line.split(_IDEOGRAPHIC_SPACE)
    return tuple(filter(None, map(str.strip, pieces)))


def _read_conllu(
    lines: Iterable[str],
    name: str,
    trees: bool | Literal["partial"],
    reject: Callable[[TreebankError], object],
) -> Iterator[Sentence]:
    """CoNLL-U has no place for comments on their own, so they join the next sentence.

    At the end of the file they join the last one, which is why each sentence is held back until
    the next has been read.
    """
    held: Sentence | None = None
    stray_comments: list[str] = []
    stray_size = 0
    try:
        for number, block_lines, size in _split_blocks(lines):
            try:
                block = parse_block(block_lines, name, number)
                if stray_size + size > MAX_SENTENCE_CHARACTERS:
                    raise _too_large(name, number)
                if not block.columns:
                    stray_comments += block.comments
                    stray_size += size
                    continue
                sentence = Sentence._from_block(block, f"{name}:{number}")
                if trees:
                    check_tree(sentence, partial=trees == "partial")
            except TreebankError as error:
                reject(error)
            else:
                if held is not None:
                    yield held
                if stray_comments:
                    sentence = replace(sentence, comments=(*stray_comments, *sentence.comments))
                held = sentence
            stray_comments, stray_size = [], 0
    except TreebankError:
        if held is not None:
            yield held
        raise
    if held is not None:
        yield replace(held, comments=(*held.comments, *stray_comments))


def _too_large(name: str, number: int) -> TreebankError:
    return TreebankError(
        f"{name}:{number}: the sentence with its comments is longer than the limit of "
        f"{MAX_SENTENCE_CHARACTERS:,} characters"
    )


def _split_blocks(lines: Iterable[str]) -> Iterator[tuple[int, list[str], int]]:
    """Each run of non-blank lines, with its first line's number and its size in characters.

    A run is handed over as soon as it passes the size limit, and the rest of it is dropped.
    """
    block: list[str] = []
    start = size = 0
    for number, line in enumerate(lines, 1):
        if not "#" <= line[:1] <= "9":  # neither a comment nor a word, so worth a closer look
            new_file = line.startswith(_BYTE_ORDER_MARK)
            line = line.lstrip(_BYTE_ORDER_MARK)
            if (blank := _is_blank(line)) or new_file:
                if block:
                    yield start, block, size
                block, size = [], 0
                if blank:
                    continue
        if size <= MAX_SENTENCE_CHARACTERS:
            if not block:
                start = number
            block.append(line)
            size += len(line) + 1
            if size > MAX_SENTENCE_CHARACTERS:
                yield start, block, size
                block = []
    if block:
        yield start, block, size


def _is_blank(line: str) -> bool:
    return line.strip() in ("", _DOS_END_OF_FILE)
