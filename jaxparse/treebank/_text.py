"""Files and pipes as lines of text."""

import gzip
import io
import os
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from jaxparse.treebank._errors import TreebankError, quote
from jaxparse.treebank._limits import MAX_LINE_CHARACTERS

Source = str | os.PathLike[str]

BYTE_ORDER_MARK = "\ufeff"
# Running text is read in pieces of at most so many characters.
PIECE = 2**16
_DOS_END_OF_FILE = "\x1a"
# UTF-32 comes first, because its little-endian mark starts with that of UTF-16.
_MARKED_ENCODINGS = ("UTF-8", "UTF-32-LE", "UTF-32-BE", "UTF-16-LE", "UTF-16-BE")
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")


def source_name(source: Source) -> str:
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


def read_lines(
    source: Source,
    encoding: str | None,
    errors: str = "strict",
    *,
    keepends: bool = False,
    longest: int = MAX_LINE_CHARACTERS + 2,
) -> Iterator[str]:
    """The lines of a source. Only LF, CRLF and CR end a line; U+2028 does not.

    With a `longest` under the limit, longer lines come in pieces and none is refused.
    """
    name, number = source_name(source), 1
    try:
        with ExitStack() as stack:
            stream = _open(source, stack)
            start = stream.peek(4)
            marked = (e for e in _MARKED_ENCODINGS if start.startswith(BYTE_ORDER_MARK.encode(e)))
            encoding = next(marked, encoding or "UTF-8")
            # A bad byte becomes a surrogate, so that the error can name its line.
            errors = "surrogateescape" if errors == "strict" else errors
            text = io.TextIOWrapper(stream, encoding, errors, newline="")
            stack.callback(lambda: text.closed or text.detach())
            for line in iter(partial(text.readline, longest), ""):
                if _NOT_TEXT.search(content := line.rstrip("\r\n")):
                    raise UnicodeError
                if len(content) > MAX_LINE_CHARACTERS:
                    raise TreebankError(
                        f"{name}:{number}: the line is longer than the limit of "
                        f"{MAX_LINE_CHARACTERS:,} characters"
                    )
                yield line if keepends else content
                number += content != line
    except UnicodeError:
        raise TreebankError(
            f"{name}:{number}: this is not valid {encoding} text, or it holds a NUL; name the "
            "encoding (encoding= in Python), as in --encoding latin-1 or --encoding utf-16-le. Of "
            "binary files only gzip is read, so unpack zip, xz or bzip2 first"
        ) from None
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise TreebankError(f"{name}:{number}: corrupt or truncated gzip data ({error})") from None
    except OSError as error:
        raise TreebankError(f"{name}: cannot read it: {error.strerror or error}") from error


def is_blank(line: str) -> bool:
    return line.strip() in ("", _DOS_END_OF_FILE)


def _open(source: Source, stack: ExitStack) -> Any:
    """The decompressed bytes. Closing `stack` leaves standard input open."""
    stream: Any
    if os.fspath(source) != "-":
        stream = stack.enter_context(Path(source).open("rb"))  # noqa: SIM115
    elif not hasattr(sys.stdin, "buffer"):
        raise OSError("standard input is closed or gives no bytes")
    elif not hasattr(stream := sys.stdin.buffer, "peek"):
        stream = io.BufferedReader(stream)
        stack.callback(stream.detach)
    is_gzip = stream.peek(1).startswith(b"\x1f")
    return stack.enter_context(gzip.GzipFile(fileobj=stream, mode="rb")) if is_gzip else stream
