"""Differences in test UAS between systems, with intervals from a paired bootstrap."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from experiments._running.records import Record
from experiments._running.sentence_counts import Arcs
from jaxparse.treebank import MAX_WORDS

RESAMPLES = 2000
# A class of fewer dependencies than this says nothing.
FEWEST_ARCS = 100
ANY_LENGTH = range(MAX_WORDS + 1)
METHOD = (
    f"In brackets is the 95% interval of a paired bootstrap that draws the test sentences anew "
    f"{RESAMPLES:,} times. With several training samples it includes their spread, by Student's t. "
    "It holds for these treebanks and this training seed."
)

# For each sample of one treebank's training set, the record of each system.
Samples = Sequence[Mapping[str, Record]]


class Contrast(NamedTuple):
    """The mean score of some systems, less that of others."""

    title: str
    first: tuple[str, ...]
    second: tuple[str, ...]
    arcs: Arcs = "all"
    sentence_lengths: range = ANY_LENGTH

    @property
    def weights(self) -> dict[str, float]:
        sides = (self.first, 1), (self.second, -1)
        return {name: sign / len(side) for side, sign in sides for name in side}

    def of(self, scores: Mapping[str, float]) -> float | None:
        if not self.weights.keys() <= scores.keys():
            return None
        return sum(weight * scores[name] for name, weight in self.weights.items())

    def is_known(self, records: Mapping[str, Record]) -> bool:
        if not all(name in records and records[name].by_sentence for name in self.weights):
            return False
        if self.arcs == "all" and self.sentence_lengths == ANY_LENGTH:
            return True
        record = records[self.first[0]]
        return bool(self.takes(record) @ record.by_sentence[self.arcs].words >= FEWEST_ARCS)

    def takes(self, record: Record) -> Bool[np.ndarray, " sentences"]:
        """Which of the test sentences count."""
        return np.isin(record.by_sentence["all"].words, self.sentence_lengths)


class Estimate(NamedTuple):
    difference: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.difference:+.2f} [{self.low:+.2f}, {self.high:+.2f}]"


def estimate(contrast: Contrast, treebanks: Sequence[Samples]) -> Estimate:
    """The contrast's mean over the treebanks, and within each over its samples."""
    rng = np.random.default_rng(0)
    means = np.mean([_resample(contrast, samples, rng) for samples in treebanks], axis=0)
    return Estimate(float(means[0]), *np.percentile(means[1:], [2.5, 97.5]).tolist())


def _resample(
    contrast: Contrast, samples: Samples, rng: np.random.Generator
) -> Float[np.ndarray, " 1+resamples"]:
    """The contrast as it is, and then in each resample."""
    taken = contrast.takes(samples[0][contrast.first[0]])
    count = len(taken)
    drawn = rng.multinomial(count, np.full(count, 1 / count), size=RESAMPLES)
    sentences = np.vstack([np.ones(count), drawn]) * taken

    def scores(record: Record) -> Float[np.ndarray, " 1+resamples"]:
        counts = record.by_sentence[contrast.arcs]
        both_sides = np.add(counts.words, counts.system_words or counts.words)
        return 200 * (sentences @ counts.correct_heads) / np.maximum(sentences @ both_sides, 1)

    by_sample = np.array(
        [
            sum(weight * scores(records[name]) for name, weight in contrast.weights.items())
            for records in samples
        ]
    )
    means = by_sample.mean(axis=0)
    if len(samples) > 1:  # Drawing from as few as four samples would understate their spread.
        error = by_sample[:, 0].std(ddof=1) / len(samples) ** 0.5
        means[1:] += error * rng.standard_t(len(samples) - 1, RESAMPLES)
    return means
