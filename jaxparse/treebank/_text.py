"""Bytes to lines: files and pipes, gzip, encodings and line endings."""

import codecs
import gzip
import io
import os
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from jaxparse.treebank._errors import TreebankError, quote
from jaxparse.treebank._limits import MAX_LINE_CHARACTERS

_CHUNK_BYTES = 1 << 16  # below the line limit, so only a line that spans chunks can pass it
_GZIP_FIRST_BYTE = b"\x1f"  # a pipe promises one byte of lookahead, and no text starts with this
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: "UTF-8",
    codecs.BOM_UTF32_LE: "UTF-32-LE",  # before UTF-16-LE, whose mark is a prefix of this one
    codecs.BOM_UTF32_BE: "UTF-32-BE",
    codecs.BOM_UTF16_LE: "UTF-16-LE",
    codecs.BOM_UTF16_BE: "UTF-16-BE",
}
_ARCHIVES = {
    b"PK\x03\x04": "a zip archive or an office document",
    b"BZh91AY&SY": "compressed with bzip2",
    b"\xfd7zXZ": "compressed with xz",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
}


class _NotTextError(Exception):
    """A fault that the caller places at the line it has reached."""


def source_name(source: str | os.PathLike[str]) -> str:
    """What messages call a source."""
    return "<stdin>" if os.fspath(source) == "-" else os.fspath(source)


def check_encoding(encoding: str, name: str) -> None:
    """Refuse unknown names, and codecs such as `hex` that do not give text."""
    try:
        b"\n".decode(encoding, "ignore")
    except (LookupError, ValueError):
        raise TreebankError(
            f"{name}: unknown encoding {quote(encoding)}; examples are utf-8, latin-1 and gbk"
        ) from None


def read_lines(source: str | os.PathLike[str], encoding: str | None) -> Iterator[str]:
    """The lines of a source, without endings. Only LF, CRLF and CR end a line; U+2028 does not."""
    name = source_name(source)
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    number, unfinished = 1, ""
    try:
        for text in _decode(_read_chunks(source), encoding):
            text, nul, _ = text.partition("\0")
            lines = (unfinished + newlines.decode(text)).split("\n")
            if len(lines[0]) > MAX_LINE_CHARACTERS:
                raise _NotTextError(
                    f"the line is longer than the limit of {MAX_LINE_CHARACTERS:,} characters"
                )
            unfinished = lines.pop()
            yield from lines
            number += len(lines)
            if nul:
                raise _NotTextError(
                    "a NUL byte: this is a binary file, or UTF-16 without a byte order mark "
                    "(for which give --encoding utf-16-le or utf-16-be)"
                )
    except _NotTextError as error:
        number += len(newlines.decode("", final=True))  # a CR still waiting for its LF
        raise TreebankError(f"{name}:{number}: {error}") from None
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise TreebankError(f"{name}:{number}: corrupt or truncated gzip data ({error})") from None
    except OSError as error:
        raise TreebankError(f"{name}: cannot read it: {error.strerror or error}") from error
    if unfinished:
        yield unfinished


def _read_chunks(source: str | os.PathLike[str]) -> Iterator[bytes]:
    """Decompressed bytes as they arrive, so that a pipe need not fill a whole chunk."""
    with ExitStack() as stack:
        stream: Any
        if os.fspath(source) != "-":
            stream = stack.enter_context(Path(source).open("rb"))
        elif not hasattr(sys.stdin, "buffer"):
            raise OSError("standard input is closed or gives no bytes")
        elif not hasattr(stream := sys.stdin.buffer, "peek"):
            stream = io.BufferedReader(stream)
            stack.callback(stream.detach)  # standard input stays open
        if stream.peek(1).startswith(_GZIP_FIRST_BYTE):
            stream = stack.enter_context(gzip.GzipFile(fileobj=stream, mode="rb"))
        yield from iter(partial(stream.read1, _CHUNK_BYTES), b"")


def _decode(chunks: Iterator[bytes], encoding: str | None) -> Iterator[str]:
    """Text up to the first undecodable byte. A byte order mark overrules `encoding`."""
    start = b""
    while len(start) < len(codecs.BOM_UTF32) and (chunk := next(chunks, b"")):
        start += chunk
    for magic, kind in _ARCHIVES.items():
        if start.startswith(magic):
            raise _NotTextError(f"the file is {kind}; only plain text and gzip are read")
    marked = (name for mark, name in _BYTE_ORDER_MARKS.items() if start.startswith(mark))
    encoding = next(marked, encoding or "UTF-8")
    decoder = codecs.getincrementaldecoder(encoding)()
    try:
        for chunk in chain([start], chunks):
            state = decoder.getstate()
            try:
                yield _encodable(decoder.decode(chunk))
            except UnicodeError:
                # Go again byte by byte, so that the caller counts every line before the fault.
                decoder.setstate(state)
                yield from (_encodable(decoder.decode(bytes([byte]))) for byte in chunk)
        yield _encodable(decoder.decode(b"", final=True))
    except UnicodeError:
        raise _NotTextError(
            f"this is not valid {encoding} text; unless the file is binary, name its encoding "
            "with --encoding (encoding= in Python), such as latin-1, cp1252 or gbk"
        ) from None


def _encodable(text: str) -> str:
    """Raise on lone surrogates, which a few codecs let through and no output could hold."""
    text.encode()
    return text
