"""The numbers behind the paper's Figures 2 to 4. Each is `None` if the records cannot give it."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean, stdev

from experiments._papers import study as paper
from experiments._reporting import results
from experiments._reporting.charts import BarChart
from experiments._reporting.results import Cell, Row, System
from experiments._running.records import Record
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
    # Bars are comparable only if every system is averaged over the same treebanks.
    systems = results.systems_in([max(largest, key=lambda row: len(row.cells))])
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
    sampled = [row for row in rows if any(len(cell) > 1 for cell in row.cells.values())]
    bars = {
        (row.label, system): stdev(map(results.uas, cell.values()))
        for row in [row for row in sampled if row.scale == "small"] or sampled
        for system, cell in row.cells.items()
        if len(cell) > 1
    }
    if not bars:
        return None
    caption = "Standard deviation (with n − 1) of test UAS over samples of the training set."
    return BarChart(bars, x_label="", y_label="standard deviation of UAS", caption=caption)


def relative_to_baseline(rows: Sequence[Row]) -> BarChart | None:
    """Figure 4. A difference is taken only between runs on the same training sentences."""
    bars: dict[tuple[str, System], float] = {}
    published: dict[tuple[str, System], float] = {}
    caption = (
        f"Test UAS less that of {paper.BASELINE} on the same sentences, averaged over treebanks. "
        "A diamond is the paper's mean over the same treebanks or, if it lacks any, over its own."
    )
    for scale in paper.UAS:
        chosen = results.one_per_treebank([row for row in rows if _baselines([row])], scale)
        systems_by_source = defaultdict(list)
        for system in results.systems_in(chosen):
            baseline = _baseline_for(system, chosen)
            paired = [row for row in chosen if _gains(row, system, baseline)]
            if system == baseline or not paired:
                continue
            bars[scale, system] = fmean(fmean(_gains(row, system, baseline)) for row in paired)
            if system.name in paper.SYSTEMS:
                published[scale, system] = _published_gain(system.name, paired, scale)
            against = f" against {baseline}" if baseline.changes else ""
            systems_by_source[_list(paired) + against].append(str(system))
        for source, systems in systems_by_source.items():
            which = f" ({', '.join(systems)})" if len(systems_by_source) > 1 else ""
            caption += f" {scale.capitalize()}{which}: {source}."
    if not bars:
        return None
    y_label = f"UAS relative to {paper.BASELINE}"
    return BarChart(bars, "training data", y_label, caption, published)


def _mean_uas_in_bin(cell: Cell, group: str) -> float | None:
    def counts(record: Record) -> tuple[int, int]:
        by_length = record.test.by_length.items()
        inside = [c for n, c in by_length if _LENGTH_BINS[min(n, _LONG + 1)] == group]
        return sum(c.correct_heads for c in inside), sum(c.words for c in inside)

    # The samples share one test set, so pooling them gives their mean.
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


def _gains(row: Row, system: System, baseline: System) -> list[float]:
    ours, theirs = row.cells.get(system, {}), row.cells.get(baseline, {})
    return [ours[k].test.uas - theirs[k].test.uas for k in sorted(ours.keys() & theirs.keys())]


def _published_gain(name: str, rows: Sequence[Row], scale: paper.Scale) -> float:
    published = results.published_beside(rows, scale)
    return fmean(uas[name] - uas[paper.BASELINE] for uas in published)


def _list(rows: Sequence[Row]) -> str:
    return ", ".join(row.label for row in rows)
