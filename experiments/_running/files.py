"""Where an experiment keeps its output, and how a file gets there."""

import os
import tempfile
from pathlib import Path


class Output:
    """The folders under `--out`. Records alone are enough to skip runs and to report them."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.records = root / "records"
        self.checkpoints = root / "checkpoints"
        self.predictions = root / "predictions"
        self.locks = root / "locks"
        self.report = root / "report"

    def checkpoint_name(self, stem: str) -> str:
        return f"{self.checkpoints.name}/{stem}"


def write_atomically(path: Path, content: str | bytes) -> None:
    """Write a file that appears whole or not at all, even while other workers write it too."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as folder:
        with (partial := Path(folder, path.name)).open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
