"""A command in a process of its own, with its time and its peak memory."""

import atexit
import contextlib
import os
import re
import runpy
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_STATUS = Path("/proc/self/status")
CAN_PIN = hasattr(os, "sched_setaffinity")


class Usage(NamedTuple):
    seconds: float
    # Of resident memory, for the whole process. None where /proc does not tell.
    peak_bytes: int | None


def run_command(*arguments: object, cache: Path, module: str = "jaxparse") -> Usage:
    """`cache` takes the compiled programs, so that the user's own have no say."""
    environment = {k: v for k, v in os.environ.items() if k != "JAX_COMPILATION_CACHE_DIR"}
    start = time.perf_counter()
    finished = subprocess.run(
        [sys.executable, "-m", __name__, module, *map(str, arguments)],
        env=environment | {"JAXPARSE_CACHE": str(cache)},
        capture_output=True,
        text=True,
    )
    if finished.returncode:
        raise RuntimeError(f"{module} {arguments[0]} failed: {finished.stderr}")
    peak = re.search(r"VmHWM:\s*(\d+) kB", finished.stdout)
    return Usage(time.perf_counter() - start, 1024 * int(peak[1]) if peak else None)


@contextlib.contextmanager
def one_core() -> Iterator[None]:
    """Processes that start meanwhile see a single core, where the system allows that."""
    if not CAN_PIN:
        yield
        return
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


if __name__ == "__main__":
    # What wait4 reports would include the memory of the parent at the fork.
    if _STATUS.exists():
        atexit.register(lambda: print(_STATUS.read_text()))
    runpy.run_module(sys.argv.pop(1), run_name="__main__")
