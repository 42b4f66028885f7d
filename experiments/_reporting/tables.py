"""The cells of the paper's Tables 1 to 4, with its figures beside the runs that repeat them."""

import itertools
from collections.abc import Callable, Sequence
from statistics import fmean, stdev
from typing import NamedTuple

from experiments._papers import study as paper
from experiments._reporting import results
from experiments._reporting.contrasts import Contrast, estimate
from experiments._reporting.formats import escape_markdown
from experiments._reporting.results import Row, System, Variants
from experiments._running.records import Record
from jaxparse.display import printable

CsvLines = list[list[str | float | None]]

MEASURES = ("UAS", "LAS")
_NOT_RUN = "–"
_LESS_CHOSEN = Contrast("test UAS less chosen", ("system",), ("chosen",))


class Style(NamedTuple):
    """How to show users' text, and the figure of the best system."""

    text: Callable[[str], str]
    best: str


MARKDOWN = Style(escape_markdown, "**{}**")
PLAIN = Style(printable, "*{}")


def training_sizes(rows: Sequence[Row]) -> list[list[str]]:
    """Table 1, as Markdown cells with a column for each treebank."""
    columns = [["Dataset", "Training sentences", "Of at most 40 words"]]
    for name, sentences, kept, published in _training_sizes(rows):
        theirs = f" ({published:,})" if published else ""
        columns.append([escape_markdown(name), f"{sentences:,}", f"{kept:,}{theirs}"])
    return [list(line) for line in zip(*columns, strict=True)]


def training_sizes_csv(rows: Sequence[Row]) -> CsvLines:
    header = ("dataset", "sentences", "up to 40 words", "up to 40 words in the paper")
    return [list(line) for line in zip(header, *_training_sizes(rows), strict=True)]


def accuracy(rows: Sequence[Row], split: str, measure: str, variants: Variants) -> list[list[str]]:
    """Table 2, 3 or 4 for one score, as Markdown cells with a column for each system."""
    systems = results.systems_in(rows)
    labels = [escape_markdown(variants.label(system)) for system in systems]
    lines = [[f"{split} {measure}", "sentences", "runs", *labels]]
    for row in rows:
        cells = [_cell(row, system, split, measure, MARKDOWN) for system in systems]
        runs = results.count_runs(row.replicates)
        lines.append([escape_markdown(row.label), f"{row.sentences:,}", runs, *cells])
    return lines


def comparison(row: Row, variants: Variants, style: Style) -> list[list[str]]:
    """One row's systems, each with its scores and its distance from the one that dev chooses."""
    columns = list(itertools.product(("dev", "test"), MEASURES))
    chosen = row.best("UAS")[:1] if len(row.cells) > 1 else []
    lines = [["system", *map(" ".join, columns), *(_LESS_CHOSEN.title for _ in chosen)]]
    for system in results.systems_in([row]):
        cells = [_cell(row, system, *column, style) for column in columns]
        cells += [_distance(row, system, other) for other in chosen]
        lines.append([style.text(variants.label(system)), *cells])
    return lines


def official_metrics(row: Row, variants: Variants, style: Style) -> list[list[str]]:
    """The official scorer's metrics, with a column for each system that reads running text."""
    systems = row.from_running_text
    runs = [[record.test.metrics for record in row.cells[system].values()] for system in systems]
    lines = [["test F1", *(style.text(variants.label(system)) for system in systems)]]
    for name in dict.fromkeys(name for cell in runs for metrics in cell for name in metrics):
        values = ([each[name]["f1"] or 0 for each in cell if name in each] for cell in runs)
        lines.append([name, *map(results.mean_and_deviation, values)])
    return lines


def not_repeated(rows: Sequence[Row]) -> list[list[str]]:
    """The paper's lines of Tables 2 to 4 that no row repeats, as Markdown cells."""
    repeated = {(row.paper_name, row.size) for row in rows if row.published}
    lines = [["test UAS", "training data", *paper.SYSTEMS]]
    for scale, table in paper.UAS.items():
        for name, size in (key for key in table if key not in repeated):
            theirs = paper.uas(name, size)
            cells = [_figure(uas, max(theirs.values()), MARKDOWN) for uas in theirs.values()]
            lines.append(
                [f"{name} ({results.fraction(size)})" if size < 1 else name, scale, *cells]
            )
    return lines


def accuracy_csv(rows: Sequence[Row]) -> CsvLines:
    """Table 2, 3 or 4, with a group of columns for each system."""
    systems = results.systems_in(rows)
    fields = ("UAS", "paper UAS", "LAS", "samples", "runs", "UAS deviation", "dev UAS", "dev LAS")
    lines: CsvLines = [["treebank", "size", "sampling", "settings", "sentences", "best"]]
    lines[0] += [f"{system} {field}" for system in systems for field in fields]
    for row in rows:
        best = "; ".join(map(str, row.best("UAS")))
        settings = " ".join([*row.conventions, *([f"folds={row.folds}"] if row.folds else [])])
        lines.append([row.treebank, f"{row.size:g}", row.sampling, settings, row.sentences, best])
        for system in systems:
            cell = row.cells.get(system, {})
            uas, las, dev_uas, dev_las = (
                fmean(values) if (values := results.scores(cell, split, measure)) else None
                for split, measure in itertools.product(("test", "dev"), MEASURES)
            )
            samples = len({replicate.sample for replicate in cell})
            deviation = stdev(results.scores(cell, "test", "UAS")) if len(cell) > 1 else None
            lines[-1] += [uas, row.published.get(system), las, samples]
            lines[-1] += [len(cell), deviation, dev_uas, dev_las]
    return lines


def runs_csv(rows: Sequence[Row]) -> CsvLines:
    """Every run on a line of its own, for analyses that the report does not make."""

    def describe(row: Row, system: System, record: Record) -> dict[str, str | float | None]:
        return {
            "treebank": row.treebank,
            "size": f"{row.size:g}",
            "sampling": row.sampling,
            "sample": record.configuration.sample,
            "recipe": system.name,
            "settings": " ".join(row.conventions + system.changes + row.cuts[system]),
            "sentences": record.training.sentences,
            "dev UAS": record.dev.uas if record.dev else None,
            "dev LAS": record.dev.las if record.dev else None,
            "test UAS": record.test.uas,
            "test LAS": record.test.las,
            "seconds": sum(record.seconds.values()),
            "seed": record.configuration.replicate.seed,
            "fold": record.configuration.replicate.fold if row.folds else None,
            "checkpoint": record.checkpoint,
            # So many runs shared the time of their steps.
            "lockstep": getattr(record.training, "lockstep", 1),
        }

    runs = [
        describe(row, system, record)
        for row in rows
        for system in results.systems_in([row])
        for _, record in sorted(row.cells[system].items())
    ]
    return [list(runs[0]), *(list(run.values()) for run in runs)]


def _training_sizes(rows: Sequence[Row]) -> list[tuple[str, int, int, int | None]]:
    named = {f"{r.treebank} (one of {r.folds} folds)" if r.folds else r.treebank: r for r in rows}
    return [
        (
            name,
            r.data.train.sentences,
            r.data.train_up_to_40_words,
            paper.SENTENCES.get(r.paper_name or ""),
        )
        for name, r in named.items()
    ]


def _cell(row: Row, system: System, split: str, measure: str, style: Style) -> str:
    values = results.scores(row.cells.get(system, {}), split, measure)
    text = results.mean_and_deviation(values)
    if system in row.best(measure):
        text = style.best.format(text)
    if 0 < len(values) < len(row.replicates):
        text += f" n={len(values)}"
    if (split, measure) == ("test", "UAS") and system in (theirs := row.published):
        text += f" ({_figure(theirs[system], max(theirs.values()), style)})"
    return text


def _distance(row: Row, system: System, chosen: System) -> str:
    if system == chosen:
        return "chosen"
    paired = _LESS_CHOSEN.pair({"system": row.cells[system], "chosen": row.cells[chosen]})
    return str(estimate(_LESS_CHOSEN, [paired])) if paired else _NOT_RUN


def _figure(value: float, best: float, style: Style) -> str:
    return style.best.format(f"{value:.2f}") if value == best else f"{value:.2f}"
