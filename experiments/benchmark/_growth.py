"""How first-order decoding grows with the length of the sentence."""

from experiments.benchmark._comparison import compare
from experiments.benchmark._section import Report, Settings, progress
from experiments.benchmark._speed import HEADER, note_on_misses, row
from experiments.benchmark._workloads import Workload, sized

_OPERATIONS = [
    ("first-order", "decode"),
    ("first-order", "marginals"),
    ("non-projective", "decode"),
]
_WORKLOADS = [Workload(*operation, 2, words) for operation in _OPERATIONS for words in (100, 400)]
_MOST_ROUNDS = 2  # One call of a peer takes seconds at 400 words.


def measure(settings: Settings) -> Report:
    comparisons = [
        compare(workload, min(settings.rounds, _MOST_ROUNDS))
        for workload in progress(sized(_WORKLOADS, settings.trial), "growth")
    ]
    notes = (
        "Median milliseconds per batch, and how many times faster jaxparse is. Four times the "
        "words are 64 times the work for the projective decoder, and 16 times for the "
        "non-projective one."
    )
    return Report(
        "Growth with sentence length",
        [HEADER, *map(row, comparisons)],
        notes + note_on_misses(comparisons),
        [comparison.to_json() for comparison in comparisons],
    )
