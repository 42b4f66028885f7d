"""Parse many files with Dask workers, each of which loads the model once.

    python parse_with_dask.py MODEL INPUT_FOLDER OUTPUT_FOLDER [--scheduler ADDRESS]

The workers must see both folders. Files that are done are skipped, so a second run resumes.
"""

import argparse
import itertools
from collections.abc import Iterator
from pathlib import Path

from distributed import Client, Worker, WorkerPlugin, as_completed, get_worker

import jaxparse
from jaxparse import treebank


class Model(WorkerPlugin):
    """Dask sets this up on every worker, also on one that joins later."""

    name = "jaxparse"

    def __init__(self, location: str) -> None:
        self.location = location

    def setup(self, worker: Worker) -> None:
        jaxparse.enable_compilation_cache()
        self.parser = jaxparse.Parser.load(self.location)


def parse_file(source: Path, target: Path) -> Path:
    parser = get_worker().plugins[Model.name].parser

    def parsed() -> Iterator[treebank.Sentence]:
        if source.suffix == ".txt":
            yield from parser.parse_text(source.read_text("utf-8-sig"), format="document")
            return
        sentences = treebank.read(source)
        while chunk := list(itertools.islice(sentences, 2000)):
            yield from parser.parse(chunk)

    treebank.write(parsed(), target)  # The file appears only when it is whole.
    return target


def main() -> int:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("model")
    arguments.add_argument("inputs", type=Path)
    arguments.add_argument("outputs", type=Path)
    arguments.add_argument("--scheduler", help="without it, workers start on this machine")
    arguments.add_argument("--workers", type=int, default=2)
    options = arguments.parse_args()

    options.outputs.mkdir(parents=True, exist_ok=True)
    sources = [*options.inputs.glob("*.conllu"), *options.inputs.glob("*.txt")]
    targets = {s: options.outputs / f"{s.name.removesuffix('.conllu')}.conllu" for s in sources}
    local = {"n_workers": options.workers, "threads_per_worker": 1, "host": "127.0.0.1"}
    local["dashboard_address"] = None
    with Client(options.scheduler) if options.scheduler else Client(**local) as client:
        client.register_plugin(Model(options.model))
        jobs = [
            client.submit(parse_file, source.resolve(), target.resolve())
            for source, target in targets.items()
            if not target.exists()
        ]
        for job in as_completed(jobs):  # A bad file does not stop the others.
            print(job.exception() or job.result())
        return any(job.exception() for job in jobs)


if __name__ == "__main__":
    raise SystemExit(main())
