"""The headline: decoders beside SuPar, torch-struct and ufal.chu_liu_edmonds."""

from experiments.benchmark._comparison import Comparison, compare
from experiments.benchmark._peers import SUPAR, TORCH_STRUCT, UFAL
from experiments.benchmark._section import Report, Settings, figure, progress
from experiments.benchmark._workloads import OURS, Workload, sized

_SIZES = [(64, 40), (16, 100)]
_OPERATIONS = [
    ("first-order", "decode"),
    ("first-order", "marginals"),
    ("sibling", "decode"),
    ("non-projective", "decode"),
    ("non-projective", "marginals"),
]
WORKLOADS = [
    *(Workload(*operation, *size) for operation in _OPERATIONS for size in _SIZES),
    Workload("grandparent", "decode", 10, 40),
]

HEADER = [
    *("operation", "sentences x words", OURS, SUPAR, TORCH_STRUCT, "ufal"),
    *("vs faster PyTorch peer", "vs torch-struct", "vs ufal", "compile"),
]


def measure(settings: Settings) -> Report:
    comparisons = [
        compare(workload, settings.rounds)
        for workload in progress(sized(WORKLOADS, settings.trial), "speed")
    ]
    notes = (
        "Median milliseconds per batch, and how many times faster jaxparse is. Compile is the "
        "extra time of jaxparse's first call, with no cache. ufal is ufal.chu_liu_edmonds, in C++. "
        "No peer decodes with grandparents, so that row has SuPar's cheaper sibling decoder. "
        "SuPar's non-projective marginals are a determinant of exponentiated scores, which "
        "overflows when they are peaked; jaxparse works in log space. "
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
        *(figure(comparison.milliseconds(name)) for name in (OURS, SUPAR, TORCH_STRUCT, UFAL)),
        figure(comparison.speedup(SUPAR, TORCH_STRUCT), "x"),
        figure(comparison.speedup(TORCH_STRUCT), "x"),
        figure(comparison.speedup(UFAL), "x"),
        figure(comparison.timings[OURS].compile_seconds, " s"),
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
