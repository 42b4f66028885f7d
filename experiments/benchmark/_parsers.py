"""Whole commands from file to file, beside SuPar and UDPipe 1, with each parser's accuracy."""

import collections
import statistics
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, get_args

import jaxparse
from experiments._reporting.formats import escape_markdown
from experiments._running.datasets import Dataset
from experiments.benchmark import _models, _peer_parsers
from experiments.benchmark._peer_parsers import Input
from experiments.benchmark._process import CAN_PIN, one_core, run_command
from experiments.benchmark._section import Report, Settings, figure, progress
from jaxparse import evaluation
from jaxparse.treebank import Sentence, read, running_text, write

INPUTS: tuple[Input, ...] = get_args(Input)


class Contender(NamedTuple):
    name: str
    reads: Input
    model: Path
    is_peer: bool

    def seconds(self, source: Path, target: Path, cache: Path) -> float:
        if self.is_peer:
            arguments = "parse", self.name, self.model, source, target
            return run_command(*arguments, cache=cache, module=_peer_parsers.__name__).seconds
        options = "--format", "document" if self.reads == "raw text" else "conllu", "-o", target
        return run_command("parse", self.model, source, *options, cache=cache).seconds


def measure(settings: Settings) -> Report:
    data = _models.load_data(settings)
    test = data.test[:3] if settings.trial else data.test
    # No sentence comes twice, which would flatter a parser that remembers its work on words.
    corpus = test if settings.trial else [*data.train, *data.dev, *data.test]
    words, contenders = sum(map(len, corpus)), _contenders(settings, data)
    times: dict[Contender, dict[str, list[float]]] = {
        each: collections.defaultdict(list) for each in contenders
    }
    scores = {}
    with tempfile.TemporaryDirectory() as name:
        folder, target = Path(name), Path(name, "parsed.conllu")
        small, large = _inputs(test, folder / "test"), _inputs(corpus, folder / "corpus")
        for turn, each in enumerate(progress(contenders * settings.rounds, "parsers")):
            cache = folder / f"cache-{turn}"
            with one_core():
                for run in ("first", "second"):
                    times[each][run].append(each.seconds(small[each.reads], target, cache))
                scores[each] = evaluation.score(test, read(target, trees="unlabelled"))
                times[each]["one core"].append(each.seconds(large[each.reads], target, cache))
            if not each.is_peer:  # Programs are compiled for a number of cores.
                each.seconds(small[each.reads], target, cache)
            times[each]["all cores"].append(each.seconds(large[each.reads], target, cache))

    medians = {c: {run: statistics.median(t) for run, t in times[c].items()} for c in contenders}
    header = "input, parser, UAS, LAS, first run, second run, words per second, over fastest peer"
    table = [[*header.split(", "), "on all cores", "over fastest peer"]]
    figures = []
    for each, seconds in medians.items():
        rivals = [t for peer, t in medians.items() if peer.is_peer and peer.reads == each.reads]
        accuracy = {"uas": scores[each].uas, "las": scores[each].las}
        row = [each.reads, escape_markdown(each.name), *(f"{x:.1f}" for x in accuracy.values())]
        row += [figure(seconds[run], " s") for run in ("first", "second")]
        for run in ("one core", "all cores"):
            ratio = min(t[run] for t in rivals) / seconds[run] if rivals else None
            row += [f"{words / seconds[run]:,.0f}", figure(ratio, "x")]
        table.append(row)
        facts = {"parser": each.name, "input": each.reads, "words": words, "pinned": CAN_PIN}
        figures.append(facts | accuracy | {"seconds": dict(times[each])})
    notes = (
        f"Whole commands on {escape_markdown(data.fingerprint.treebank)}, from starting Python to "
        f"the written file, on {'one core unless marked' if CAN_PIN else 'all cores'}; the median "
        f"of the rounds. The first run parses the {sum(map(len, test)):,} test words with an empty "
        f"cache, and the second does so again. Words per second are for the {words:,} words of the "
        f"whole treebank. {'The peers' if settings.models else 'All parsers'} learnt from the same "
        f"{len(_models.training_data(settings, data)[0])} sentences, and the scores are on the "
        "test set. SuPar has the layer sizes of default, and predicts no tags. UDPipe's "
        "tokeniser has 10 of its usual 100 epochs."
    )
    return Report("Parsers", table, notes, figures)


def _contenders(settings: Settings, data: Dataset) -> list[Contender]:
    found = [
        Contender(name, _reads(jaxparse.Parser.load(model).recipe), model, is_peer=False)
        for name, model in _models.our_models(settings, data, _models.RECIPES).items()
    ]
    inputs = {each.reads for each in found}
    found += [
        Contender(name, peer.reads, _models.peer_model(settings, data, name), is_peer=True)
        for name, peer in _peer_parsers.installed_peers().items()
        if peer.reads in inputs
    ]
    return sorted(found, key=lambda each: INPUTS.index(each.reads))


def _reads(recipe: "jaxparse.Recipe") -> Input:
    if recipe.tokenizer.enabled or recipe.units == "characters":
        return "raw text"
    return "words" if recipe.inputs == "words" else "gold UPOS"


def _inputs(sentences: Sequence[Sentence], folder: Path) -> dict[Input, Path]:
    """A file of each kind, which holds nothing that a parser is to find."""
    folder.mkdir()
    files = {reads: folder / reads.replace(" ", "-") for reads in INPUTS}
    bare = [Sentence.from_forms(sentence.forms) for sentence in sentences]
    tagged = (a.with_columns(upos=b.upos) for a, b in zip(bare, sentences, strict=True))
    write(bare, files["words"])
    write(tagged, files["gold UPOS"])
    files["raw text"].write_text(running_text(sentences), encoding="utf-8")
    return files
