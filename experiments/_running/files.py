"""Where an experiment keeps its output, and how a file gets there."""

from pathlib import Path

from jaxparse.files import replacing


class Output:
    """The folders under `--out`. Records alone are enough to skip runs and to report them."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.records = root / "records"
        self.checkpoints = root / "checkpoints"
        self.predictions = root / "predictions"
        self.dev_predictions = root / "dev-predictions"
        self.labels = root / "labels"
        self.workers = root / "workers"
        self.locks = root / "locks"
        self.report = root / "report"

    def checkpoint_name(self, stem: str) -> str:
        return f"{self.checkpoints.name}/{stem}"


def write_atomically(path: Path, content: str | bytes) -> None:
    """Write a file that appears whole or not at all, even while other workers write it too."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as staged:
        staged.write_bytes(content.encode() if isinstance(content, str) else content)
