"""One workload timed in every library that can do it, after checking that they agree."""

import functools
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from experiments.benchmark import _peers
from experiments.benchmark._section import DisagreementError
from experiments.benchmark._timing import Timing, time_side_by_side
from experiments.benchmark._workloads import OURS, SCAN, Workload
from jaxparse.decoders import Parse, constrain, mst, tree_score

_TOLERANCE = 1e-3


@dataclass(frozen=True)
class Comparison:
    """Timings by library, and how many of SuPar's non-projective trees were not the best."""

    workload: Workload
    timings: dict[str, Timing]
    supar_misses: int

    def milliseconds(self, library: str) -> float | None:
        return self.timings[library].milliseconds if library in self.timings else None

    def compile_seconds(self, library: str) -> float | None:
        return self.timings[library].compile_seconds if library in self.timings else None

    def speedup(self, *peers: str) -> float | None:
        """How many times faster jaxparse is than the fastest of `peers` that took part."""
        times = [self.timings[peer].median for peer in peers if peer in self.timings]
        return min(times) / self.timings[OURS].median if times else None

    def to_json(self) -> dict[str, Any]:
        return {
            **asdict(self.workload),
            "seconds": {library: asdict(timing) for library, timing in self.timings.items()},
            "supar_misses": self.supar_misses,
        }


def for_peers(workload: Workload) -> Workload:
    """No peer has grandparents. They get the nearest thing, which is cheaper: siblings."""
    return (
        replace(workload, model="sibling")
        if workload.operation == "grandparent decode"
        else workload
    )


def compare(workload: Workload, rounds: int) -> Comparison:
    theirs = for_peers(workload)
    peers = _peers.contenders(theirs)
    results = {}

    def run_peer(name: str) -> None:
        results[name] = peers[name].run()

    runs = {OURS: workload.ours(), SCAN: workload.ours("scan")}
    runs |= {name: functools.partial(run_peer, name) for name in peers}
    timings = time_side_by_side(runs, rounds)
    check_answer(workload, SCAN, _as_answer(runs[SCAN]()))
    misses = [
        check_answer(theirs, name, peer.answer(results[name])) for name, peer in peers.items()
    ]
    return Comparison(workload, timings, sum(misses))


def _as_answer(result: Any) -> np.ndarray:
    return np.asarray(result.heads if isinstance(result, Parse) else result.arcs)


def check_answer(workload: Workload, peer: str, answer: np.ndarray) -> int:
    """Raise `DisagreementError` unless a peer's heads or marginals are as good as jaxparse's.

    Returns:
        The number of sentences excused because SuPar's one-root `mst` is not exact. It tries
        only the root children of the best unconstrained tree, so its tree has to be the best
        under its own root child, and no better than ours.
    """
    ours = workload.ours()()
    if workload.function == "marginals":
        _require(workload, peer, np.abs(answer - np.asarray(ours.arcs)).max(axis=(1, 2)))
        return 0
    lengths = workload.lengths
    answer = np.where(np.arange(workload.words + 1) <= lengths[:, None], answer, -1)
    if np.array_equal(answer, ours.heads):
        return 0

    # Different trees may tie, up to rounding.
    scores = workload.scores()
    score = np.asarray(tree_score(scores, answer, lengths))
    shortfall = np.asarray(ours.score) - score
    if (peer, workload.model) != (_peers.SUPAR, "non-projective"):
        _require(workload, peer, np.abs(shortfall))
        return 0
    same_root_child = mst.decode(constrain(scores, np.where(answer == 0, 0, -1)), lengths)
    _require(workload, peer, np.maximum(np.abs(same_root_child.score - score), -shortfall))
    return int((shortfall > _TOLERANCE).sum())


def _require(workload: Workload, peer: str, errors: np.ndarray) -> None:
    if (wrong := np.flatnonzero(~(errors <= _TOLERANCE))).size:
        raise DisagreementError(
            f"{workload}: {peer} and {OURS} disagree on {wrong.size} of {len(errors)} sentences, "
            f"by {errors[wrong[0]]:.3g} on sentence {wrong[0]}"
        )
