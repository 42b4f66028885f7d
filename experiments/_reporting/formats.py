"""Tables as Markdown, plain text and CSV, in which users' names stay text."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

# An underscore inside a word is plain text, and most treebank names have one.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$#@]|:(?! )|(?<![^\W_])_|_(?![^\W_])|(?<=www)\.")


def printable(text: str) -> str:
    """Spell out line breaks and other control characters."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def escape_markdown(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", printable(text))


def markdown_table(lines: Sequence[Sequence[str]]) -> str:
    """Lay out cells that are Markdown already, under the first line as their header."""
    header, *body = _align(lines)
    rule = ["-" * len(header[0]), *("-" * (len(cell) - 1) + ":" for cell in header[1:])]
    return "\n".join(f"| {' | '.join(line)} |" for line in [header, rule, *body])


def text_table(lines: Sequence[Sequence[str]]) -> str:
    return "\n".join("  ".join(line) for line in _align(lines))


def csv_table(lines: Iterable[Sequence[str | float | None]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([map(_csv_cell, line) for line in lines])
    return text.getvalue()


def _align(lines: Sequence[Sequence[str]]) -> list[list[str]]:
    first, *others = (max(3, *map(len, column)) for column in zip(*lines, strict=True))
    return [[line[0].ljust(first), *map(str.rjust, line[1:], others)] for line in lines]


def _csv_cell(value: str | float | None) -> str | float | None:
    if isinstance(value, float):
        return round(value, 4)
    if not isinstance(value, str):
        return value
    text = printable(value)
    # A spreadsheet would run such a cell as a formula.
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
