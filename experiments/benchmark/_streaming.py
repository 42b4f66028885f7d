"""The `parse` command's time and memory, from one sentence to a corpus."""

import itertools
import tempfile
from pathlib import Path

from experiments._reporting.formats import escape_markdown
from experiments.benchmark._models import RECIPES, load_data, our_models
from experiments.benchmark._process import run_command
from experiments.benchmark._section import Report, Settings, figure
from jaxparse.treebank import write


def measure(settings: Settings) -> Report:
    data = load_data(settings)
    test = data.test[:3] if settings.trial else data.test
    counts = (3, 30) if settings.trial else (10_000, 100_000)
    table, figures = [["parse", "sentences", "seconds", "peak MB"]], []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        [model, *_] = our_models(settings, data, RECIPES[:1]).values()
        for title, count in [
            ("first time: all is compiled", len(test)),
            ("second time", len(test)),
            ("one sentence", 1),
            *(("streamed", count) for count in counts),
        ]:
            write(itertools.islice(itertools.cycle(test), count), folder / "in.conllu")
            files = folder / "in.conllu", "-o", folder / "out.conllu"
            usage = run_command("parse", model, *files, cache=folder / "cache")
            megabytes = figure(usage.peak_bytes and usage.peak_bytes / 1e6)
            table.append([title, f"{count:,}", figure(usage.seconds), megabytes])
            figures.append({"parse": title, "sentences": count, **usage._asdict()})
    notes = (
        "Whole runs of `jaxparse parse` with default, or the first of --models, on test sentences "
        f"of {escape_markdown(data.fingerprint.treebank)}. They share a new compilation cache."
    )
    return Report("The parse command", table, notes, figures)
