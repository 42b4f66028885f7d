"""Differences in test UAS between systems, with intervals from a paired bootstrap."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from experiments._reporting.results import Cell
from experiments._running.records import Record
from experiments._running.sentence_counts import Arcs
from jaxparse.treebank import MAX_WORDS

RESAMPLES = 2000
# A class of fewer dependencies than this says nothing.
FEWEST_ARCS = 100
ANY_LENGTH = range(MAX_WORDS + 1)
METHOD = (
    f"In brackets is the 95% interval of a paired bootstrap that draws the test sentences anew "
    f"{RESAMPLES:,} times. With several seeds or training samples it includes their spread, by "
    "Student's t. With one seed it holds for that seed alone."
)

# For each replicate of one treebank, the record of each system.
Paired = Sequence[Mapping[str, Record]]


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

    @property
    def takes_every_arc(self) -> bool:
        return self.arcs == "all" and self.sentence_lengths == ANY_LENGTH

    def of(self, scores: Mapping[str, float]) -> float | None:
        if not self.weights.keys() <= scores.keys():
            return None
        return sum(weight * scores[name] for name, weight in self.weights.items())

    def is_known(self, records: Mapping[str, Record]) -> bool:
        if not all(name in records and records[name].by_sentence for name in self.weights):
            return False
        if self.takes_every_arc:
            return True
        record = records[self.first[0]]
        return bool(self.takes(record) @ record.by_sentence[self.arcs].words >= FEWEST_ARCS)

    def pair(self, cells: Mapping[str, Cell]) -> Paired:
        """The records of the folds, samples and seeds that all of the systems have."""
        shared = set.intersection(*(set(cells.get(name, ())) for name in self.weights))
        paired = ({name: cells[name][key] for name in self.weights} for key in sorted(shared))
        return list(filter(self.is_known, paired))

    def takes(self, record: Record) -> Bool[np.ndarray, " sentences"]:
        """Which of the test sentences count."""
        return np.isin(record.by_sentence["all"].words, self.sentence_lengths)


class Estimate(NamedTuple):
    difference: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.difference:+.2f} [{self.low:+.2f}, {self.high:+.2f}]"


def estimate(contrast: Contrast, treebanks: Sequence[Paired]) -> Estimate:
    """The contrast's mean over the treebanks, and within each over its replicates."""
    rng = np.random.default_rng(0)
    means = np.mean([_resample(contrast, paired, rng) for paired in treebanks], axis=0)
    return Estimate(float(means[0]), *np.percentile(means[1:], [2.5, 97.5]).tolist())


def _resample(
    contrast: Contrast, paired: Paired, rng: np.random.Generator
) -> Float[np.ndarray, " 1+resamples"]:
    """The contrast as it is, and then in each resample."""
    leaders = [records[contrast.first[0]] for records in paired]
    folds, samples, seeds = np.array([record.configuration.replicate for record in leaders]).T
    # Each fold has test sentences of its own.
    drawn = {
        f: _draw(contrast.takes(r), rng) for f, r in dict(zip(folds, leaders, strict=True)).items()
    }

    def scores(record: Record, fold: int) -> Float[np.ndarray, " 1+resamples"]:
        counts, times = record.by_sentence[contrast.arcs], drawn[fold]
        both_sides = np.add(counts.words, counts.system_words or counts.words)
        return 200 * (times @ counts.correct_heads) / np.maximum(times @ both_sides, 1)

    differences = np.array(
        [
            sum(weight * scores(records[name], fold) for name, weight in contrast.weights.items())
            for records, fold in zip(paired, folds, strict=True)
        ]
    )
    means = differences.mean(axis=0)
    # Drawing from as few as three seeds or four samples would understate their spread.
    for groups in (samples, seeds):
        by_group = [differences[groups == group, 0].mean() for group in np.unique(groups)]
        if len(by_group) > 1:
            error = np.std(by_group, ddof=1) / len(by_group) ** 0.5
            means[1:] += error * rng.standard_t(len(by_group) - 1, RESAMPLES)
    return means


def _draw(
    taken: Bool[np.ndarray, " sentences"], rng: np.random.Generator
) -> Float[np.ndarray, "1+resamples sentences"]:
    """How often each sentence counts: once, and then as often as each resample draws it."""
    count = len(taken)
    drawn = rng.multinomial(count, np.full(count, 1 / count), size=RESAMPLES)
    return np.vstack([np.ones(count), drawn]) * taken
