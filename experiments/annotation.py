"""Simulate building a treebank: correct what `select` chooses, or as many words at random.

The gold trees stand in for the annotator. With no data named, it runs offline on a bundled sample.
"""

import dataclasses
import itertools
import json
import random
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
import tyro
from matplotlib.figure import Figure
from tabulate import tabulate

import jaxparse
from experiments._reporting.charts import as_png
from experiments._running.command import Folder
from experiments._running.datasets import ENGLISH_SAMPLE, Dataset, load_dataset, sample_treebank
from experiments._running.environment import describe_environment
from experiments._running.files import Output, write_atomically
from experiments._running.plan import download
from experiments._running.runner import USER_ERRORS, say
from jaxparse import JaxparseError, Parser, Recipe, annotation, evaluation
from jaxparse.treebank import Sentence, Treebank, find_treebanks

STRATEGIES = ("select", "random")
Count = Annotated[int, tyro.conf.arg(metavar="N")]


@dataclasses.dataclass(frozen=True)
class _Options:
    data: Annotated[Path | None, tyro.conf.arg(metavar="DIR")] = None
    """A UD release, or a folder with your own train, dev and test files."""
    treebank: Annotated[str | None, tyro.conf.arg(metavar="NAME")] = None
    """Such as sv_talbanken. Taken from --data, or else downloaded."""
    release: Annotated[str | None, tyro.conf.arg(metavar="VERSION")] = None
    """The UD release to download, such as 2.14."""
    recipe: Annotated[str, tyro.conf.arg(metavar="NAME")] = "default"
    """It is trained afresh in each round."""
    set: Annotated[tuple[str, ...], tyro.conf.arg(metavar="KEY=VALUE ...")] = ()
    """Change the recipe, as in training.epochs=20."""
    start: Count = 100
    """The random sentences that both strategies begin with."""
    rounds: Count = 4
    """Each doubles the annotated words, as long as the treebank has enough."""
    dev: Count = 100
    """The dev sentences that choose epochs and calibrate. They are not counted as effort."""
    seeds: Count = 1
    """Repeat it with so many beginnings."""
    out: Folder = Path("runs/annotation")
    """The folder for the checkpoints, the record and the plot."""
    force: bool = False
    """Train again, where the same command would reuse or resume the checkpoints."""


class Point(NamedTuple):
    strategy: str
    seed: int
    round: int
    sentences: int
    words: int
    # The wrong heads or labels that this round's annotator met, in percent of its words.
    corrected: float | None
    uas: float
    las: float


def main(arguments: Sequence[str] | None = None) -> int:
    config = tyro.conf.FlagCreatePairsOff, tyro.conf.DisallowNone
    prog = "python -m experiments.annotation"
    options = tyro.cli(_Options, args=arguments, prog=prog, description=__doc__, config=config)
    try:
        if min(options.start, options.rounds, options.dev, options.seeds) < 1:
            raise JaxparseError("--start, --rounds, --dev and --seeds must be at least 1")
        recipe = Recipe.named(options.recipe).override(options.set)
        data = load_dataset(_find_treebank(options))
        if options.start >= len(data.train):
            raise JaxparseError(f"--start must be below the {len(data.train):,} training sentences")
        points = [p for n in range(options.seeds) for p in _simulate(options, recipe, data, n)]
        _write_record(options, data, points)
        figure = _draw(points, data.fingerprint.treebank)
        write_atomically(options.out / "annotation.png", as_png(figure))
    except USER_ERRORS as error:
        say(f"error: {error}")
        return 1
    print(tabulate(points, Point._fields, floatfmt=".2f"))
    return 0


def _find_treebank(options: _Options) -> Treebank:
    if options.data is None:
        name = options.treebank
        return download(name, options.release) if name else sample_treebank(ENGLISH_SAMPLE)
    found = find_treebanks(options.data, [options.treebank] if options.treebank else [])
    if len(found) > 1:
        raise JaxparseError(f"{options.data} holds several treebanks; name one with --treebank")
    return found[0]


def _simulate(options: _Options, recipe: Recipe, data: Dataset, repeat: int) -> Iterator[Point]:
    seed = recipe.training.seed + repeat
    recipe, shuffle = recipe.override({"training.seed": seed}), random.Random(seed)
    pool = [s.with_metadata(place=place) for place, s in enumerate(data.train)]
    shuffle.shuffle(pool)
    dev = shuffle.sample(data.dev, min(options.dev, len(data.dev)))

    def learn(name: str, known: list[Sentence]) -> tuple[Parser, list[float]]:
        say(f"seed {seed}, {name}: training on {len(known):,} sentences")
        out = Output(options.out).checkpoints / f"{seed}.{name}"
        result = jaxparse.train(
            recipe, known, dev, out=out, overwrite=options.force, progress=False
        )
        scores = evaluation.score(data.test, result.parser.parse(data.test))
        return result.parser, [round(scores.uas, 2), round(scores.las, 2)]

    beginning = learn("start", pool[: options.start])
    for strategy in STRATEGIES:
        known, (parser, scores) = pool[: options.start], beginning
        yield Point(strategy, seed, 0, len(known), _words(known), None, *scores)
        for number in range(1, options.rounds + 1):
            places = set(map(_place, known))
            if not (rest := {_place(s): s for s in pool if _place(s) not in places}):
                break
            effort = _words(pool[: options.start]) * 2**number - _words(known)
            parsed = choose(strategy, parser, list(rest.values()), effort)
            new = [rest[_place(sentence)] for sentence in parsed]
            corrected = round(100 - evaluation.score(new, parsed).full_las, 2)
            known = known + new
            parser, scores = learn(f"{strategy}{number}", known)
            yield Point(strategy, seed, number, len(known), _words(known), corrected, *scores)


def choose(strategy: str, parser: Parser, rest: list[Sentence], effort: int) -> list[Sentence]:
    """Parsed sentences that just reach so many words. `rest` is in random order."""
    if strategy == "random":
        return parser.parse(_up_to(effort, rest))
    return _up_to(effort, annotation.select(parser.parse(rest, confidence=True), len(rest)))


def _up_to(words: int, sentences: list[Sentence]) -> list[Sentence]:
    totals = itertools.accumulate(map(len, sentences))
    return sentences[: 1 + sum(total < words for total in totals)]


def _place(sentence: Sentence) -> str | None:
    return sentence.metadata["place"]


def _words(sentences: Iterable[Sentence]) -> int:
    return sum(map(len, sentences))


def _write_record(options: _Options, data: Dataset, points: Sequence[Point]) -> None:
    record = {
        "options": {name: getattr(options, name) for name in ("recipe", "set", "start", "dev")},
        "data": data.fingerprint.model_dump(mode="json", exclude_defaults=True),
        "environment": describe_environment(),
        "columns": Point._fields,
        "points": points,
    }
    write_atomically(options.out / "annotation.json", json.dumps(record) + "\n")


def _draw(points: Sequence[Point], treebank: str) -> Figure:
    """A line through each round's mean, and a dot for each seed."""
    figure = Figure(figsize=(8.5, 3.4), layout="constrained")
    figure.suptitle(treebank)
    panels = {"las": "test LAS", "corrected": "words corrected in the round (%)"}
    for axes, (field, title) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        for strategy in STRATEGIES:
            own = [p for p in points if p.strategy == strategy and getattr(p, field) is not None]
            dots = np.array([(p.round, p.words, getattr(p, field)) for p in own])
            means = np.array([dots[dots[:, 0] == n].mean(axis=0) for n in np.unique(dots[:, 0])])
            [line] = axes.plot(*means.T[1:], label=strategy)
            axes.plot(*dots.T[1:], ".", color=line.get_color())
        axes.set(xlabel="annotated words", ylabel=title, xscale="log")
        axes.set_xticks(means[:, 1], [f"{words:,.0f}" for words in means[:, 1]])
        axes.minorticks_off()
        axes.grid(color="0.9")
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False)
    return figure


if __name__ == "__main__":
    jaxparse.tune_memory()
    jaxparse.enable_compilation_cache()
    sys.exit(main())
