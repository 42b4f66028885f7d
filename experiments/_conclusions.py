"""The differences that the study's conclusions rest on, by the size of the training data."""

from collections.abc import Sequence
from statistics import fmean

from experiments import _paper, _results
from experiments._contrasts import METHOD, Contrast, Samples, estimate
from experiments._formats import escape_markdown, markdown_table
from experiments._results import Row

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


def describe(rows: Sequence[Row]) -> list[str]:
    """Blocks of Markdown, or none if the records allow no comparison."""
    lines = [["UAS", "training data", "difference", "paper", "averaged over"]]
    for contrast in CONTRASTS:
        for scale in _paper.UAS:
            comparable = [row for row in rows if _samples(row, contrast)]
            if chosen := _results.one_per_treebank(comparable, scale):
                samples = [_samples(row, contrast) for row in chosen]
                sources = ", ".join(map(_source, chosen, samples))
                published = _published(contrast, chosen, scale)
                ours = str(estimate(contrast, samples))
                lines.append([contrast.title, scale, ours, published, escape_markdown(sources)])
    if len(lines) == 1:
        return []
    key = (
        "An encoder stands for the mean of its first and second order. The paper's figure is its "
        "mean over the same treebanks or, if it lacks any, over its own."
    )
    return ["## Differences", f"{key} {METHOD}", markdown_table(lines)]


def _samples(row: Row, contrast: Contrast) -> Samples:
    """Those that all the contrast's recipes ran on, each in its least changed variant."""
    systems = sorted(row.cells, key=lambda system: len(system.changes), reverse=True)
    cells = {system.name: row.cells[system] for system in systems}
    by_sample = (
        {name: cell[sample] for name, cell in cells.items() if sample in cell}
        for sample in sorted({sample for cell in cells.values() for sample in cell})
    )
    return list(filter(contrast.is_known, by_sample))


def _source(row: Row, samples: Samples) -> str:
    return f"{row.label} × {len(samples)}" if len(samples) > 1 else row.label


def _published(contrast: Contrast, rows: Sequence[Row], scale: _paper.Scale) -> str:
    differences = [contrast.of(uas) for uas in _results.published_beside(rows, scale)]
    known = [difference for difference in differences if difference is not None]
    return f"{fmean(known):+.2f}" if known and contrast.arcs == "all" else "–"
