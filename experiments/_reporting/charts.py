"""Grouped bar charts, drawn without pyplot and its global state."""

import dataclasses
import io
import textwrap
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.typing import ColorType

from experiments._papers import study as paper
from experiments._reporting.formats import csv_table
from experiments._reporting.results import System, Variants, in_paper_order
from experiments._running.files import write_atomically
from jaxparse.display import printable


@dataclasses.dataclass(frozen=True)
class BarChart:
    """Heights by group and system. Groups appear in the order of their first bar."""

    bars: Mapping[tuple[str, System], float]
    x_label: str
    y_label: str
    caption: str
    published: Mapping[tuple[str, System], float] = dataclasses.field(default_factory=dict)
    from_zero: bool = True

    @property
    def groups(self) -> list[str]:
        return list(dict.fromkeys(group for group, _ in self.bars))

    @property
    def systems(self) -> list[System]:
        return in_paper_order({system for _, system in self.bars})


def write(chart: BarChart, variants: Variants, image: Path) -> None:
    """Write the picture, and its numbers as a CSV file beside it."""
    header = [chart.x_label or "treebank", "system", chart.y_label, "paper"]
    lines = [
        (g, str(s), value, chart.published.get((g, s))) for (g, s), value in chart.bars.items()
    ]
    write_atomically(image, as_png(draw(chart, variants)))
    write_atomically(image.with_suffix(".csv"), csv_table([header, *lines]))


def draw(chart: BarChart, variants: Variants) -> Figure:
    groups, systems = chart.groups, chart.systems
    inches = min(max(8, 2.5 + 0.11 * len(groups) * (len(systems) + 1), 2.5 + len(groups) / 2), 24)
    figure = Figure(figsize=(inches, 4.2), layout="constrained")
    axes = figure.subplots()
    members = {g: [system for system in systems if (g, system) in chart.bars] for g in groups}
    width = 0.84 / max(map(len, members.values()))

    def position(group: str, system: System) -> float:
        """A group's own bars are centred on its tick, whatever the other groups hold."""
        here = members[group]
        return groups.index(group) + (here.index(system) - (len(here) - 1) / 2) * width

    handles: list[Artist] = []
    for system, (colour, hatch) in zip(systems, _fills(systems), strict=True):
        keys = [key for key in chart.bars if key[1] == system]
        places, heights = [position(*key) for key in keys], [chart.bars[key] for key in keys]
        handles.append(axes.bar(places, heights, width, color=colour, hatch=hatch)[0])
    labels = [printable(variants.label(system)) for system in systems]
    if chart.published:
        places = [position(*key) for key in chart.published]
        handles += axes.plot(places, list(chart.published.values()), "kD", markersize=4)
        labels.append("paper")
    figure.legend(handles, labels, loc="outside right upper", frameon=False)

    names = [textwrap.fill(printable(group), 16, break_long_words=False) for group in groups]
    axes.set_xticks(range(len(groups)), names, parse_math=False)
    axes.set(xlabel=chart.x_label, ylabel=chart.y_label, axisbelow=True)
    if chart.from_zero:
        axes.use_sticky_edges = min([*chart.bars.values(), *chart.published.values()]) >= 0
        axes.axhline(0, color="black", linewidth=0.8)
    else:
        axes.set_ylim(max(0, (min(chart.bars.values()) - 5) // 10 * 10), 100)
    axes.grid(axis="y", color="0.9")
    axes.spines[["top", "right"]].set_visible(False)
    if notes := variants.legend(systems):
        lines = [textwrap.fill(printable(note), int(inches * 14)) for note in notes]
        figure.supxlabel("\n".join(lines), x=0.01, ha="left", fontsize="small")
    for text in figure.findobj(Text):
        text.set_parse_math(False)
    return figure


def as_png(figure: Figure) -> bytes:
    image = io.BytesIO()
    with warnings.catch_warnings():
        # A name in a script that the font lacks shows as boxes; the caption and CSV spell it out.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure.savefig(image, format="png", dpi=150, metadata={"Software": None})
    return image.getvalue()


def _fills(systems: Sequence[System]) -> list[tuple[ColorType, str]]:
    """Give each recipe a colour, fixed for the paper's six, and hatch its later variants."""
    names = list(dict.fromkeys([*paper.SYSTEMS, *(system.name for system in systems)]))
    hatches = ("", "///", "...", "xxx", "\\\\\\", "ooo")
    fills: list[tuple[ColorType, str]] = []
    for index, system in enumerate(systems):
        earlier = sum(other.name == system.name for other in systems[:index])
        # The palette pairs a dark shade with a light one; second order gets the dark.
        colour = colormaps["tab20"]((names.index(system.name) ^ 1) % 20)
        fills.append((colour, hatches[earlier % len(hatches)]))
    return fills
