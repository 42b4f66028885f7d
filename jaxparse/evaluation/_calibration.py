"""Whether a parser's confidence in its heads is as high as their accuracy."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from typing import Any

from jaxparse.evaluation._alignment import align
from jaxparse.treebank import Sentence, TreebankError

_BINS = 10


@dataclass(frozen=True, kw_only=True)
class Bin:
    """The words with a confidence from `low` to just under `high`. The last bin includes 1."""

    low: float
    high: float
    words: int
    confidence: float  # the mean
    accuracy: float


@dataclass(frozen=True, kw_only=True)
class Calibration:
    """How well confidences foretell right heads. Every measure is from 0 to 1.

    Attributes:
        words: The system words that have a confidence.
        expected_error: The bins' |confidence - accuracy|, averaged by their words.
        brier: The mean square of the confidence less 1 for a right head, or less 0 for a wrong one.
        bins: Those of ten equal-width bins that hold any words, in rising order.
    """

    words: int
    expected_error: float
    brier: float
    bins: tuple[Bin, ...]

    def to_dict(self) -> dict[str, Any]:
        """The same fields, ready for `json.dump`."""
        return asdict(self) | {"bins": list(map(asdict, self.bins))}


def calibration(gold: Iterable[Sentence], system: Iterable[Sentence]) -> Calibration:
    """Compare the system's `Sentence.confidences` with whether its heads are right.

    Heads are judged as in `score`, punctuation included. Words without a confidence are left out.

    Raises:
        TreebankError: If no word has a confidence, the texts differ, or a sentence has no tree.
    """
    words, right, confidence_sums = [0] * _BINS, [0] * _BINS, [0.0] * _BINS
    squared_error = 0.0
    for confidence, is_right in _forecasts(gold, system):
        index = min(int(confidence * _BINS), _BINS - 1)
        words[index] += 1
        right[index] += is_right
        confidence_sums[index] += confidence
        squared_error += (confidence - is_right) ** 2
    total = sum(words)
    if not total:
        raise TreebankError(
            "the system output has no confidences (HeadConfidence in MISC); "
            "`jaxparse parse --confidence` writes them"
        )
    bins = tuple(
        Bin(
            low=index / _BINS,
            high=(index + 1) / _BINS,
            words=count,
            confidence=confidence_sums[index] / count,
            accuracy=right[index] / count,
        )
        for index, count in enumerate(words)
        if count
    )
    error = sum(each.words * abs(each.confidence - each.accuracy) for each in bins) / total
    return Calibration(words=total, expected_error=error, brier=squared_error / total, bins=bins)


def _forecasts(
    gold: Iterable[Sentence], system: Iterable[Sentence]
) -> Iterator[tuple[float, bool]]:
    current = None
    for aligned in align(gold, system):
        for sentence, position, _, has_right_head in aligned.system_words:
            if sentence is not current:  # The property reads all of MISC each time.
                current, confidences = sentence, sentence.confidences
            if (confidence := confidences[position]) is not None:
                yield confidence, has_right_head
