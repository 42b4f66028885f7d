"""The numbers behind the paper's Figures 2 to 4. Each is `None` if the records cannot give it."""

import itertools
from collections.abc import Iterable, Sequence
from statistics import fmean, stdev

from experiments._papers import study as paper
from experiments._reporting import results
from experiments._reporting.charts import BarChart
from experiments._reporting.results import Cell, Row, System
from experiments._running.records import Record, Replicate
from experiments._running.sentence_counts import LONG

_LONG = LONG.start - 1
_LENGTH_BINS = ("root", *map(str, range(1, _LONG + 1)), f">{_LONG}")


def accuracy_by_length(rows: Sequence[Row]) -> BarChart | None:
    """Figure 2, on the largest training sets at hand."""
    rows = [row for row in rows if all(record.test.by_length for record in row.records)]
    by_scale = (results.one_per_treebank(rows, scale) for scale in paper.UAS)
    largest = next(filter(None, by_scale), None)
    if largest is None:
        return None
    # Bars are comparable only if every system is averaged over the same data.
    fullest = max(largest, key=lambda row: len(row.cells))
    covered = {system: len(_splits(cell)) for system, cell in fullest.cells.items()}
    systems = [s for s in results.systems_in([fullest]) if covered[s] == max(covered.values())]
    complete = [row for row in largest if all(system in row.cells for system in systems)]
    bars = {}
    for system in systems:
        for group in _LENGTH_BINS:
            means = [_mean_uas_in_bin(row.cells[system], group) for row in complete]
            if known := [mean for mean in means if mean is not None]:
                bars[group, system] = fmean(known)
    over = "averaged over" if len(complete) > 1 else "on"
    return BarChart(
        bars,
        x_label="gold dependency length",
        y_label="UAS",
        caption=f"Test UAS by the distance from word to head, {over} {_list(complete)}.",
        from_zero=False,
    )


def deviation_over_samples(rows: Sequence[Row]) -> BarChart | None:
    """Figure 3, on small training sets, or else on whatever was sampled more than once."""
    sampled = [row for row in rows if any(len(_by_sample(c)) > 1 for c in row.cells.values())]
    bars = {
        (row.label, system): stdev(means)
        for row in [row for row in sampled if row.scale == "small"] or sampled
        for system, cell in row.cells.items()
        if len(means := _by_sample(cell)) > 1
    }
    if not bars:
        return None
    caption = "Standard deviation (with n − 1) of test UAS over samples of the training set."
    return BarChart(bars, x_label="", y_label="standard deviation of UAS", caption=caption)


def relative_to_baseline(rows: Sequence[Row]) -> BarChart | None:
    """Figure 4. The bars of one group all cover the same data, with any number of seeds."""
    bars: dict[tuple[str, System], float] = {}
    published: dict[tuple[str, System], float] = {}
    sources = []
    for scale in paper.UAS:
        chosen = results.one_per_treebank([row for row in rows if _baselines([row])], scale)
        baselines = {s: _baseline_for(s, chosen) for s in results.systems_in(chosen)}
        gains = {
            system: [_gains(row, system, baseline) for row in chosen]
            for system, baseline in baselines.items()
            if system != baseline
        }
        data = {system: list(map(_splits, by_row)) for system, by_row in gains.items()}
        most = max(data.values(), key=lambda by_row: sum(map(len, by_row)), default=[])
        if not (paired := list(itertools.compress(chosen, most))):
            continue
        for system in (system for system in data if data[system] == most):
            bars[scale, system] = fmean(fmean(each.values()) for each in gains[system] if each)
            baseline = baselines[system]
            if all({system, baseline} <= row.published.keys() for row in paired):
                theirs = (row.published[system] - row.published[baseline] for row in paired)
                published[scale, system] = fmean(theirs)
        others = ", ".join(str(system) for system in data if data[system] != most)
        left_out = f"; left out for having other runs: {others}" if others else ""
        sources.append(f"{scale.capitalize()}: {_list(paired)}{left_out}.")
    if not bars:
        return None
    caption = [
        f"Test UAS less that of {paper.BASELINE} on the same sentences, averaged over treebanks.",
        *(["A diamond is the paper's mean over the same treebanks."] if published else []),
        *sources,
    ]
    y_label = f"UAS relative to {paper.BASELINE}"
    return BarChart(bars, "training data", y_label, " ".join(caption), published)


def _splits(replicates: Iterable[Replicate]) -> set[tuple[int, int]]:
    """The folds and samples that these runs cover. Another seed is no other data."""
    return {(replicate.fold, replicate.sample) for replicate in replicates}


def _by_sample(cell: Cell) -> list[float]:
    """The mean test UAS of each sample, over its folds and seeds."""
    samples = {replicate.sample for replicate in cell}
    return [fmean(r.test.uas for key, r in cell.items() if key.sample == k) for k in samples]


def _mean_uas_in_bin(cell: Cell, group: str) -> float | None:
    def counts(record: Record) -> tuple[int, int]:
        by_length = record.test.by_length.items()
        inside = [c for n, c in by_length if _LENGTH_BINS[min(n, _LONG + 1)] == group]
        return sum(c.correct_heads for c in inside), sum(c.words for c in inside)

    # Runs that share a test set weigh the same, and folds weigh by their words.
    correct, words = map(sum, zip(*map(counts, cell.values()), strict=True))
    return 100 * correct / words if words else None


def _baselines(rows: Sequence[Row]) -> list[System]:
    return [system for system in results.systems_in(rows) if system.name == paper.BASELINE]


def _baseline_for(system: System, rows: Sequence[Row]) -> System:
    """Choose the variant of the baseline whose settings are nearest, among those run beside it."""
    return min(
        _baselines([row for row in rows if system in row.cells]),
        key=lambda baseline: len(set(baseline.changes) ^ set(system.changes)),
    )


def _gains(row: Row, system: System, baseline: System) -> dict[Replicate, float]:
    ours, theirs = row.cells.get(system, {}), row.cells.get(baseline, {})
    return {k: ours[k].test.uas - theirs[k].test.uas for k in sorted(ours.keys() & theirs.keys())}


def _list(rows: Sequence[Row]) -> str:
    return ", ".join(row.label for row in rows)
