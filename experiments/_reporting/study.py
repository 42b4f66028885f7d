"""The grid's report: a Markdown page, with each table and figure as a file beside it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from experiments._papers import study as paper
from experiments._reporting import charts, conclusions, figures, results, tables
from experiments._reporting.formats import csv_table, escape_markdown, markdown_table, text_table
from experiments._reporting.results import Row, System, Variants
from experiments._running.datasets import ENGLISH_SAMPLE
from experiments._running.files import write_atomically
from experiments._running.records import Record
from jaxparse.display import printable

_TABLES: dict[paper.Scale, tuple[str, str]] = {
    "large": ("table2", "Table 2: large training sets"),
    "medium": ("table3", "Table 3: medium training sets"),
    "small": ("table4", "Table 4: small training sets"),
}


# For each figure: its title, what computes it, and what that needs.
_FIGURES = {
    "Figure 2: accuracy by dependency length": (
        figures.accuracy_by_length,
        "scores by dependency length",
    ),
    "Figure 3: deviation over samples": (
        figures.deviation_over_samples,
        "several samples of one size, as `--sizes 0.1 --samples 4` gives",
    ),
    f"Figure 4: accuracy relative to {paper.BASELINE}": (
        figures.relative_to_baseline,
        f"{paper.BASELINE} and another recipe on the same training sentences",
    ),
}


def write_report(records: Sequence[Record], folder: Path) -> Path:
    """Write the report on at least one record, and return the path of its page."""
    rows = results.arrange(records)
    variants = Variants(results.systems_in(rows))
    blocks = [
        "# Encoders and decoders in graph-based dependency parsing",
        "Test scores, averaged over samples of the training set. In parentheses are the figures "
        f"of *{paper.TITLE}*, which used the Penn Treebank and UD 2.0. The best of a row is bold, "
        "among ours and among the paper's. A dash stands for what was not run.",
        *map(escape_markdown, _notes(rows)),
        "## Table 1: training sets",
        markdown_table(tables.training_sizes(rows)),
    ]
    write_atomically(folder / "table1.csv", csv_table(tables.training_sizes_csv(rows)))
    for scale in _TABLES:
        blocks += _write_table(scale, [row for row in rows if row.scale == scale], variants, folder)
    for number, (title, (compute, needs)) in enumerate(_FIGURES.items(), start=2):
        image = folder / f"figure{number}.png"
        if chart := compute(rows):
            charts.write(chart, variants, image)
            blocks += [f"## {title}", f"![{title}]({image.name})", escape_markdown(chart.caption)]
        else:
            image.unlink(missing_ok=True)
            image.with_suffix(".csv").unlink(missing_ok=True)
            blocks += [f"## {title}", f"Not drawn: it needs {needs}."]
    blocks += [*conclusions.describe(rows, variants), "## Runs", _describe_runs(rows)]
    write_atomically(folder / "runs.csv", csv_table(tables.runs_csv(rows)))
    write_atomically(folder / "report.md", "\n\n".join(blocks) + "\n")
    return folder / "report.md"


def summarize(records: Sequence[Record]) -> str:
    """Return the tables that hold these records, as text for a terminal."""
    rows = results.arrange(records)
    systems = results.systems_in(rows)
    variants = Variants(systems)
    blocks = []
    for scale, (_, title) in _TABLES.items():
        if here := [row for row in rows if row.scale == scale]:
            columns = results.systems_in(here)
            unlabelled = tables.accuracy(here, columns, "UAS", variants, tables.PLAIN)
            labelled = tables.accuracy(here, columns, "LAS", variants, tables.PLAIN)
            blocks.append(f"{title}\n{text_table(unlabelled + labelled)}")
    key = "Test scores; * marks the best of a row."
    if any(paper.uas(row.paper_name, row.size) for row in rows):
        key += " The paper's are in parentheses."
    notes = [key, *variants.legend(systems), *_notes(rows)]
    return "\n\n".join([*blocks, "\n".join(map(printable, notes))])


def _write_table(
    scale: paper.Scale, rows: Sequence[Row], variants: Variants, folder: Path
) -> list[str]:
    stem, title = _TABLES[scale]
    ours = results.systems_in(rows)
    absent = set(paper.SYSTEMS) - {system.name for system in ours}
    systems = results.in_paper_order([*ours, *map(System, absent)])
    write_atomically(folder / f"{stem}.csv", csv_table(tables.accuracy_csv(scale, rows, systems)))

    unlabelled = tables.accuracy(rows, systems, "UAS", variants, tables.MARKDOWN)
    blocks = [f"## {title}", markdown_table(unlabelled + tables.not_run(scale, rows, systems))]
    if rows:
        labelled = tables.accuracy(rows, systems, "LAS", variants, tables.MARKDOWN)
        blocks.append(markdown_table(labelled))
    if legend := variants.legend(systems):
        blocks.append("\n".join(f"- {escape_markdown(line)}" for line in legend))
    return blocks


def _notes(rows: Sequence[Row]) -> Iterator[str]:
    """Say what a reader must know before comparing the figures."""
    for data in {row.data.digest: row.data for row in rows}.values():
        if data.treebank == ENGLISH_SAMPLE:
            yield (
                f"The figures for {data.treebank} are sample figures, from a tiny model-labelled "
                f"sample ({data.train.sentences} training and {data.test.sentences} test "
                "sentences). They show that the grid works, not which system is better."
            )
    if any(row.sampling == "strided" for row in rows):
        yield (
            "Strided rows take every N-th training sentence, from the k-th on for sample k. "
            "The paper drew its samples at random."
        )
    if any(len(cell) < row.samples for row in rows for cell in row.cells.values()):
        yield "A figure with n= is the mean of only that many of its row's samples."
    yield from _cuts(rows)
    for name, row in {row.treebank: row for row in rows}.items():
        if row.data.invalid_skipped:
            yield f"Invalid training sentences skipped in {name}: {row.data.invalid_skipped:,}."
        if any(not r.training.model_dump().get("held_out") for r in row.records if not r.dev):
            yield f"With no dev set, the runs on {name} that held none out kept their last epoch."
    removed = {row.treebank: row.records[0].test for row in rows if _omits_punctuation(row)}
    for name, test in removed.items():
        total = test.words + test.punctuation_removed
        yield (
            f"Rows of {name} with no punctuation leave out "
            f"{test.punctuation_removed:,} of {total:,} test words."
        )


def _cuts(rows: Sequence[Row]) -> Iterator[str]:
    where = defaultdict(list)
    for row in rows:
        for cuts in filter(None, dict.fromkeys(row.cuts.values())):
            names = [
                system.name for system in results.systems_in([row]) if row.cuts[system] == cuts
            ]
            which = "" if len(names) == len(row.cells) else f" for {', '.join(names)}"
            where[cuts].append(row.label + which)
    for cuts, places in where.items():
        yield f"Run with {' '.join(cuts)}: {'; '.join(places)}."


def _omits_punctuation(row: Row) -> bool:
    return any(record.test.punctuation_removed for record in row.records)


def _describe_runs(rows: Sequence[Row]) -> str:
    machines: dict[str, list[float]] = {}
    for record in (record for row in rows for record in row.records):
        environment = record.environment
        devices = ", ".join(dict.fromkeys(environment.get("devices", ())))
        jax_version = environment.get("libraries", {}).get("jax")
        machine = f"{environment.get('cpu')}, cores: {environment.get('cores')}"
        key = f"{machine}, JAX {jax_version} on {devices}"
        machines.setdefault(key, []).append(sum(record.seconds.values()))
    lines = [
        [escape_markdown(machine), str(len(seconds)), f"{sum(seconds) / 60:,.1f}"]
        for machine, seconds in sorted(machines.items())
    ]
    table = markdown_table([["hardware", "runs", "minutes"], *lines])
    return f"{table}\n\n[runs.csv](runs.csv) lists each run."
