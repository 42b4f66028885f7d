"""Records arranged in rows and columns, so that only samples of one configuration share a cell."""

import dataclasses
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from experiments._papers import study as paper
from experiments._running.records import Configuration, DataFingerprint, Record, Sampling
from jaxparse import JaxparseError, Recipe

# These settings follow from how a treebank is annotated, so they belong to a row, not a column.
_CONVENTIONS = ("tags=", "training.punctuation=")
# These shorten costly runs. They are stated in a note, so that a system stays in one column.
_CUTS = ("training.patience=", "training.dev_every=")


class System(NamedTuple):
    """A named recipe, and the settings in which it departs from that name."""

    name: str
    changes: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.name} ({' '.join(self.changes)})" if self.changes else self.name


# One system's records in one row, by sample.
Cell = dict[int, Record]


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
    def label(self) -> str:
        details = [fraction(self.size)] if self.size < 1 else []
        if self.sampling == "strided":
            details.append("strided")
        details += [_convention_in_words(setting) for setting in self.conventions]
        return f"{self.treebank} ({', '.join(details)})" if details else self.treebank

    @property
    def records(self) -> list[Record]:
        return [record for cell in self.cells.values() for record in cell.values()]

    @property
    def samples(self) -> int:
        return len({sample for cell in self.cells.values() for sample in cell})

    @property
    def sentences(self) -> int:
        """The mean number of sentences that a run was trained on."""
        return round(statistics.fmean(record.training.sentences for record in self.records))

    @property
    def paper_name(self) -> str | None:
        return paper.name_in_paper(self.data.treebank)

    @property
    def scale(self) -> paper.Scale:
        return paper.scale(self.paper_name, self.size, self.sentences)


def arrange(records: Iterable[Record]) -> list[Row]:
    """Group records into rows. Of two records of the same run, the later in order counts."""
    rows: dict[tuple[Any, ...], Row] = {}
    for record in records:
        run = record.configuration
        changes = _changes(run)
        conventions = tuple(change for change in changes if change.startswith(_CONVENTIONS))
        system = System(run.recipe["name"], tuple(c for c in changes if c not in conventions))
        key = (run.data.treebank, -run.size, run.data.digest, run.sampling or "", conventions)
        empty = Row(run.data, run.data.treebank, run.size, run.sampling, conventions, {})
        rows.setdefault(key, empty).cells.setdefault(system, {})[run.sample] = record

    digests = defaultdict(set)
    for row in rows.values():
        digests[row.treebank].add(row.data.digest)
    return [
        dataclasses.replace(row, treebank=f"{row.treebank} {row.data.digest[:8]}")
        if len(digests[row.treebank]) > 1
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


def published_beside(rows: Sequence[Row], scale: paper.Scale) -> list[dict[str, float]]:
    """The paper's UAS for each of these rows or, if it lacks any, for each of its own."""
    published = [paper.uas(row.paper_name, row.size) for row in rows]
    return published if all(published) else [paper.uas(*key) for key in paper.UAS[scale]]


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


def mean(cell: Cell, measure: Callable[[Record], float]) -> float:
    return statistics.fmean(map(measure, cell.values()))


def uas(record: Record) -> float:
    return record.test.uas


def las(record: Record) -> float:
    return record.test.las


def fraction(size: float) -> str:
    """Write a size as the paper does, 1/10 for 0.1, where that is exact."""
    return f"1/{round(1 / size)}" if 1 / round(1 / size) == size else repr(size)


def _changes(run: Configuration) -> list[str]:
    try:
        return run.changes(Recipe.named(run.recipe["name"]))
    except JaxparseError:
        return run.changes(Recipe(name=run.recipe["name"]))


def _convention_in_words(setting: str) -> str:
    words = {"tags=xpos": "XPOS", "training.punctuation=false": "no punctuation"}
    return words.get(setting, setting)
