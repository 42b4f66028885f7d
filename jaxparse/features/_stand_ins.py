"""Punctuation that a treebank lacks is read as the like that it has."""

import re
from collections.abc import Iterable, Sequence

from jaxparse.treebank._addresses import INVISIBLE

# Some characters, and those that may stand in for them, the best first.
_FAMILIES = {
    "'‘’ʼ": "'’ʼ",
    '"“„«': "\"“«„'",
    "”»": "\"”»'",
    "‒–—―−": "–—-",
    "‐‑": "-",
}


class StandIns:
    """It also drops invisible characters, such as soft hyphens, that training never had.

    >>> StandIns(["l'", "a"])(["l’", "«", "o\\xadui", "–"])
    ["l'", "'", 'oui', '–']
    """

    def __init__(self, words: Iterable[str]) -> None:
        known, table = set("".join(words)), dict.fromkeys(INVISIBLE, "")
        for members, choices in _FAMILIES.items():
            if found := [each for each in choices if each in known]:
                table |= dict.fromkeys(members, found[0])
        self._table = {ord(old): new for old, new in table.items() if old not in known}
        self._unknown = re.compile("|".join(map(chr, self._table)))

    def __call__(self, strings: Sequence[str]) -> Sequence[str]:
        if not self._unknown.search("".join(strings)):
            return strings
        return [string.translate(self._table) or string for string in strings]
