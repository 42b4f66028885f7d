"""The headline: decoders beside SuPar, torch-struct and ufal.chu_liu_edmonds."""

from experiments.benchmark._comparison import Comparison, compare
from experiments.benchmark._peers import SUPAR, TORCH_STRUCT, UFAL
from experiments.benchmark._section import Report, Settings, figure, progress
from experiments.benchmark._workloads import OURS, REAL_LENGTHS, SCAN, Workload, sized

_FUNCTIONS = ("decode", "marginals")
_SIZES = [(64, 40, False), (16, 100, False), (len(REAL_LENGTHS), max(REAL_LENGTHS), True)]
WORKLOADS = [
    *(
        Workload(model, function, sentences, words, ragged=ragged)
        for model in ("first-order", "sibling", "non-projective")
        for function in _FUNCTIONS
        for sentences, words, ragged in _SIZES
    ),
    *(
        Workload(model, function, 10, 40, pruned)
        for model in ("grandparent", "third-order")
        for pruned in (False, True)
        for function in _FUNCTIONS
    ),
]

HEADER = [
    *("operation", "sentences x words", OURS, "scan", SUPAR, TORCH_STRUCT, "ufal"),
    *("vs scan", "vs faster PyTorch peer", "vs torch-struct", "vs ufal", "compile", "scan compile"),
]


def measure(settings: Settings) -> Report:
    comparisons = [
        compare(workload, settings.rounds)
        for workload in progress(sized(WORKLOADS, settings.trial), "speed")
    ]
    notes = (
        "Median milliseconds per batch, and how many times faster jaxparse is. Scan is jaxparse "
        'with `backend="scan"`, and ufal is ufal.chu_liu_edmonds, in C++. Compile is the extra '
        "time of the first call, with no cache. The real lengths are those of 64 Swedish "
        f"sentences, from {min(REAL_LENGTHS)} to {max(REAL_LENGTHS)} words. No peer decodes with "
        "grandparents, so that row has SuPar's cheaper sibling decoder. "
        "SuPar's sibling marginals are those of the "
        "arcs alone, and its non-projective ones overflow when the scores are peaked. "
        "Every peer's answers were checked against jaxparse's."
    )
    return Report(
        "Decoder speed",
        [HEADER, *map(row, comparisons)],
        notes + note_on_misses(comparisons),
        [comparison.to_json() for comparison in comparisons],
    )


def row(comparison: Comparison) -> list[str]:
    return [
        comparison.workload.operation,
        comparison.workload.size,
        *(
            figure(comparison.milliseconds(name))
            for name in (OURS, SCAN, SUPAR, TORCH_STRUCT, UFAL)
        ),
        figure(comparison.speedup(SCAN), "x"),
        figure(comparison.speedup(SUPAR, TORCH_STRUCT), "x"),
        figure(comparison.speedup(TORCH_STRUCT), "x"),
        figure(comparison.speedup(UFAL), "x"),
        *(figure(comparison.compile_seconds(name), " s") for name in (OURS, SCAN)),
    ]


def note_on_misses(comparisons: list[Comparison]) -> str:
    misses = [
        f"{comparison.supar_misses} of the sentences at {comparison.workload.size}"
        for comparison in comparisons
        if comparison.supar_misses
    ]
    if not misses:
        return ""
    return (
        " SuPar's non-projective decoder tries only some words as the root's child. Its tree was "
        f"the best for that child, but scored below jaxparse's, on {' and '.join(misses)}."
    )
