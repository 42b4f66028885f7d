"""Records arranged in rows and columns, so that only replicates share a cell."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from statistics import fmean, stdev
from typing import Any, NamedTuple

from experiments._papers import study as paper
from experiments._running.recipes import built_in
from experiments._running.records import (
    TEACHER,
    Configuration,
    DataFingerprint,
    Record,
    Replicate,
    Sampling,
    file_versions,
)
from jaxparse import Recipe

# These settings follow from how a treebank is annotated, so they belong to a row, not a column.
_CONVENTIONS = ("tags=", "training.punctuation")
# These shorten costly runs. They are stated in a note, so that a system stays in one column.
_CUTS = ("training.patience=", "training.dev_every=")


class System(NamedTuple):
    """A named recipe, and the settings in which it departs from that name."""

    name: str
    changes: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.name} ({' '.join(self.changes)})" if self.changes else self.name


# One system's records in one row.
Cell = dict[Replicate, Record]


@dataclasses.dataclass(frozen=True)
class Row:
    """One size of one treebank, sampled and scored in one way."""

    data: DataFingerprint
    # The treebank's name, with its fingerprint if other data goes by that name too.
    treebank: str
    size: float
    sampling: Sampling | None
    conventions: tuple[str, ...]
    cells: dict[System, Cell]
    cuts: dict[System, tuple[str, ...]] = dataclasses.field(default_factory=dict)

    @property
    def folds(self) -> int | None:
        return self.data.fold.count if self.data.fold else None

    @property
    def label(self) -> str:
        details = [fraction(self.size)] if self.size < 1 else []
        if self.folds:
            details.append(f"{self.folds} folds")
        if self.sampling == "strided":
            details.append("strided")
        details += [_convention_in_words(setting) for setting in self.conventions]
        return f"{self.treebank} ({', '.join(details)})" if details else self.treebank

    @property
    def records(self) -> list[Record]:
        return [record for cell in self.cells.values() for record in cell.values()]

    @property
    def replicates(self) -> set[Replicate]:
        return {replicate for cell in self.cells.values() for replicate in cell}

    @property
    def sentences(self) -> int:
        """The mean number of sentences that a run was trained on."""
        return round(fmean(record.training.sentences for record in self.records))

    @property
    def from_running_text(self) -> list[System]:
        """The systems that were given neither the gold sentences nor the gold words."""
        return in_paper_order(
            system
            for system, cell in self.cells.items()
            if all(record.configuration.reads_running_text for record in cell.values())
        )

    @property
    def paper_name(self) -> str | None:
        """The paper's name for this data, if it had the same."""
        data = self.data
        same = not data.fold and paper.is_papers_data(data.treebank, data.train_up_to_40_words)
        return paper.name_in_paper(data.treebank) if same else None

    @property
    def published(self) -> dict[System, float]:
        """The paper's UAS, if it sampled and scored this data so. A changed recipe has none."""
        name = self.paper_name
        if self.sampling == "strided" or not paper.follows_protocol(name, self.conventions):
            return {}
        return {System(system): uas for system, uas in paper.uas(name, self.size).items()}

    def best(self, measure: str) -> list[System]:
        """The systems with the highest dev score. Figures that print alike tie."""
        if not all(record.dev for record in self.records):
            return []
        dev = {
            s: round(fmean(scores(self.cells[s], "dev", measure)), 2) for s in systems_in([self])
        }
        return [system for system, score in dev.items() if score == max(dev.values())]

    @property
    def scale(self) -> paper.Scale:
        return paper.scale(self.paper_name, self.size, self.sentences)


def arrange(records: Sequence[Record]) -> list[Row]:
    """Group records into rows. Of two records of the same run, the later in order counts."""
    rows: dict[tuple[Any, ...], Row] = {}
    runs = [record.configuration for record in records]
    for record, run, changes in zip(records, runs, _changes(runs), strict=True):
        conventions = tuple(c for c in run.changes(Recipe(name="")) if c.startswith(_CONVENTIONS))
        system = System(
            run.recipe["name"], tuple(c for c in changes if not c.startswith(_CONVENTIONS))
        )
        key = (run.data.treebank, -run.size, run.data.corpus, run.sampling or "", conventions)
        empty = Row(run.data, run.data.treebank, run.size, run.sampling, conventions, {})
        rows.setdefault(key, empty).cells.setdefault(system, {})[run.replicate] = record

    digests = defaultdict(set)
    for row in rows.values():
        digests[row.treebank, row.folds].add(row.data.corpus)
    return [
        dataclasses.replace(row, treebank=f"{row.treebank} {row.data.corpus[:8]}")
        if len(digests[row.treebank, row.folds]) > 1
        else row
        for row in (_set_cuts_aside(rows[key]) for key in sorted(rows))
    ]


def _set_cuts_aside(row: Row) -> Row:
    """A system that was only cut short keeps its column, unless the row has it in another form."""

    def uncut(system: System) -> System:
        return System(system.name, tuple(c for c in system.changes if not c.startswith(_CUTS)))

    forms, cells, cuts = Counter(map(uncut, row.cells)), {}, {}
    for system, cell in row.cells.items():
        shown = uncut(system) if forms[uncut(system)] == 1 else system
        cells[shown] = cell
        cuts[shown] = tuple(change for change in system.changes if change not in shown.changes)
    return dataclasses.replace(row, cells=cells, cuts=cuts)


def one_per_treebank(rows: Sequence[Row], scale: paper.Scale) -> list[Row]:
    """Keep each treebank's fullest row, so that no mean mixes its versions, sizes or samplings."""
    at_scale = [row for row in rows if row.scale == scale]
    ranked = sorted(at_scale, key=lambda row: (len(row.records), row.sentences))
    return sorted({row.data.treebank: row for row in ranked}.values(), key=lambda row: row.label)


def systems_in(rows: Iterable[Row]) -> list[System]:
    return in_paper_order({system for row in rows for system in row.cells})


def in_paper_order(systems: Iterable[System]) -> list[System]:
    """Put the paper's six systems first, in its order, each followed by its variants."""
    rank = {name: position for position, name in enumerate(paper.SYSTEMS)}
    return sorted(systems, key=lambda system: (rank.get(system.name, len(rank)), system))


class Variants:
    """Short marks, such as [1], for the sets of changed settings in one report."""

    def __init__(self, systems: Sequence[System]) -> None:
        changed = dict.fromkeys(system.changes for system in systems if system.changes)
        self._marks = {changes: f"[{number}]" for number, changes in enumerate(changed, start=1)}

    def label(self, system: System) -> str:
        return f"{system.name} {self._marks[system.changes]}" if system.changes else system.name

    def legend(self, systems: Sequence[System]) -> list[str]:
        used = {system.changes for system in systems}
        marks = self._marks.items()
        return [f"{mark} {' '.join(changes)}" for changes, mark in marks if changes in used]


def scores(cell: Cell, split: str, measure: str) -> list[float]:
    """One measure, such as `UAS`, of each run that has the split `dev` or `test`."""
    splits = (getattr(cell[replicate], split) for replicate in sorted(cell))
    return [getattr(scores, measure.lower()) for scores in splits if scores]


def mean_and_deviation(values: Sequence[float]) -> str:
    if not values:
        return "–"
    return f"{fmean(values):.2f}" + (f" ±{stdev(values):.2f}" if len(values) > 1 else "")


def count_runs(replicates: Collection[Replicate]) -> str:
    """Such as `4 samples × 3 seeds`."""
    counts = {axis: len({getattr(r, axis) for r in replicates}) for axis in Replicate._fields}
    return " × ".join(f"{n} {axis}s" for axis, n in counts.items() if n > 1) or "1 run"


def fraction(size: float) -> str:
    """Write a size as the paper does, 1/10 for 0.1, where that is exact."""
    return f"1/{round(1 / size)}" if 1 / round(1 / size) == size else repr(size)


def _changes(runs: Sequence[Configuration]) -> list[list[str]]:
    """How each run departs from its recipe. A recipe from a file is what all its runs share."""
    named = {name: built_in(name) for name in {run.recipe["name"] for run in runs}}
    changes = [
        (run.recipe["name"], run.changes(named[run.recipe["name"]]) + versions)
        for run, versions in zip(runs, file_versions(runs), strict=True)
    ]
    shared = {
        name: set.intersection(*(set(own) for other, own in changes if other == name))
        for name, recipe in named.items()
        if recipe is None
    }
    return [
        [c for c in own if c not in shared.get(name, ())]
        + [f"with={other.treebank}" for other in run.together_with]
        + ["student=true"] * (TEACHER in run.files)
        for run, (name, own) in zip(runs, changes, strict=True)
    ]


def _convention_in_words(setting: str) -> str:
    words = {"tags=xpos": "XPOS", "training.punctuation=false": "no punctuation"}
    return words.get(setting, setting.replace("training.punctuation_tags=", "without the tags "))
