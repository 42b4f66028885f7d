"""Run time and compile time of the functions and orders that the speed section leaves out."""

from dataclasses import asdict

from experiments.benchmark._section import Report, Settings, figure, progress
from experiments.benchmark._timing import time_side_by_side
from experiments.benchmark._workloads import CANDIDATES, OURS, TOP_K, Workload, sized

_WORKLOADS = [
    *(
        Workload(model, function, 64, 40)
        for model in ("first-order", "non-projective")
        for function in ("log_partition", "entropy", "top_k", "sample")
    ),
    Workload("sibling", "marginals", 64, 40),
    Workload("grandparent", "marginals", 10, 40),
    Workload("third-order", "decode", 10, 40),
    Workload("third-order", "decode", 10, 40, pruned=True),
    Workload("grandparent", "decode", 10, 100, pruned=True),
]


def measure(settings: Settings) -> Report:
    table, figures = [["operation", "sentences x words", "ms", "compile"]], []
    for workload in progress(sized(_WORKLOADS, settings.trial), "functions"):
        timing = time_side_by_side({OURS: workload.ours()}, settings.rounds)[OURS]
        times = figure(timing.milliseconds), figure(timing.compile_seconds, " s")
        table.append([workload.operation, workload.size, *times])
        figures.append({**asdict(workload), "seconds": {OURS: asdict(timing)}})
    notes = (
        f"jaxparse alone, in median milliseconds per batch. `top_k` has k = {TOP_K}. Third order "
        f"has all four tables. Pruned scores have {CANDIDATES} candidate heads per word, and "
        "choosing them is not timed."
    )
    return Report("Other functions and orders", table, notes, figures)
