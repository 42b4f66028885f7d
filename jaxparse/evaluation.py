"""Attachment scores, equal to those of the official Universal Dependencies scorer."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any, NamedTuple, cast

from jaxparse.treebank import Sentence, TreebankError, check_tree

__all__ = ["AttachmentScores", "score"]

_UNIVERSAL_TAGS = frozenset(
    {"ADJ", "ADP", "ADV", "AUX", "CCONJ", "DET", "INTJ", "NOUN", "NUM", "PART", "PRON", "PROPN"}
    | {"PUNCT", "SCONJ", "SYM", "VERB", "X"}
)
_PENN_PUNCTUATION_TAGS = frozenset({"``", "''", ":", ",", ".", "PU"})  # English, and Chinese PU


class _LengthCounts(NamedTuple):
    words: int
    correct_heads: int


@dataclass(frozen=True, kw_only=True)
class AttachmentScores:
    """How far a system's trees agree with the gold trees.

    Attributes:
        sentences: The sentences compared.
        words: The words scored, which leaves out `punctuation_removed`.
        correct_heads: The scored words with the right head.
        correct_labelled: The scored words with the right head and label, subtypes aside.
        punctuation_removed: The words left out as punctuation.
        by_length: For each gold dependency length |head - dependent|, in rising order, the named
            pair `(words, correct_heads)`. Arcs from the root are under length 0.
    """

    sentences: int
    words: int
    correct_heads: int
    correct_labelled: int
    punctuation_removed: int
    by_length: Mapping[int, _LengthCounts] = field(hash=False, repr=False)

    @property
    def uas(self) -> float:
        """The unlabelled attachment score, in percent."""
        return 100 * (self.correct_heads / self.words)

    @property
    def las(self) -> float:
        """The labelled attachment score, in percent."""
        return 100 * (self.correct_labelled / self.words)

    def to_dict(self) -> dict[str, Any]:
        """The scores and counts, ready for `json.dump`; the keys of `by_length` become strings."""
        return {
            "uas": self.uas,
            "las": self.las,
            "sentences": self.sentences,
            "words": self.words,
            "correct_heads": self.correct_heads,
            "correct_labelled": self.correct_labelled,
            "punctuation_removed": self.punctuation_removed,
            "by_length": {str(length): pair._asdict() for length, pair in self.by_length.items()},
        }


def score(
    gold: Iterable[Sentence], system: Iterable[Sentence], *, punctuation: bool = True
) -> AttachmentScores:
    """Compare two streams of trees over the same words.

    >>> words = Sentence.from_forms(["Hon", "läser"])
    >>> gold = words.with_tree([2, 0], ["nsubj", "root"])
    >>> scores = score([gold], [words.with_tree([2, 0], ["obj", "root"])])
    >>> scores.uas, scores.las
    (100.0, 50.0)

    Args:
        gold: The right trees.
        system: The trees to score, in the same order.
        punctuation: Whether punctuation counts, as it does in the official scorer. If not, words
            are left out by their gold tag: UPOS `PUNCT`, or else the Penn treebanks' tags.

    Raises:
        TreebankError: If sentences or words differ, a sentence has no labelled tree, or there is
            nothing to score.
    """
    words: Counter[int] = Counter()
    correct_heads: Counter[int] = Counter()
    sentences = correct_labelled = removed = 0
    tagged = False
    for expected, found in _pair_up(gold, system):
        sentences += 1
        tagged = tagged or any(tag != "_" for tag in expected.upos + expected.xpos)
        for index, head in enumerate(cast(tuple[int, ...], expected.heads)):
            if not punctuation and _is_punctuation(expected.upos[index], expected.xpos[index]):
                removed += 1
                continue
            length = abs(head - (index + 1)) if head else 0
            words[length] += 1
            if found.heads[index] == head:
                correct_heads[length] += 1
                correct_labelled += _same_relation(expected.labels[index], found.labels[index])
    if not sentences:
        raise TreebankError("nothing to score: there are no sentences")
    if not words:
        raise TreebankError("nothing to score: every word is punctuation, which is left out")
    if not punctuation and not tagged:
        raise TreebankError("cannot leave out punctuation: the gold words have no UPOS or XPOS")
    return AttachmentScores(
        sentences=sentences,
        words=words.total(),
        correct_heads=correct_heads.total(),
        correct_labelled=correct_labelled,
        punctuation_removed=removed,
        by_length={n: _LengthCounts(words[n], correct_heads[n]) for n in sorted(words)},
    )


def _pair_up(
    gold: Iterable[Sentence], system: Iterable[Sentence]
) -> Iterator[tuple[Sentence, Sentence]]:
    gold_end = system_end = "has no sentences"
    for number, (expected, found) in enumerate(zip_longest(gold, system), 1):
        if found is None:
            raise TreebankError(
                f"{expected.location}: gold sentence {number} has no counterpart; "
                f"the system output {system_end}"
            )
        if expected is None:
            raise TreebankError(
                f"{found.location}: system sentence {number} has no counterpart; "
                f"the gold data {gold_end}"
            )
        if expected.forms != found.forms:
            _check_same_words(expected, found)
        check_tree(expected)
        check_tree(found)
        yield expected, found
        gold_end, system_end = (f"ends with {last.location}" for last in (expected, found))


def _check_same_words(gold: Sentence, system: Sentence) -> None:
    for word, forms in enumerate(zip_longest(gold.forms, system.forms), 1):
        if None in forms or _spelling(forms[0]) != _spelling(forms[1]):
            expected, found = ("missing" if form is None else repr(form[:40]) for form in forms)
            raise TreebankError(
                f"{system.location}: word {word} is {found}, but in the gold sentence "
                f"({gold.location}) it is {expected}; both must have the same sentences and words"
            )


def _spelling(form: str) -> str:
    """A form without spaces, as the official scorer compares it, and with accents composed."""
    return "".join(unicodedata.normalize("NFC", form).split())


def _same_relation(first: str | None, second: str | None) -> bool:
    return first == second or (first or "").partition(":")[0] == (second or "").partition(":")[0]


def _is_punctuation(upos: str, xpos: str) -> bool:
    if upos in _UNIVERSAL_TAGS:
        return upos == "PUNCT"
    return (upos if xpos == "_" else xpos) in _PENN_PUNCTUATION_TAGS
