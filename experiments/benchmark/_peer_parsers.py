"""SuPar's and UDPipe 1's parsers at their default sizes, as functions from file to file.

Neither needs good weights to be timed. SuPar only takes each word's best head, without making
a tree of them, so it is somewhat faster here than in real use.
"""

import contextlib
import io
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path

from jaxparse.treebank import Sentence, write

FileToFile = Callable[[Path, Path], object]
SUPAR, UDPIPE = "SuPar biaffine", "UDPipe 1"


def installed_peers(train: Sequence[Sentence], folder: Path) -> dict[str, FileToFile]:
    write(train, folder / "peers.conllu")
    peers = {}
    for name, build in [(SUPAR, _supar), (UDPIPE, _udpipe)]:
        with contextlib.suppress(ImportError), warnings.catch_warnings(action="ignore"):
            peers[name] = build(folder / "peers.conllu", folder)
    return peers


def _supar(train: Path, folder: Path) -> FileToFile:
    from supar import BiaffineDependencyParser

    def quietly(function: Callable[..., object], *arguments: str, **options: object) -> object:
        with contextlib.redirect_stderr(io.StringIO()), warnings.catch_warnings(action="ignore"):
            return function(*arguments, **options)

    options = {"encoder": "lstm", "feat": ["char"], "embed": None, "build": True}
    parser = quietly(
        BiaffineDependencyParser.build, str(folder / "supar"), train=str(train), **options
    )
    return lambda source, target: quietly(
        parser.predict,  # type: ignore[attr-defined]
        str(source),
        pred=str(target),
        tree=False,
        proj=False,
        verbose=False,
    )


def _udpipe(train: Path, folder: Path) -> FileToFile:
    from ufal import udpipe

    reader, sentences = udpipe.InputFormat.newConlluInputFormat(), udpipe.Sentences()
    reader.setText(train.read_text(encoding="utf-8"))
    while reader.nextSentence(sentence := udpipe.Sentence()):
        sentences.append(sentence)
    stages = "none", "none", "iterations=1"
    trained = udpipe.Trainer.train("morphodita_parsito", sentences, udpipe.Sentences(), *stages)
    (folder / "udpipe").write_bytes(trained)
    model = udpipe.Model.load(str(folder / "udpipe"))

    def parse(source: Path, target: Path) -> None:
        pipeline = udpipe.Pipeline(model, "conllu", "none", udpipe.Pipeline.DEFAULT, "conllu")
        target.write_text(pipeline.process(source.read_text(encoding="utf-8")), encoding="utf-8")

    return parse
