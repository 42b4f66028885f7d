"""Peak memory of one call, measured in the same way for every library.

The figure is how far the process's resident memory rises during a warm call. Allocators keep
freed memory for reuse, which would hide most of that rise, so the calls run in a new process
whose allocator is told to hand memory back.
"""

import ctypes
import gc
import json
import os
import platform
import re
import subprocess
import sys
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import jax

from experiments.benchmark import _peers
from experiments.benchmark._comparison import for_peers
from experiments.benchmark._section import Report, Settings, figure, progress
from experiments.benchmark._speed import WORKLOADS
from experiments.benchmark._workloads import OURS, SCAN, Workload, sized

_WORKLOADS = [w for w in WORKLOADS if not w.ragged and w.model != "third-order" and not w.pruned]
_LIBRARIES = (OURS, SCAN, _peers.SUPAR, _peers.TORCH_STRUCT, _peers.UFAL)
_RETURN_FREED_MEMORY = {"MALLOC_ARENA_MAX": "1", "MALLOC_MMAP_THRESHOLD_": "131072"}
_RESET_PEAK = Path("/proc/self/clear_refs")


def measure(settings: Settings) -> Report:
    title, table = "Peak memory", [["operation", "sentences x words", *_LIBRARIES]]
    if not can_measure():
        return Report(title, table, "Not measured: the method needs a CPU, Linux and glibc.", [])
    workloads = sized(_WORKLOADS, settings.trial)
    figures = []
    for workload, peaks in zip(workloads, of_workloads(workloads), strict=True):
        cells = [figure(peaks[name] / 1e6 if name in peaks else None) for name in _LIBRARIES]
        table.append([workload.operation, workload.size, *cells])
        figures.append({**asdict(workload), "peak_bytes": peaks})
    notes = (
        "Megabytes by which resident memory rises during one call, after a first call. The "
        "scores, the libraries themselves and compilation are not counted, nor is the working "
        "memory that each of the kernels' threads keeps from the call before: one sentence's "
        "chart, if that is under 16 MB. In the row of grandparent decoding SuPar decodes with "
        "siblings."
    )
    return Report(title, table, notes, figures)


def can_measure() -> bool:
    on_cpu = jax.default_backend() == "cpu"
    return on_cpu and platform.libc_ver()[0] == "glibc" and os.access(_RESET_PEAK, os.W_OK)


def of_workloads(workloads: list[Workload]) -> list[dict[str, int]]:
    """For each workload, the peak bytes of every library that can do it."""
    return in_new_process(__name__, [asdict(workload) for workload in workloads])


def in_new_process(module: str, request: Any) -> Any:
    """Run a module that reads a request as JSON, calls `peak_bytes` and prints JSON."""
    finished = subprocess.run(
        [sys.executable, "-m", module],
        input=json.dumps(request),
        env=os.environ | _RETURN_FREED_MEMORY,
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    return json.loads(finished.stdout.splitlines()[-1])


def peak_bytes(run: Callable[[], object]) -> int:
    jax.block_until_ready(run())
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    _RESET_PEAK.write_text("5")  # See proc_pid_clear_refs(5).
    before = _resident_bytes("VmRSS")
    jax.block_until_ready(run())
    return max(_resident_bytes("VmHWM") - before, 0)


def _resident_bytes(field: str) -> int:
    [kibibytes] = re.findall(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return 1024 * int(kibibytes)


def _peaks(workload: Workload) -> dict[str, int]:
    peers = _peers.contenders(for_peers(workload))
    runs = {OURS: workload.ours(), SCAN: workload.ours("scan")}
    runs |= {name: peer.run for name, peer in peers.items()}
    return {name: peak_bytes(run) for name, run in runs.items()}


if __name__ == "__main__":
    requested = [Workload(**fields) for fields in json.load(sys.stdin)]
    print(json.dumps([_peaks(workload) for workload in progress(requested, "memory")]))
