"""Learning curves, which show whether a run had stopped improving when it ended."""

from collections.abc import Mapping
from pathlib import Path

from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from experiments._reporting import charts
from experiments._reporting.formats import csv_table
from experiments._reporting.results import Cell
from experiments._running.files import write_atomically
from experiments._running.records import Record

# Dev UAS by epoch, for each system and seed.
Curves = Mapping[tuple[str, int], Mapping[int, float]]

# The first epochs are far under the rest, and would flatten the part that matters.
POINTS_SHOWN = 25


def of(cells: Mapping[str, Cell]) -> Curves:
    """Those of the runs whose dev set was scored more than once."""
    return {
        (label, replicate.seed): curve
        for label, cell in cells.items()
        for replicate, record in sorted(cell.items())
        if len(curve := _dev_uas(record)) > 1
    }


def _dev_uas(record: Record) -> dict[int, float]:
    epochs = record.training.model_dump().get("epochs", ())
    return {each["epoch"]: each["dev_uas"] for each in epochs if each["dev_uas"] is not None}


def write(curves: Curves, image: Path) -> None:
    """Write the picture, and its numbers as a CSV file beside it."""
    lines = [(*run, *point) for run, curve in curves.items() for point in curve.items()]
    write_atomically(image, charts.as_png(draw(curves)))
    header = ["variant", "seed", "epoch", "dev UAS"]
    write_atomically(image.with_suffix(".csv"), csv_table([header, *lines]))


def draw(curves: Curves) -> Figure:
    figure = Figure(figsize=(8, 4.2), layout="constrained")
    axes, labels = figure.subplots(), list(dict.fromkeys(label for label, _ in curves))
    handles, palette = {}, colormaps["tab10" if len(labels) <= 10 else "tab20"]
    for (label, _), curve in curves.items():
        colour = palette(labels.index(label) % palette.N)
        [handles[label]] = axes.plot(list(curve), list(curve.values()), color=colour, linewidth=1)
    bests = [max(curve.values()) for curve in curves.values()]
    axes.set_ylim(max(axes.get_ylim()[0], min(bests) - POINTS_SHOWN), max(bests) + 1)
    axes.set(xlabel="epoch", ylabel="dev UAS")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.grid(axis="y", color="0.9")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(handles.values(), handles, loc="outside right upper", frameon=False)
    return figure
