"""The ten columns of CoNLL-U, and how to find them in a line that is not quite CoNLL-U."""

import re

from jaxparse.treebank._errors import quote

FIELDS = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
ID, FORM, LEMMA, UPOS, XPOS, FEATS, HEAD, DEPREL, DEPS, MISC = range(len(FIELDS))

_UP_TO_DEPREL = DEPREL + 1


class LineError(Exception):
    """A fault in a line, which the caller places in its file."""


def split_loosely(line: str) -> list[str]:
    """The cells of a line, at most ten, separated by tabs or (if unambiguous) by spaces."""
    if "\t" not in line.strip(" \t"):
        return _split_at_spaces(line.strip(" \t"))
    cells = line.lstrip(" \t").rstrip(" ").split("\t")
    while len(cells) > len(FIELDS) and not cells[-1].strip(" "):
        cells.pop()
    if len(cells) > len(FIELDS):
        raise LineError(
            f"{len(cells)} columns instead of 10; only CoNLL-U and CoNLL-X are read, "
            "and a cell cannot hold a tab"
        )
    # Spaces round a form or lemma may be meant, unless other cells are padded as well.
    if any(cell != cell.strip(" ") for cell in [cells[ID], *cells[UPOS:MISC]]):
        return [cell.strip(" ") for cell in cells]
    return [*cells[:-1], cells[-1].rstrip(" ")]


def complete(cells: list[str]) -> list[str]:
    """Ten cells of valid CoNLL-U: `_` for what is empty, and CoNLL-X's last two moved to MISC."""
    if not cells[FORM].strip(" "):
        raise LineError("FORM is empty")
    if UPOS < len(cells) < _UP_TO_DEPREL and cells[UPOS].isdigit():
        raise LineError(f"{len(cells)} columns instead of 10, with a number in place of UPOS")
    cells = [cell or "_" for cell in cells] + ["_"] * (len(FIELDS) - len(cells))
    if cells[DEPS].isdigit():  # PHEAD and PDEPREL, which CoNLL-U tools reject as DEPS
        cells[DEPS:] = "_", f"PHead={cells[DEPS]}|PDeprel={cells[MISC]}"
    return cells


def _split_at_spaces(line: str) -> list[str]:
    for separator in (" {2,}", " +"):  # wide gaps first, as they let a form hold a space
        cells = re.split(separator, line)
        if len(cells) in (_UP_TO_DEPREL, len(FIELDS)) and line[0].isdigit():
            return cells
    if re.match(r"[0-9][0-9.-]* .* _", line):
        raise LineError(
            f"spaces split this line into {len(cells)} columns instead of 10; "
            "separate the columns with tabs"
        )
    raise LineError(
        f"expected 10 columns separated by tabs, found {quote(line)}; "
        "if the file has one sentence a line, give --format tokens"
    )
