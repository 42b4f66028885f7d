"""SuPar's and UDPipe 1's parsers: training them, and running them as commands.

This module imports neither jaxparse nor JAX, so that a peer's command pays for its own start alone.
"""

import functools
import importlib.util
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, NamedTuple

Input = Literal["gold UPOS", "words", "raw text"]


class Peer(NamedTuple):
    """`train(train, dev, model, briefly)` and `parse(model, source, target)` take paths."""

    package: str
    reads: Input
    model: str
    train: Callable[[Path, Path, Path, bool], None]
    parse: Callable[[Path, Path, Path], None]


def installed_peers() -> dict[str, Peer]:
    def is_installed(package: str) -> bool:
        names = package.partition(".")[0], package
        return all(map(importlib.util.find_spec, names))

    return {name: peer for name, peer in PEERS.items() if is_installed(peer.package)}


def _supar() -> Any:
    # SuPar's checkpoints are pickles, which PyTorch refuses. This one was written by the benchmark.
    os.environ["TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"] = "1"
    from supar import BiaffineDependencyParser

    return BiaffineDependencyParser


def _train_supar(train: Path, dev: Path, model: Path, briefly: bool) -> None:
    """With the sizes of `default`, and the optimiser of SuPar's own configuration."""
    sizes = {"n_lstm_hidden": 128, "n_arc_mlp": 256, "n_rel_mlp": 64}
    adam = {"lr": 2e-3, "mu": 0.9, "nu": 0.9, "eps": 1e-12, "weight_decay": 0}
    data = {"train": str(train), "dev": str(dev), "test": str(dev)}
    parser = _supar().build(
        str(model), encoder="lstm", feat=["char"], embed=None, build=True, **sizes, **data
    )
    schedule = {"epochs": 1 if briefly else 100, "patience": 20, "decay": 0.75, "decay_steps": 5000}
    parser.train(
        **data, **adam, **schedule, buckets=16, punct=True, checkpoint=False, verbose=False
    )


def _parse_supar(model: Path, source: Path, target: Path) -> None:
    _supar().load(str(model)).predict(str(source), pred=str(target), tree=True, verbose=False)


def _train_udpipe(train: Path, dev: Path, model: Path, briefly: bool, *, whole: bool) -> None:
    """All three stages, or else a parser of forms and gold UPOS.

    The settings are UDPipe's defaults, but for the tokeniser's epochs, whose size is fixed.
    """
    from ufal import udpipe

    def sentences(path: Path) -> Any:
        reader, found = udpipe.InputFormat.newConlluInputFormat(), udpipe.Sentences()
        reader.setText(path.read_text(encoding="utf-8"))
        while reader.nextSentence(sentence := udpipe.Sentence()):
            found.append(sentence)
        return found

    stages = ["epochs=1", "iterations=1", "iterations=1"] if briefly else ["epochs=10", "", ""]
    if not whole:
        stages = ["none", "none", f"embedding_feats=0;{stages[2]}"]
    trained = udpipe.Trainer.train("morphodita_parsito", sentences(train), sentences(dev), *stages)
    model.write_bytes(trained)


def _parse_udpipe(model: Path, source: Path, target: Path, *, format: str, tagger: str) -> None:
    from ufal import udpipe

    loaded = udpipe.Model.load(str(model))  # The pipeline does not keep it alive.
    pipeline = udpipe.Pipeline(loaded, format, tagger, udpipe.Pipeline.DEFAULT, "conllu")
    target.write_text(pipeline.process(source.read_text(encoding="utf-8")), encoding="utf-8")


def _udpipe(reads: Input) -> Peer:
    whole = reads != "gold UPOS"
    format = "tokenize" if reads == "raw text" else "conllu"
    return Peer(
        "ufal.udpipe",
        reads,
        "udpipe" if whole else "udpipe-parser",
        functools.partial(_train_udpipe, whole=whole),
        functools.partial(_parse_udpipe, format=format, tagger="" if whole else "none"),
    )


PEERS = {
    "UDPipe 1, parser": _udpipe("gold UPOS"),
    "UDPipe 1, tagger and parser": _udpipe("words"),
    "SuPar biaffine": Peer("supar", "words", "supar", _train_supar, _parse_supar),
    "UDPipe 1, whole pipeline": _udpipe("raw text"),
}

if __name__ == "__main__":
    action, name, *paths = sys.argv[1:]
    first, second, third = map(Path, paths)
    if action == "parse":
        PEERS[name].parse(first, second, third)
    else:
        PEERS[name].train(first, second, third, action == "train-briefly")
