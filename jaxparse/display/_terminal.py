"""Trees as text, one word a line.

    1  PRON   nsubj  0.98    ╭► Hon
    2  VERB   root   1.00  ─►┼─ läser
    3  PUNCT  punct  0.71    ╰► .

Each head has one upright line, its spine, with an arrow to each dependent. The form comes last,
where neither its width nor its direction can disturb the drawing.
"""

import os
from collections.abc import Iterable, Sequence
from typing import TextIO

from wcwidth import wcswidth

from jaxparse.display._content import Shade, Tree, Word, caption_of, words_of
from jaxparse.display._stacking import stack
from jaxparse.display._text import printable

_GLYPHS = "─│►╭╰├┬┴┼"
_TO_ASCII = str.maketrans(_GLYPHS, "-|>++++++")
_COLOURS = {Shade.DOUBTFUL: "\x1b[33m", Shade.UNLIKELY: "\x1b[31m"}
_RESET = "\x1b[0m"
_DEEPEST_NESTING = 20  # a level takes two columns


def print_trees(sentences: Iterable[Tree], stream: TextIO) -> None:
    """Draw each sentence as it comes, in the characters and colours that the stream can take."""
    colour = stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    for sentence in sentences:
        lines = _lines(sentence, stream.encoding or "utf-8", colour)
        print(*lines, "", sep="\n", file=stream, flush=True)


def _lines(sentence: Tree, encoding: str, colour: bool) -> list[str]:
    def encodable(text: str) -> str:
        return text.encode(encoding, "backslashreplace").decode(encoding)

    words = words_of(sentence)
    drawing = _draw(words)
    if encodable(_GLYPHS) != _GLYPHS:
        drawing = [row.translate(_TO_ASCII) for row in drawing]
    table = [
        [str(word.number).rjust(len(str(len(words)))) for word in words],
        [encodable(word.tag) for word in words],
        [encodable(word.label) for word in words],
        [word.confidence_text for word in words],
        drawing,
    ]
    rows = zip(*[_pad(column) for column in table if any(column)], strict=True)
    headings = caption_of(sentence), printable(sentence.text)
    lines = [encodable(f"# {heading}") for heading in headings if heading]
    for word, cells in zip(words, rows, strict=True):
        *facts, branches = cells
        before, form = "  ".join(facts), encodable(word.form)
        if colour and (code := _COLOURS.get(word.shade)):
            before, form = f"{code}{before}{_RESET}", f"{code}{form}{_RESET}"
        lines.append(f"{before}  {branches} {form}")
    return lines


def _pad(cells: Sequence[str]) -> list[str]:
    widths = list(map(wcswidth, cells))
    widest = max(widths)
    return [cell + " " * (widest - width) for cell, width in zip(cells, widths, strict=True)]


def _draw(words: Sequence[Word]) -> list[str]:
    """The tree's lines, a row for each word."""
    spines: dict[int, range] = {}
    for word in words:
        if word.head:
            _extend(spines, word.head, word.number)
    # Stacked by whole subtrees, a head is always outside its dependents, which is easiest to read.
    levels = stack(_subtrees(words))
    if max(levels.values(), default=0) > _DEEPEST_NESTING:
        levels = stack(spines)
    depth = max(levels.values(), default=0)
    column_of = {head: 2 * (depth - level + 1) for head, level in levels.items()} | {0: 0}

    grid = [[" "] * (2 * depth + 2) for _ in words]
    for word, row in zip(words, grid, strict=True):
        joined = [column_of[head] for head in (word.head, word.number) if head in column_of]
        start = min(joined, default=len(row))
        row[start:] = "─" * (len(row) - start)
        if word.head is not None:
            row[column_of[word.head] + 1] = "►"
    for head, spine in spines.items():
        column = column_of[head]
        for number in spine:
            row = grid[number - 1]
            if head in (number, words[number - 1].head):
                top, middle, bottom = "╭├╰" if row[column - 1] == " " else "┬┼┴"
                row[column] = {spine[0]: top, spine[-1]: bottom}.get(number, middle)
            else:
                row[column] = "│"
    return list(map("".join, grid))


def _subtrees(words: Sequence[Word]) -> dict[int, range]:
    """For each head, the stretch from its first descendant to its last."""
    spans: dict[int, range] = {}
    for word in words:
        head = word.head
        while head and word.number not in spans.get(head, ()):  # which also ends a cycle
            _extend(spans, head, word.number)
            head = words[head - 1].head
    return spans


def _extend(spans: dict[int, range], head: int, number: int) -> None:
    span = spans.get(head, range(head, head + 1))
    spans[head] = range(min(span.start, number), max(span.stop, number + 1))
