"""The character-level parsers: training, and greedy, beam and Eisner decoding."""

import functools
import json
import tempfile
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import conllu
import numpy as np

import jaxparse
from experiments._papers.chinese import PRESETS
from experiments.benchmark._process import Usage, run_command
from experiments.benchmark._section import Report, Settings, figure, progress
from experiments.benchmark._timing import time_side_by_side
from jaxparse.treebank import Sentence, write

_WORD_SIZES = (2, 2, 1) * 8
_SEARCHES: dict[str, dict[str, list[str]]] = {
    "char-pointer": {"greedy": ["decoder.beam=1"], "beam of 10": ["decoder.beam=10"]},
    "char-eisner": {"Eisner": []},
    "chinese": {"Eisner": []},
}


def measure(settings: Settings) -> Report:
    sentences = _corpus(2 if settings.trial else 64)
    systems = [
        (name, size) for size in ("cpu", "paper") for name in ("char-pointer", "char-eisner")
    ]
    systems = [("char-eisner", "sample")] if settings.trial else [*systems, ("chinese", "own")]
    rows: dict[tuple[str, str, str], dict[str, Any]] = {}
    runs: dict[str, Callable[[], object]] = {}
    texts = [sentence.text for sentence in sentences]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write(sentences, folder / "trees")
        (folder / "text").write_text("\n".join(texts), encoding="utf-8")
        for recipe, size in progress(systems, "characters"):
            model = folder / f"{recipe}-{size}"
            seconds, usage = _train(recipe, size, model, folder)
            rows[recipe, size, "training"] = {"seconds": seconds, "peak_bytes": usage.peak_bytes}
            for search, changes in _SEARCHES[recipe].items():
                settings_flag = ["--set", *changes] if changes else []
                flags = ["--format", "text", "-o", folder / "out", *settings_flag]
                usage = run_command("parse", model, folder / "text", *flags, cache=folder / "cache")
                rows[recipe, size, search] = {"peak_bytes": usage.peak_bytes}
                parser = jaxparse.Parser.load(model, settings=changes)
                runs[f"{recipe}/{size}/{search}"] = functools.partial(parser.parse_text, texts)
    for key, timing in time_side_by_side(runs, settings.rounds).items():
        recipe, size, search = key.split("/")
        rows[recipe, size, search] |= {"seconds": timing.median, "timing": asdict(timing)}

    characters = sum(map(len, texts))
    table = [["recipe", "sizes", "task", "characters per second", "over greedy", "peak MB"]]
    for (recipe, size, task), row in rows.items():
        greedy = rows.get(("char-pointer", size, "greedy"))
        table.append(
            [
                *(recipe, size, task),
                f"{characters / row['seconds']:,.0f}",
                figure(greedy["seconds"] / row["seconds"] if greedy else None),
                figure(row["peak_bytes"] and row["peak_bytes"] / 1e6),
            ]
        )
    notes = (
        f"{len(sentences)} random sentences of {sum(_WORD_SIZES)} characters, once compiled. "
        "Training is the faster of two epochs, and decoding goes from text to sentences. The ratio "
        "is to greedy decoding at the same sizes. Peak MB is that of the whole command."
    )
    figures = [{"task": list(key), "characters": characters, **row} for key, row in rows.items()]
    return Report("Character-level parsers", table, notes, figures)


def _train(recipe: str, size: str, model: Path, folder: Path) -> tuple[float, Usage]:
    flags = [
        "--recipe",
        recipe,
        "--epochs",
        3,
        "--set",
        *PRESETS.get(size, ()),
        "training.hold_out=0",
        "training.min_batches=1",
    ]
    files = "--train", folder / "trees", "--out", model
    usage = run_command("train", *files, *flags, cache=folder / "cache")
    manifest = json.loads((model / "model.json").read_text(encoding="utf-8"))
    return min(epoch["seconds"] for epoch in manifest["run"]["summary"]["epochs"][1:]), usage


def _corpus(sentences: int) -> list[Sentence]:
    """With as many tags and labels as Chinese-GSD has."""
    rng = np.random.default_rng(0)

    def token(head: int, size: int) -> conllu.Token:
        form = "".join(map(chr, ord("一") + rng.integers(3000, size=size)))
        label = f"l{rng.integers(40)}" if head else "root"
        return conllu.Token(form=form, upos=f"T{rng.integers(15)}", head=head, deprel=label)

    return [
        Sentence.from_tokenlist(conllu.TokenList([token(*word) for word in enumerate(_WORD_SIZES)]))
        for _ in range(sentences)
    ]
