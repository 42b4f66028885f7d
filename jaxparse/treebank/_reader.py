"""Files to sentences, streamed."""

import io
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence

from jaxparse.treebank._blocks import Trees, read_conllu
from jaxparse.treebank._documents import RAW_FORMATS, Document
from jaxparse.treebank._errors import Invalid, TreebankError, quote
from jaxparse.treebank._plain import read_plain, refuse_conllu
from jaxparse.treebank._sentence import Sentence, with_first_comments
from jaxparse.treebank._text import PIECE, Source, check_encoding, read_lines, source_name

OnInvalid = Callable[[TreebankError], object]


def read(
    source: str | os.PathLike[str],
    *,
    encoding: str | None = None,
    format: str = "conllu",
    trees: Trees = False,
    on_invalid: OnInvalid | None = None,
) -> Iterator[Sentence]:
    """Stream the sentences of a file, which is opened when the first one is asked for.

    Args:
        source: A path, or `-` for standard input. Gzip is recognised by content.
        encoding: The encoding of a file without a byte order mark; UTF-8 by default.
        format: `conllu` (which covers CoNLL-X and CoNLL-U Plus), `tokens` for one tokenised
            sentence a line, or for raw text `sentences` (one a line), `text` (a paragraph a line)
            or `document` (blank lines between paragraphs). Paragraphs are split into sentences by
            the rules for Chinese; `Parser.parse_text` lets a `pipeline` model find them.
        trees: Whether every sentence must pass `check_tree`. With `unlabelled`, DEPREL may be
            missing, and with `partial` HEAD too. If false, they need not form a tree either.
        on_invalid: Called with the error of each bad sentence, which is then skipped. Faults of
            the file as a whole, such as its encoding, are raised all the same.

    Raises:
        TreebankError: With the file, line and cause.
    """
    return valid(scan([source], encoding, format, trees), on_invalid)


def read_files(
    sources: Iterable[Source],
    *,
    encoding: str | None = None,
    format: str = "conllu",
    trees: Trees = False,
    on_invalid: OnInvalid | None = None,
) -> Iterator[Sentence]:
    """Stream several files as `read` does. Sentences of tokens or text are numbered throughout."""
    sources = [sources] if isinstance(sources, str) else list(sources)
    return valid(scan(sources, encoding, format, trees), on_invalid)


def scan_strings(texts: Iterable[str], format: str) -> Iterator[Sentence | Invalid]:
    """The sentences of raw texts, each with offsets into its own string."""
    for text in texts:
        yield from read_plain(io.StringIO(text, newline=""), "text", format)


def read_documents(sources: Sequence[Source], encoding: str | None) -> Iterator[Document]:
    """Files of running text, for a model that finds the sentences itself."""

    def pieces(source: Source) -> Iterator[str]:
        number = 1
        for piece in read_lines(source, encoding, keepends=True, longest=PIECE):
            refuse_conllu(piece, f"{source_name(source)}:{number}")
            number += piece.endswith(("\n", "\r"))
            yield piece

    for source, name in zip(sources, map(source_name, sources), strict=True):
        yield Document(name, pieces(source), (_newdoc(name),) if len(sources) > 1 else ())


def scan(
    sources: Sequence[Source],
    encoding: str | None,
    format: str,
    trees: Trees = False,
    *,
    newdoc: bool = False,
) -> Iterator[Sentence | Invalid]:
    """Good and bad sentences in their order. The arguments are checked at once."""
    ids, files = itertools.count(1), []
    for source in sources:
        name = source_name(source)
        if format not in ("conllu", "tokens", *RAW_FORMATS):
            raise TreebankError(
                f"{name}: unknown format {quote(format)}; use conllu, tokens, sentences, text or "
                "document"
            )
        if format != "conllu" and trees:
            raise TreebankError(f"{name}: trees are needed, and the {format} format holds none")
        if encoding is not None:
            check_encoding(encoding, name)
        if format == "conllu":
            found = read_conllu(read_lines(source, encoding), name, trees)
        else:
            found = read_plain(read_lines(source, encoding, keepends=True), name, format, ids)
        files.append(_as_document(found, name) if newdoc else found)
    return (sentence for file in files for sentence in file)


def _as_document(found: Iterator[Sentence | Invalid], name: str) -> Iterator[Sentence | Invalid]:
    comment = _newdoc(name)
    match next(found, None):
        case Invalid(error, lines) if lines and not any(map(_is_newdoc, lines)):
            yield Invalid(error, [comment, *lines])
        case Sentence() as first if not any(map(_is_newdoc, first.comments)):
            yield with_first_comments(first, [comment])
        case Sentence() | Invalid() as first:
            yield first
    yield from found


def _newdoc(name: str) -> str:
    return f"# newdoc id = {''.join(c if c.isprintable() else '?' for c in name)}"


def _is_newdoc(line: str) -> bool:
    return line.lstrip("# ").startswith("newdoc")


def valid(
    found: Iterable[Sentence | Invalid], on_invalid: OnInvalid | None = None
) -> Iterator[Sentence]:
    for sentence in found:
        if isinstance(sentence, Sentence):
            yield sentence
        elif on_invalid is None:
            raise sentence.error
        else:
            on_invalid(sentence.error)
