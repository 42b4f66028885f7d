"""The words of a multiword token, as one edit for each of the token's characters."""

import difflib
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from jaxparse.features._spelling import remembered
from jaxparse.treebank._addresses import atoms

# Between two words. No form can hold it.
BREAK = "\t"


class Edit(NamedTuple):
    """Text to put before and after a character, which stays unless it is named as `removed`."""

    before: str = ""
    removed: str = ""
    after: str = ""


COPY, SPLIT = Edit(), Edit(BREAK)


@remembered
def fold(text: str) -> str:
    return unicodedata.normalize("NFC", text.lower())


@remembered
def find_edits(characters: tuple[str, ...], words: tuple[str, ...]) -> tuple[Edit, ...]:
    r"""What is inserted goes with the next character, so that an affix mostly takes one edit.

    >>> [tuple(edit) for edit in find_edits(tuple("Des"), ("De", "les"))]
    [('', '', ''), ('', '', ''), ('\tle', '', '')]
    """
    source = list(map(fold, characters))
    target = [each for word in words for each in (BREAK, *map(fold, _spell(word)))][1:]
    if [each for each in target if each != BREAK] == source:  # Only to be cut.
        pairs = zip(["", *target], target, strict=False)
        return tuple(SPLIT if last == BREAK else COPY for last, each in pairs if each != BREAK)
    edits = [COPY] * len(source)
    matcher = difflib.SequenceMatcher(None, source, target, autojunk=False)
    for kind, start, stop, first, last in matcher.get_opcodes():
        if kind == "equal":
            continue
        edits[start:stop] = [Edit(removed=each) for each in source[start:stop]]
        if start < len(source):
            edits[start] = edits[start]._replace(before="".join(target[first:last]))
        else:
            edits[-1] = edits[-1]._replace(after="".join(target[first:last]))
    return tuple(edits)


def apply_edits(characters: Sequence[str], edits: Sequence[Edit]) -> tuple[str, ...]:
    """The words, with new letters in the token's case. There are none unless there are several.

    >>> apply_edits("Au", find_edits(tuple("au"), ("à", "le")))
    ('À', 'le')
    """
    case = str.upper if len(characters) > 1 and "".join(characters).isupper() else str
    text = "".join(
        case(before) + ("" if removed else character) + case(after)
        for character, (before, removed, after) in zip(characters, edits, strict=True)
    )
    if characters[0].isupper() and (edits[0].before or edits[0].removed):
        text = text[:1].upper() + text[1:]
    words = tuple(filter(None, map(str.strip, text.split(BREAK))))
    return words if len(words) > 1 and all(word.strip("_") for word in words) else ()


def _spell(word: str) -> list[str]:
    return [each for chunk in word.split() for each in (" ", *atoms(chunk))][1:]
