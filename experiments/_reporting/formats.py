"""Tables as Markdown, plain text and CSV, in which users' names stay text."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

from tabulate import tabulate

from jaxparse.display import printable

# An underscore inside a word is plain text, and most treebank names have one.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$#@]|:(?! )|(?<![^\W_])_|_(?![^\W_])|(?<=www)\.")


def escape_markdown(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", printable(text))


def markdown_table(lines: Sequence[Sequence[str]]) -> str:
    """Lay out cells that are Markdown already, under the first line as their header."""
    return _table(lines, "pipe")


def text_table(lines: Sequence[Sequence[str]]) -> str:
    return _table(lines, "plain")


def csv_table(lines: Iterable[Sequence[str | float | None]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([map(_csv_cell, line) for line in lines])
    return text.getvalue()


def _table(lines: Sequence[Sequence[str]], style: str) -> str:
    alignment = ["left"] + ["right"] * (len(lines[0]) - 1)
    return tabulate(lines, "firstrow", style, disable_numparse=True, colalign=alignment)


def _csv_cell(value: str | float | None) -> str | float | None:
    if isinstance(value, float):
        return round(value, 4)
    if not isinstance(value, str):
        return value
    text = printable(value)
    # A spreadsheet would run such a cell as a formula.
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
