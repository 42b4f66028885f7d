"""The cells of the paper's Tables 1 to 4, with its figures beside ours."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from experiments._papers import study as paper
from experiments._reporting import results
from experiments._reporting.formats import escape_markdown
from experiments._reporting.results import Row, System, Variants
from experiments._running.records import DataFingerprint, Record
from jaxparse.display import printable

Measure = Literal["UAS", "LAS"]
CsvLines = list[list[str | float | None]]

_MEASURES = {"UAS": results.uas, "LAS": results.las}
_NOT_RUN = "–"


class Style(NamedTuple):
    """How to show users' text, and the best figure of a row."""

    text: Callable[[str], str]
    best: str


MARKDOWN = Style(escape_markdown, "**{}**")
PLAIN = Style(printable, "*{}")


def training_sizes(rows: Sequence[Row]) -> list[list[str]]:
    """Table 1, as Markdown cells with a column for each treebank."""
    columns = [["Dataset", "Training sentences", "Of at most 40 words"]]
    for name, data, published in _treebanks(rows):
        kept = f"{data.train_up_to_40_words:,}" if data else _NOT_RUN
        columns.append(
            [
                escape_markdown(name),
                f"{data.train.sentences:,}" if data else _NOT_RUN,
                f"{kept} ({published:,})" if published else kept,
            ]
        )
    return [list(line) for line in zip(*columns, strict=True)]


def training_sizes_csv(rows: Sequence[Row]) -> CsvLines:
    columns: CsvLines = [["dataset", "sentences", "up to 40 words", "up to 40 words in the paper"]]
    for name, data, published in _treebanks(rows):
        ours = [data.train.sentences, data.train_up_to_40_words] if data else [None, None]
        columns.append([name, *ours, published])
    return [list(line) for line in zip(*columns, strict=True)]


def accuracy(
    rows: Sequence[Row],
    systems: Sequence[System],
    measure: Measure,
    variants: Variants,
    style: Style,
) -> list[list[str]]:
    """Our lines of Table 2, 3 or 4, under a header. The paper gives UAS only."""
    labels = [style.text(variants.label(system)) for system in systems]
    lines = [[measure, "sentences", "samples", *labels]]
    for row in rows:
        ours = {s: results.mean(cell, _MEASURES[measure]) for s, cell in row.cells.items()}
        published = paper.uas(row.paper_name, row.size) if measure == "UAS" else {}
        line = [style.text(row.label), f"{row.sentences:,}", str(row.samples)]
        for system in systems:
            text = _figure(ours[system], ours.values(), style) if system in ours else _NOT_RUN
            if 0 < len(row.cells.get(system, ())) < row.samples:
                text += f" n={len(row.cells[system])}"
            line.append(text + _published(published, system, style))
        lines.append(line)
    return lines


def not_run(scale: paper.Scale, rows: Sequence[Row], systems: Sequence[System]) -> list[list[str]]:
    """The paper's lines of Table 2, 3 or 4 that no record matches, as Markdown cells."""
    lines = []
    for name, size in _missing_rows(scale, rows):
        published = paper.uas(name, size)
        label = f"{name} ({results.fraction(size)})" if size < 1 else name
        cells = [_NOT_RUN + _published(published, system, MARKDOWN) for system in systems]
        lines.append([label, _NOT_RUN, _NOT_RUN, *cells])
    return lines


def accuracy_csv(scale: paper.Scale, rows: Sequence[Row], systems: Sequence[System]) -> CsvLines:
    """Table 2, 3 or 4, with four columns to a system."""
    fields = ("UAS", "paper UAS", "LAS", "samples")
    lines: CsvLines = [["treebank", "size", "sampling", "settings", "sentences", "best"]]
    lines[0] += [f"{system} {field}" for system in systems for field in fields]
    for row in rows:
        ours = {system: results.mean(cell, results.uas) for system, cell in row.cells.items()}
        best = "; ".join(str(s) for s in systems if s in ours and _is_best(ours[s], ours.values()))
        settings = " ".join(row.conventions)
        lines.append([row.treebank, f"{row.size:g}", row.sampling, settings, row.sentences, best])
        for system in systems:
            cell = row.cells.get(system, {})
            labelled = results.mean(cell, results.las) if cell else None
            published = paper.uas(row.paper_name, row.size).get(system.name)
            lines[-1] += [ours.get(system), published, labelled, len(cell)]
    for name, size in _missing_rows(scale, rows):
        lines.append([name, f"{size:g}", None, None, None, None])
        for system in systems:
            lines[-1] += [None, paper.uas(name, size).get(system.name), None, 0]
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
        }

    runs = [
        describe(row, system, record)
        for row in rows
        for system in results.systems_in([row])
        for _, record in sorted(row.cells[system].items())
    ]
    return [list(runs[0]), *(list(run.values()) for run in runs)]


def _treebanks(rows: Sequence[Row]) -> list[tuple[str, DataFingerprint | None, int | None]]:
    """Name, data and published size of our treebanks, and then of the paper's others."""
    ours = {row.treebank: row for row in rows}
    matched = {row.paper_name for row in rows}
    return [
        *((name, r.data, paper.SENTENCES.get(r.paper_name or "")) for name, r in ours.items()),
        *((name, None, size) for name, size in paper.SENTENCES.items() if name not in matched),
    ]


def _missing_rows(scale: paper.Scale, rows: Sequence[Row]) -> list[tuple[str, float]]:
    matched = {(row.paper_name, row.size) for row in rows}
    return [key for key in paper.UAS[scale] if key not in matched]


def _published(published: Mapping[str, float], system: System, style: Style) -> str:
    if system.name not in published:
        return ""
    return f" ({_figure(published[system.name], published.values(), style)})"


def _figure(value: float, rivals: Iterable[float], style: Style) -> str:
    return style.best.format(f"{value:.2f}") if _is_best(value, rivals) else f"{value:.2f}"


def _is_best(value: float, rivals: Iterable[float]) -> bool:
    # Figures that print alike tie.
    return round(value, 2) == round(max(rivals), 2)
