"""Where an experiment keeps its output, and how a file gets there."""

import dataclasses
import os
import uuid
from pathlib import Path


@dataclasses.dataclass(frozen=True)
class Output:
    """The folders under `--out`. Records alone are enough to skip runs and to report them."""

    root: Path

    @property
    def records(self) -> Path:
        return self.root / "records"

    @property
    def checkpoints(self) -> Path:
        return self.root / "checkpoints"

    @property
    def predictions(self) -> Path:
        return self.root / "predictions"

    @property
    def locks(self) -> Path:
        return self.root / "locks"

    @property
    def report(self) -> Path:
        return self.root / "report"


def write_atomically(path: Path, content: str | bytes) -> None:
    """Write a file that appears whole or not at all, even while other workers write it too."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
