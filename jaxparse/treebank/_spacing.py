"""The white space between the words of a text, and how CoNLL-U records it."""

import itertools
from collections.abc import Sequence

import regex

from jaxparse.treebank._misc import attribute

# The scripts that put no spaces between words, and their punctuation.
_UNSPACED = regex.compile(r"[\p{scx=Han}\p{scx=Hira}\p{scx=Kana}\p{Thai}\uFF00-\uFFEF]")
_ESCAPES = str.maketrans({" ": r"\s", "\t": r"\t"})


def find_gaps(text: str, forms: Sequence[str]) -> list[str] | None:
    """The white space after each form, or None if the forms do not spell the text.

    >>> find_gaps("用 JAX 寫。", ["用", "JAX", "寫", "。"])
    [' ', ' ', '', '']
    """
    gaps, rest = [], text.lstrip()
    for form in forms:
        if not rest.startswith(form):
            return None
        after = rest[len(form) :]
        rest = after.lstrip()
        gaps.append(after[: len(after) - len(rest)])
    return None if rest else gaps


def guess_gaps(forms: Sequence[str], misc: Sequence[str]) -> list[str]:
    """The gaps by `SpaceAfter`. Where no word has that, as in CoNLL-X, the script decides.

    >>> guess_gaps(["在", "New", "York", "。"], "____")
    ['', ' ', '', '']
    """
    joined = [attribute(cell, "SpaceAfter") == "No" for cell in misc]
    if not any(joined):
        return script_gaps(forms)
    return [*("" if is_joined else " " for is_joined in joined[: len(forms) - 1]), ""]


def is_unspaced(forms: Sequence[str]) -> bool:
    """Whether a good part of the words are in a script that has no spaces."""
    return 5 * sum(bool(_UNSPACED.search(form)) for form in forms) >= 2 * len(forms)


def script_gaps(forms: Sequence[str]) -> list[str]:
    """Spaces throughout, or in a script without them only between foreign words and numbers."""
    is_spaced = not is_unspaced(forms)
    pairs = (a[-1] + b[0] for a, b in itertools.pairwise(forms))
    gaps = (is_spaced or (pair.isalnum() and not _UNSPACED.search(pair)) for pair in pairs)
    return [*(" " * is_gap for is_gap in gaps), ""]


def describe_gap(gap: str) -> str:
    r"""The MISC cell of a word that this white space follows.

    >>> [describe_gap(gap) for gap in ("", " ", " \u3000")]
    ['SpaceAfter=No', '_', 'SpacesAfter=\\s\\u3000']
    """
    if gap in ("", " "):
        return "_" if gap else "SpaceAfter=No"
    escaped = (c.translate(_ESCAPES) if c in " \t" else f"\\u{ord(c):04X}" for c in gap)
    return f"SpacesAfter={''.join(escaped)}"
