"""Where an annotator's time is best spent, judged by a parser's confidences.

Both functions read their input once, and hold a number of sentences that depends on `n` alone.
"""

import heapq
import itertools
import math
import numbers
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from jaxparse._errors import JaxparseError
from jaxparse.treebank import Sentence
from jaxparse.treebank._tokens import out_of_context

__all__ = ["Dispute", "disputes", "select"]

# Effort is in bits of choice. Turning to a new sentence costs as much as five usual words.
_EFFORT_A_SENTENCE = 20
# So many candidates are kept for each sentence wanted, since some will repeat others.
_CANDIDATES = 5

# A word and its predicted head, in lower case.
_Pair = tuple[str, str]


class Dispute(NamedTuple):
    """A word whose annotated head or label the parser does not share.

    Attributes:
        annotated: The sentence as it was given.
        parsed: The parser's analysis of it.
        id: The word's, counting from 1.
        confidence: In the parser's head if that differs, and else in its head and label.
    """

    annotated: Sentence
    parsed: Sentence
    id: int
    confidence: float


def select(parsed: Iterable[Sentence], n: int) -> list[Sentence]:
    """The `n` sentences with the most expected errors for each word of effort, best first.

    A doubt about two words counts only in the first sentence chosen that has it, and no sentence
    is chosen twice. Each gains the comment `expected_errors`, and loses `newpar` and `newdoc`.

    Args:
        parsed: Sentences from `Parser.parse` with `confidence=True`.
        n: How many to choose.
    """
    _check_count(n)
    candidates = _best_candidates(parsed, n * _CANDIDATES)
    queue = [(-worth, -place, sentence) for worth, place, sentence in candidates]
    heapq.heapify(queue)
    chosen: list[Sentence] = []
    settled: set[_Pair] = set()
    while queue and len(chosen) < n:
        before, place, sentence = heapq.heappop(queue)
        # Worth can only fall, so it need be brought up to date only at the front.
        if (worth := _worth(sentence, settled)) < -before:
            heapq.heappush(queue, (-worth, place, sentence))
        else:
            settled.update(_pairs(sentence))
            errors = f"{sum(_doubts(sentence)):.2f}"
            chosen.append(out_of_context(sentence).with_metadata(expected_errors=errors))
    return chosen


def disputes(annotated: Iterable[Sentence], parsed: Iterable[Sentence], n: int) -> list[Dispute]:
    """The `n` annotated arcs that the parser most firmly disputes, the likeliest errors first.

    Args:
        annotated: Sentences with trees, which may be partial.
        parsed: The same sentences from `Parser.parse` with `confidence=True`.
        n: How many arcs to list at most.
    """
    _check_count(n)
    pairs = itertools.zip_longest(annotated, parsed)
    found = itertools.chain.from_iterable(itertools.starmap(_disputes, pairs))
    return heapq.nlargest(n, found, key=lambda dispute: dispute.confidence)


def _best_candidates(parsed: Iterable[Sentence], size: int) -> list[tuple[float, int, Sentence]]:
    """A heap of distinct sentences, in which the earlier of two equals ranks higher."""
    heap: list[tuple[float, int, Sentence]] = []
    kept = set()
    for place, sentence in enumerate(parsed):
        if sentence.forms not in kept:
            kept.add(sentence.forms)
            heapq.heappush(heap, (_worth(sentence, set()), -place, sentence))
            if len(heap) > size:
                kept.remove(heapq.heappop(heap)[2].forms)
    return heap


def _worth(sentence: Sentence, settled: set[_Pair]) -> float:
    doubts = dict(zip(_pairs(sentence), _doubts(sentence), strict=True))
    errors = sum(doubt for pair, doubt in doubts.items() if pair not in settled)
    # A head is harder to find among many. Counting words alone would choose the longest sentences.
    return errors / (len(sentence) * math.log2(len(sentence) + 1) + _EFFORT_A_SENTENCE)


def _pairs(sentence: Sentence) -> list[_Pair]:
    forms = ["", *map(str.lower, sentence.forms)]
    return [(forms[id], forms[head or 0]) for id, head in enumerate(sentence.heads, 1)]


def _doubts(sentence: Sentence) -> list[float]:
    return [1 - each for each in _complete(sentence, sentence.labelled_confidences)]


def _disputes(annotated: Sentence | None, parsed: Sentence | None) -> Iterator[Dispute]:
    if annotated is None or parsed is None:
        raise JaxparseError("there are not as many parsed sentences as annotated ones")
    if annotated.forms != parsed.forms:
        raise JaxparseError(f"{annotated.location}: the parsed sentence has other words")
    of_heads = _complete(parsed, parsed.confidences)
    of_both = _complete(parsed, parsed.labelled_confidences)
    for at, (head, label) in enumerate(zip(annotated.heads, annotated.labels, strict=True)):
        if head not in (None, parsed.heads[at]):
            yield Dispute(annotated, parsed, at + 1, of_heads[at])
        elif label not in (None, parsed.labels[at]):
            yield Dispute(annotated, parsed, at + 1, of_both[at])


def _complete(sentence: Sentence, confidences: Iterable[float | None]) -> list[float]:
    found = [each for each in confidences if each is not None]
    if len(found) < len(sentence):
        raise JaxparseError(
            f"{sentence.location}: a word has no confidence; parse with confidence=True"
        )
    return found


def _check_count(n: int) -> None:
    if not (isinstance(n, numbers.Integral) and n >= 1):
        raise JaxparseError(f"the number to choose must be 1 or more, not {n!r}")
