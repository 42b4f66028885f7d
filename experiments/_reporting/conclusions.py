"""The differences that the study's conclusions rest on, by the size of the training data."""

import itertools
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

from experiments._papers import study as paper
from experiments._reporting import results
from experiments._reporting.contrasts import METHOD, Contrast, Samples, estimate
from experiments._reporting.formats import escape_markdown, markdown_table
from experiments._reporting.results import Row, System, Variants

_LSTM1, _LSTM2, _SPARSE = ((f"{name}-fo", f"{name}-so") for name in ("lstm1", "lstm2", "sparse"))
_LSTM_FO, _LSTM_SO = zip(_LSTM1, _LSTM2, strict=True)

CONTRASTS = (
    Contrast("lstm1 − sparse", _LSTM1, _SPARSE),
    Contrast("lstm2 − sparse", _LSTM2, _SPARSE),
    Contrast("lstm2 − lstm1", _LSTM2, _LSTM1),
    Contrast("sparse: second order − first", ("sparse-so",), ("sparse-fo",)),
    Contrast("LSTMs: second order − first", _LSTM_SO, _LSTM_FO),
    Contrast("sparse-so − lstm2-fo", ("sparse-so",), ("lstm2-fo",)),
    Contrast("lstm2 − sparse, on lengths 1 and 2", _LSTM2, _SPARSE, "short"),
    Contrast("lstm2 − sparse, on lengths over 10", _LSTM2, _SPARSE, "long"),
    Contrast(
        "lstm2: second order − first, on lengths over 10", ("lstm2-so",), ("lstm2-fo",), "long"
    ),
    *(
        Contrast(f"{encoder}: {name} − first order", (f"{encoder}-{order}",), (f"{encoder}-fo",))
        for encoder in ("lstm2", "sparse")
        for name, order in [("siblings", "sib"), ("third order", "to")]
    ),
    *(
        Contrast(f"small-data − {name}", ("small-data",), (name,))
        for name in ("lstm2-fo", "sparse-so")
    ),
)


class _Pairing(NamedTuple):
    """A contrast's systems in one row, and the samples that all of them ran on."""

    row: Row
    systems: tuple[System, ...]
    samples: Samples

    @property
    def unshared(self) -> list[System]:
        """Those with a setting that the others lack."""
        shared = set.intersection(*(set(system.changes) for system in self.systems))
        return [system for system in self.systems if set(system.changes) != shared]

    @property
    def rank(self) -> tuple[int, int, int]:
        changes = sum(len(system.changes) for system in self.systems)
        return len(self.unshared), -len(self.samples), changes

    def describe(self, variants: Variants) -> str:
        count = f" × {len(self.samples)}" if len(self.samples) > 1 else ""
        changed = [variants.label(system) for system in self.systems if system.changes]
        return self.row.label + count + (f" with {' and '.join(changed)}" if changed else "")


def describe(rows: Sequence[Row], variants: Variants) -> list[str]:
    """Blocks of Markdown, or none if the records allow no comparison."""
    lines = [["UAS", "training data", "difference", "paper", "averaged over"]]
    for contrast, scale in itertools.product(CONTRASTS, paper.UAS):
        if chosen := _best_pairings(contrast, [row for row in rows if row.scale == scale]):
            ours = str(estimate(contrast, [pairing.samples for pairing in chosen]))
            published = _published(contrast, [pairing.row for pairing in chosen], scale)
            sources = ", ".join(pairing.describe(variants) for pairing in chosen)
            lines.append([contrast.title, scale, ours, published, escape_markdown(sources)])
    if len(lines) == 1:
        return []
    key = (
        "An encoder stands for the mean of its first and second order. The paper's figure is its "
        "mean over the same treebanks or, if it lacks any, over its own."
    )
    if uncounted := sum(not record.by_sentence for row in rows for record in row.records):
        key += f" Records without counts by sentence, which take no part: {uncounted}."
    return ["## Differences", f"{key} {METHOD}", markdown_table(lines)]


def _best_pairings(contrast: Contrast, rows: Sequence[Row]) -> list[_Pairing]:
    """For each treebank: the systems whose settings are most alike, on the most samples."""
    best: dict[str, _Pairing] = {}
    pairings = (pairing for row in rows for pairing in _pairings(contrast, row))
    for pairing in sorted(pairings, key=lambda pairing: pairing.rank):
        best.setdefault(pairing.row.data.treebank, pairing)
    return [best[treebank] for treebank in sorted(best)]


def _pairings(contrast: Contrast, row: Row) -> Iterator[_Pairing]:
    forms = ([s for s in sorted(row.cells) if s.name == name] for name in contrast.weights)
    for systems in itertools.product(*forms):
        shared = set.intersection(*(set(row.cells[system]) for system in systems))
        by_sample = ({s.name: row.cells[s][sample] for s in systems} for sample in sorted(shared))
        if samples := list(filter(contrast.is_known, by_sample)):
            yield _Pairing(row, systems, samples)


def _published(contrast: Contrast, rows: Sequence[Row], scale: paper.Scale) -> str:
    differences = [contrast.of(uas) for uas in results.published_beside(rows, scale)]
    known = [difference for difference in differences if difference is not None]
    return f"{fmean(known):+.2f}" if known and contrast.arcs == "all" else "–"
