"""Raw text to CoNLL-U beside spaCy: a corpus, a new process and a warm call, with accuracy."""

import collections
import json
import statistics
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from experiments._reporting.formats import escape_markdown
from experiments.benchmark import _models, _raw_text_systems
from experiments.benchmark._process import CAN_PIN, one_core, run_process
from experiments.benchmark._raw_text_chart import TEST_LAS, Point, accuracy_by_speed
from experiments.benchmark._section import Report, Settings, figure, progress
from jaxparse import evaluation, treebank
from jaxparse.treebank import Sentence

RECIPES = ("pipeline-fast", "pipeline")
METRICS = ("Words", "Sentences", "UPOS", "XPOS", "Lemmas", "LAS")
# Peers that are not run, by treebank: their published test LAS, and speed as a share of spaCy's.
PUBLISHED = {"en_ewt": [("Stanza 1.5.1, as published", 86.8, 0.1)]}
# The corpus has so many words, as white space counts them, if the texts have enough.
WORDS = 240_000
CALLS = 300
# Each round starts a new process for one sentence so often, since those times vary most.
STARTS = 3
_SCRIPT = _raw_text_systems.__file__

Times = dict[str, list[float]]


class System(NamedTuple):
    name: str
    python: str
    # None stands for spaCy.
    model: Path | None

    def parse(self, source: Path, target: Path, cache: Path) -> float:
        """Returns the seconds of the whole command."""
        target.unlink(missing_ok=True)
        ours = "-m", "jaxparse", "parse", self.model, source, "--format", "text", "-o", target
        arguments = ours if self.model else (_SCRIPT, "parse", source, target)
        return run_process([self.python, *arguments], cache)[0]

    def call(self, source: Path, cache: Path) -> float:
        """Returns the median seconds of a warm call with one line."""
        command = [self.python, _SCRIPT, "calls", source, *filter(None, [self.model])]
        return statistics.median(json.loads(run_process(command, cache)[1]))


def measure(settings: Settings) -> Report:
    data = _models.load_data(settings)
    most = 3 if settings.trial else None
    test = data.test[:most]
    gold = list(treebank.read(settings.gold, trees=True))[:most] if settings.gold else test
    corpus = mixed(settings.text, 100 if settings.trial else WORDS)
    texts = {
        "corpus": corpus or treebank.running_text(gold),
        "calls": "\n".join(sentence.text for sentence in gold[:: -(-len(gold) // CALLS)]),
        "one": "The council voted on Tuesday.",
    }
    models = _models.our_models(settings, data, RECIPES)
    systems = [System(name, sys.executable, model) for name, model in models.items()]
    with tempfile.TemporaryDirectory() as name:
        folder, spacy = Path(name), str(settings.spacy or sys.executable)
        for title, text in texts.items():
            (folder / title).write_text(text, encoding="utf-8")
        try:
            version = run_process([spacy, _SCRIPT, "version"], folder)[1].strip()
            systems.insert(0, System(version, spacy, None))
        except (RuntimeError, OSError):
            if settings.spacy:
                raise
        accuracy = {each: _accuracy(each, gold, folder) for each in systems}
        for each in (each for each in systems if each.model):
            on_test = accuracy[each] if gold == test else _accuracy(each, test, folder)
            accuracy[each][TEST_LAS] = on_test["LAS"]
        times: dict[System, Times] = {each: collections.defaultdict(list) for each in systems}
        for turn, each in enumerate(progress(systems * settings.rounds, "raw text")):
            _take_turn(each, folder, times[each], folder / f"empty-{turn}")
    sizes = len(texts["corpus"].split()), sum(map(len, gold))
    return _report(times, accuracy, *sizes, data.fingerprint.treebank)


def mixed(files: Sequence[Path], words: int) -> str:
    """Returns whole lines from the start of each file, with an equal share of so many words."""
    lines = []
    for file in files:
        left = words / len(files)
        for line in treebank.read_lines(file, None):
            lines.append(f"{line}\n")
            if (left := left - len(line.split())) <= 0:
                break
    return "".join(lines)


def _accuracy(system: System, gold: Sequence[Sentence], folder: Path) -> dict[str, float]:
    """Returns F1 from the gold text. spaCy's trees follow another scheme, and get no LAS."""
    (folder / "gold").write_text(treebank.running_text(gold), encoding="utf-8")
    with one_core():
        system.parse(folder / "gold", folder / "out", folder / "cache")
    metrics = evaluation.score(gold, treebank.read(folder / "out")).metrics
    return {name: metrics[name].f1 for name in METRICS if system.model or name != "LAS"}


def _take_turn(system: System, folder: Path, times: Times, empty: Path) -> None:
    def parse(title: str, cache: Path = folder / "cache") -> float:
        return system.parse(folder / title, folder / "out", cache)

    # Programs are compiled for each shape of batch and each number of cores.
    must_compile = system.model and not times
    with one_core():
        for title in ("one", "corpus") if must_compile else ():
            parse(title)
        times["one core"].append(parse("corpus"))
        times["new process"] += [parse("one") for _ in range(STARTS)]
        times["warm call"].append(system.call(folder / "calls", folder / "cache"))
        if system.model:
            times["empty cache"].append(parse("one", empty))
    if must_compile:
        parse("corpus")
    if system.model:
        times["all cores"].append(parse("corpus"))


def _report(
    times: dict[System, Times],
    accuracy: dict[System, dict[str, float]],
    words: int,
    scored: int,
    tested_on: str,
) -> Report:
    medians = {s: {run: statistics.median(t) for run, t in own.items()} for s, own in times.items()}
    spacy = next((own for system, own in medians.items() if not system.model), {})

    def timed(seconds: float | None, rival: float | None, unit: str = " s") -> str:
        scaled = seconds and seconds * (1000 if unit == " ms" else 1)
        shown = f"{scaled:.2f}{unit}" if scaled else "-"
        return f"{shown}, {rival / seconds:.2f}x" if seconds and rival else shown

    runs = ["corpus", "words per second", "all cores", "new process", "empty cache", "warm call"]
    table = [["system", *METRICS, TEST_LAS, *runs]]
    for system, own in medians.items():
        rival = spacy if system.model else {}
        table.append(
            [
                escape_markdown(system.name),
                *(figure(accuracy[system].get(name)) for name in (*METRICS, TEST_LAS)),
                timed(own["one core"], rival.get("one core")),
                f"{words / own['one core']:,.0f}",
                timed(own.get("all cores"), own["one core"]),
                timed(own["new process"], rival.get("new process")),
                timed(own.get("empty cache"), rival.get("new process")),
                timed(own["warm call"], rival.get("warm call"), " ms"),
            ]
        )
    facts = {"words": words, "scored_words": scored, "treebank": tested_on, "pinned": CAN_PIN}
    figures = [{"system": s.name, **facts, "f1": accuracy[s], "seconds": times[s]} for s in times]
    notes = (
        f"The scores are F1 from the running text of {scored:,} gold words, and the test LAS "
        f"is on {escape_markdown(tested_on)}. The corpus has "
        f"{words:,} words, as white space counts them, and is timed as a whole command from file "
        "to file. So is one sentence in a new process, also with an empty cache of compiled "
        "programs. A warm call parses one gold sentence. Times are medians, on "
        f"{'one core unless marked' if CAN_PIN else 'all cores'}. A ratio is the speed over "
        "spaCy's, or for all cores over the system's own on one. "
        + (
            "spaCy runs without its entity recogniser, and its trees follow another scheme."
            if spacy
            else f"spaCy with {_raw_text_systems.SPACY_MODEL} is not installed; see --spacy."
        )
    )
    points = [Point(s.name, words / own["one core"], accuracy[s]) for s, own in medians.items()]
    for name, las, share in PUBLISHED.get(tested_on, []) if spacy else []:
        points.append(Point(name, share * words / spacy["one core"], {TEST_LAS: las}, False))
    return Report("Raw text", table, notes, figures, chart=accuracy_by_speed(points, tested_on))
