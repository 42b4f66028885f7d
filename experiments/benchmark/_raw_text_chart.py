"""Accuracy against speed, in the scores that mean the same for every system that has them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from matplotlib.figure import Figure

from experiments._reporting.charts import as_png
from jaxparse.display import printable

TEST_LAS = "Test LAS"
PANELS = (TEST_LAS, "Sentences", "UPOS", "XPOS", "Lemmas")


class Point(NamedTuple):
    name: str
    words_per_second: float
    f1: Mapping[str, float]
    is_measured: bool = True


def accuracy_by_speed(points: Sequence[Point], treebank: str) -> bytes:
    """Returns a PNG. `TEST_LAS` is on that treebank, and published figures have hollow marks."""
    figure = Figure(figsize=(9, 3.2), layout="constrained")
    panels = figure.subplots(ncols=len(PANELS), sharex=True, sharey=True)
    fastest = max(point.words_per_second for point in points)
    for axes, metric in zip(panels, PANELS, strict=True):
        marks = [
            axes.plot(
                point.words_per_second / 1000,
                point.f1.get(metric, float("nan")),
                "os^D"[index % 4],
                ms=8,
                fillstyle="full" if point.is_measured else "none",
                clip_on=False,
            )[0]
            for index, point in enumerate(points)
        ]
        title = f"LAS, {printable(treebank)} test" if metric == TEST_LAS else metric
        axes.set_title(title, parse_math=False)
        axes.set(xlim=(0, fastest / 850), axisbelow=True)
        axes.grid(color="0.9")
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("F1 from raw text")
    panels[0].set_ylim(top=100)
    figure.supxlabel("thousand words a second, as a whole command on one core", fontsize="medium")
    names = [printable(point.name) for point in points]
    legend = figure.legend(marks, names, loc="outside upper center", ncols=4, frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    return as_png(figure)
