"""One short run for a machine with a GPU or TPU: is everything right there, and how fast is it?

It needs no network. A check that fails is a row of the table, so that one fault does not cost
the rest of the run. On CPU the scans stand in for the device.
"""

import functools
import itertools
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any

import jax
import numpy as np

import jaxparse
from experiments.benchmark import _first_losses, _peers
from experiments.benchmark._comparison import compare
from experiments.benchmark._models import load_data
from experiments.benchmark._section import Report, Settings, figure, progress
from experiments.benchmark._timing import time_side_by_side
from experiments.benchmark._workloads import OURS, Workload
from jaxparse.decoders import reference

SECONDS = 450
"""Nothing more is started after this long, so that the run ends within about eight minutes."""

_FUNCTIONS = ("decode", "marginals", "log_partition", "entropy", "top_k", "sample")
_CHECKED = [
    *(Workload(m, f, 4, 12) for m in ("first-order", "non-projective") for f in _FUNCTIONS),
    *(Workload(m, f, 4, 12) for m in ("sibling", "grandparent") for f in _FUNCTIONS[:2]),
    *(
        Workload("third-order", f, 4, 12, pruned)
        for pruned in (False, True)
        for f in _FUNCTIONS[:2]
    ),
]
_TIMED = [
    Workload(model, function, 256, 40)
    for model in ("first-order", "non-projective")
    for function in ("decode", "marginals")
] + [Workload("sibling", "decode", 256, 40)]
_REFERENCES: dict[str, Callable[..., tuple[list[int], float]]] = {
    "first-order decode": reference.first_order,
    "grandparent decode": reference.grandparent,
}
# Of results near 1, and of losses relative to their size. A GPU's products may round to TF32.
_DECODER_TOLERANCE, _LOSS_TOLERANCE = 1e-3, 1e-2
_BATCH = 256
# So many runs train in lockstep, each on so many sentences of its own.
_RUNS, _SENTENCES = 8, 160


@dataclass(frozen=True)
class Finding:
    """A row of the table, with its unrounded `figures` for the record."""

    what: str
    result: str
    figures: dict[str, Any]
    failed: bool = False


def measure(settings: Settings) -> Report:
    started, findings = time.monotonic(), []
    count = 1 if settings.trial else None
    families = _first_losses.FAMILIES[:count]
    timed = [replace(w, sentences=4, words=12) for w in _TIMED[:1]] if settings.trial else _TIMED
    with _first_losses.on_cpu(families) as cpu_losses:
        checks = {
            f"check {w.operation}": functools.partial(_check_decoder, w) for w in _CHECKED[:count]
        }
        checks |= {
            f"check {name}": functools.partial(_check_losses, name, cpu_losses) for name in families
        }
        checks["check lockstep"] = functools.partial(_check_lockstep, settings)
        times = {f"time {w}": functools.partial(_time_decoder, w, settings) for w in timed}
        times["time default"] = functools.partial(_time_parser, settings)
        for what, task in progress(list((checks | times).items()), "accelerator"):
            if time.monotonic() - started > SECONDS:
                findings.append(Finding(what, "not run: out of time", {}, failed=True))
                continue
            try:
                findings += task()
            except Exception as error:  # Whatever the device raises is the finding.
                cause = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"
                findings.append(Finding(what, cause.replace("|", "/"), {"error": str(error)}, True))
    table = [["what", "result", "verdict"]]
    table += [[f.what, f.result, "FAILED" if f.failed else "ok"] for f in findings]
    device = jax.devices()[0].device_kind
    notes = (
        f"On {jax.device_count()} x {device}, in {time.monotonic() - started:.0f} s. The scans are "
        "checked against `jaxparse.decoders.reference` where it has the function, and else against "
        "the CPU. Losses are those of two epochs on the bundled sample, beside the CPU's."
    )
    failures = [finding.what for finding in findings if finding.failed]
    return Report("Accelerator", table, notes, list(map(asdict, findings)), failures)


def _check_decoder(workload: Workload) -> Iterator[Finding]:
    found: Any = workload.ours("scan")()
    if plain := _REFERENCES.get(workload.operation):
        parses = itertools.starmap(plain, zip(*workload.tables().values(), strict=True))
        expected: Any = [np.array(column) for column in zip(*parses, strict=True)]
    else:
        with jax.default_device(jax.devices("cpu")[0]):
            expected = workload.ours()()
    pairs = zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True)
    error = np.max([np.abs(np.asarray(ours) - np.asarray(theirs)).max() for ours, theirs in pairs])
    yield _verdict(workload.operation, float(error), _DECODER_TOLERANCE)


def _check_losses(name: str, on_cpu: Callable[[], dict[str, list[float]]]) -> Iterator[Finding]:
    found = np.array(_first_losses.first_losses(name, "scan"))
    error = np.abs(found / on_cpu()[name] - 1).max()
    yield _verdict(f"first losses of {name}", float(error), _LOSS_TOLERANCE)


def _check_lockstep(settings: Settings) -> Iterator[Finding]:
    """Compares runs with their own seeds and samples, in one program, with the last one alone."""
    train = load_data(settings).train
    runs, size = (2, 4) if settings.trial else (_RUNS, _SENTENCES)
    changes = {"epochs": 2, "buckets": 2, "precision": "float32"}
    recipe = jaxparse.Recipe.named("lstm2-fo").override({"training": changes})
    jobs = {
        str(run): functools.partial(
            jaxparse.train,
            recipe.override({"training.seed": run}),
            train[run::runs][:size],
            progress=False,
        )
        for run in range(runs)
    }
    result = jaxparse.train_in_lockstep(jobs)[str(runs - 1)]
    if isinstance(result, Exception):
        raise result
    shared, alone = result.summary, jobs[str(runs - 1)]().summary
    pairs = zip(shared.epochs, alone.epochs, strict=True)
    error = np.max([abs(ours.loss / theirs.loss - 1) for ours, theirs in pairs])
    yield _verdict("first losses in lockstep", float(error), _LOSS_TOLERANCE)
    speedup = alone.epochs[-1].seconds / shared.epochs[-1].seconds
    what, figures = f"{shared.lockstep} runs of lstm2-fo in lockstep", {"speedup": speedup}
    result_text = f"{figure(speedup, 'x')} as fast as one after another"
    yield Finding(what, result_text, figures, failed=shared.lockstep != runs)


def _verdict(what: str, error: float, tolerance: float) -> Finding:
    figures = {"error": error if np.isfinite(error) else None, "tolerance": tolerance}
    return Finding(what, f"off by {error:.1e}", figures, failed=not error <= tolerance)


def _time_decoder(workload: Workload, settings: Settings) -> Iterator[Finding]:
    comparison = compare(workload, min(settings.rounds, 2))
    result = figure(comparison.milliseconds(OURS), " ms")
    if speedup := comparison.speedup(_peers.SUPAR, _peers.TORCH_STRUCT):
        result += f", {figure(speedup, 'x')} the faster PyTorch peer"
    yield Finding(str(workload), result, comparison.to_json())


def _time_parser(settings: Settings) -> Iterator[Finding]:
    data = load_data(settings)
    train, test = (data.train[:4], data.test[:4]) if settings.trial else (data.train, data.test)
    changes = {"epochs": 2, "batch_size": _BATCH, "min_batches": 1, "hold_out": 0, "buckets": 2}
    recipe = jaxparse.Recipe.named("default").override({"training": changes})
    result = jaxparse.train(recipe, train, progress=False)
    speed = result.summary.sentences / result.summary.epochs[-1].seconds
    what = f"training default in batches of {_BATCH}"
    yield Finding(what, f"{speed:,.0f} sentences a second", {"sentences_per_second": speed})

    parse = functools.partial(result.parser.parse, test)
    timing = time_side_by_side({OURS: parse}, min(settings.rounds, 2))[OURS]
    speed = len(test) / timing.median
    figures = {"sentences_per_second": speed, **asdict(timing)}
    yield Finding("parsing with default", f"{speed:,.0f} sentences a second", figures)
