"""Whole parsers from file to file, beside SuPar and UDPipe 1, and as a command."""

import functools
import itertools
import tempfile
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import jaxparse
from experiments._reporting.formats import escape_markdown
from experiments._running.datasets import ENGLISH_SAMPLE, Dataset, load_dataset, sample_treebank
from experiments.benchmark._peer_parsers import SUPAR, UDPIPE, FileToFile, installed_peers
from experiments.benchmark._process import run_command
from experiments.benchmark._section import Report, Settings, figure
from experiments.benchmark._timing import time_side_by_side
from jaxparse.treebank import find_treebanks, read, write

RECIPES = ("default", "lstm1-fo", "sparse-fo")
_BRIEFLY = (
    "training.epochs=1",
    "training.buckets=1",
    "training.max_length=40",
    "training.hold_out=0",
)


def measure_speed(settings: Settings) -> Report:
    data = load_data(settings)
    test = data.test[:3] if settings.trial else data.test
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        source, target = folder / "test.conllu", folder / "parsed.conllu"
        write(test, source)
        contenders = {
            name: _file_to_file(jaxparse.Parser.load(model))
            for name, model in _models(settings, data, folder, RECIPES).items()
        }
        contenders |= installed_peers(data.train[::10], folder)
        runs = {name: functools.partial(run, source, target) for name, run in contenders.items()}
        timings = time_side_by_side(runs, settings.rounds)

    words = sum(map(len, test))
    table = [["parser", "words per second", f"over {SUPAR}", f"over {UDPIPE}"]]
    for name, timing in timings.items():
        ratios = (
            timings[p].median / timing.median if p in timings else None for p in (SUPAR, UDPIPE)
        )
        table.append([escape_markdown(name), f"{words / timing.median:,.0f}", *map(figure, ratios)])
    notes = (
        f"Reading, parsing and writing the {words:,} test words of "
        f"{escape_markdown(data.fingerprint.treebank)}, once compiled; the median of the rounds. "
        "Unless --models names them, the models have had one epoch on a tenth of the training set. "
        "SuPar reads words and characters, and is spared the making of trees."
    )
    figures = [
        {"parser": name, "words": words, **asdict(timing)} for name, timing in timings.items()
    ]
    return Report("Parsers", table, notes, figures)


def measure_command(settings: Settings) -> Report:
    data = load_data(settings)
    test = data.test[:3] if settings.trial else data.test
    counts = (3, 30) if settings.trial else (10_000, 100_000)
    table, figures = [["parse", "sentences", "seconds", "peak MB"]], []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model = next(iter(_models(settings, data, folder, RECIPES[:1]).values()))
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


def load_data(settings: Settings) -> Dataset:
    if settings.data is None:
        return load_dataset(sample_treebank(ENGLISH_SAMPLE))
    return load_dataset(find_treebanks(settings.data)[0])


def _models(
    settings: Settings, data: Dataset, folder: Path, names: Sequence[str]
) -> dict[str, Path]:
    if settings.models:
        return {model.name: model for model in settings.models}
    for name in names[:1] if settings.trial else names:
        recipe = jaxparse.Recipe.named(name).override(_BRIEFLY)
        jaxparse.train(recipe, data.train[::10], out=folder / name, progress=False)
    return {name: folder / name for name in names if (folder / name).exists()}


def _file_to_file(parser: "jaxparse.Parser") -> FileToFile:
    return lambda source, target: write(parser.parse(read(source)), target)
