"""The subcommands. Their signatures and docstrings are the `--help` pages.

`jaxparse` loads its names on first use, so only the commands that need JAX wait for it.
"""

import collections
import itertools
import json as json_format
import sys
import tomllib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import tyro
from tqdm import tqdm

import jaxparse
from jaxparse import evaluation, treebank
from jaxparse._errors import JaxparseError, RecipeError
from jaxparse.treebank import Sentence

# Files are parsed this many sentences at a time, which bounds the memory.
CHUNK = 2000

File = Annotated[str, tyro.conf.arg(metavar="FILE")]
OptionalFile = Annotated[str | None, tyro.conf.arg(metavar="FILE")]
Model = Annotated[Path, tyro.conf.arg(metavar="DIR", help="A folder that train wrote.")]
Gold = Annotated[str, tyro.conf.arg(metavar="GOLD", help="A file with the right trees.")]
Count = Annotated[int | None, tyro.conf.arg(metavar="N")]
Encoding = Annotated[
    str | None, tyro.conf.arg(metavar="NAME", help="The input's encoding, if it is not UTF-8.")
]
Json = Annotated[bool, tyro.conf.arg(help="Print the scores as JSON.")]
NoPunct = Annotated[bool, tyro.conf.arg(help="Leave punctuation out of the scores.")]
Settings = Annotated[
    list[list[str]], tyro.conf.UseAppendAction, tyro.conf.arg(metavar="KEY=VALUE ...")
]
SearchSettings = Annotated[
    Settings, tyro.conf.arg(help="Change decoder.exact_up_to or decoder.candidates.")
]


def train(
    *,
    train: File,
    out: Annotated[Path, tyro.conf.arg(metavar="DIR")],
    dev: OptionalFile = None,
    recipe: Annotated[str, tyro.conf.arg(metavar="NAME")] = "lstm2-fo",
    epochs: Count = None,
    seed: Count = None,
    inputs: Literal["words", "tags"] | None = None,
    config: Annotated[Path | None, tyro.conf.arg(metavar="FILE")] = None,
    set: Settings = [],  # noqa: B006
    encoding: Encoding = None,
    skip_invalid: bool = False,
    no_punct: NoPunct = False,
    force: bool = False,
) -> None:
    """Train a parser and save it.

    Args:
        train: Trees in CoNLL-U or CoNLL-X.
        out: The folder for the checkpoint.
        dev: Trees that choose the best epoch. Without them, the last epoch is kept.
        recipe: lstm1, lstm2 or sparse, with -fo, -sib, -so or -to.
        epochs: Short for --set training.epochs=N.
        seed: Short for --set training.seed=N.
        inputs: Whether the model reads the forms alone, or their tags too.
        config: Settings in a TOML or JSON file. Flags take precedence.
        set: Change the recipe, as in loss=crf tags=xpos.
        skip_invalid: Skip and count malformed training sentences.
        force: Replace a model that is already in the folder.
    """
    flags = {
        "training.epochs": epochs,
        "training.seed": seed,
        "inputs": inputs,
        "training.punctuation": False if no_punct else None,
    }
    resolved = (
        jaxparse.Recipe.named(recipe)
        .override(_read_settings(config) if config else {})
        .override(itertools.chain.from_iterable(set))
        .override({key: value for key, value in flags.items() if value is not None})
    )
    _one_standard_input(train, dev)
    skipped: list[Exception] = []
    on_invalid = skipped.append if skip_invalid else None
    sentences = list(treebank.read(train, encoding=encoding, trees=True, on_invalid=on_invalid))
    if skipped:
        print(*skipped, f"invalid sentences skipped: {len(skipped):,}", sep="\n", file=sys.stderr)
    if not sentences:
        raise JaxparseError(f"{train}: found no sentences to train on")
    held_out = list(treebank.read(dev, encoding=encoding, trees=True)) if dev else []
    if dev and not held_out:
        raise JaxparseError(f"{dev}: found no sentences to choose the best epoch by")

    jaxparse.enable_compilation_cache()
    summary = jaxparse.train(resolved, sentences, held_out, out=out, overwrite=force).summary
    best = summary.epochs[summary.best_epoch - 1]
    scores = f" (dev UAS {best.dev_uas:.2f}, LAS {best.dev_las:.2f})" if held_out else ""
    print(f"Saved epoch {best.epoch}{scores} in {out}")


def parse(
    model: Model,
    input: Annotated[str, tyro.conf.arg(metavar="INPUT")],
    /,
    *,
    output: Annotated[File, tyro.conf.arg(aliases=["-o"])] = "-",
    format: Literal["conllu", "tokens"] = "conllu",
    set: SearchSettings = [],  # noqa: B006
    encoding: Encoding = None,
) -> None:
    """Parse a file, and write CoNLL-U.

    Args:
        input: The sentences, or - for standard input.
        output: Where to write them, or - for standard output.
        format: The input's format. tokens is one tokenised sentence a line.
    """
    sentences = treebank.read(input, encoding=encoding, format=format)
    treebank.write(_parse_stream(_load(model, set), sentences), output)


def evaluate(
    model: Model,
    gold: Gold,
    /,
    *,
    json: Json = False,
    no_punct: NoPunct = False,
    set: SearchSettings = [],  # noqa: B006
    encoding: Encoding = None,
) -> None:
    """Restore a checkpoint and score it."""
    expected, to_parse = itertools.tee(treebank.read(gold, encoding=encoding, trees=True))
    parsed = _parse_stream(_load(model, set), to_parse)
    _print_scores(evaluation.score(expected, parsed, punctuation=not no_punct), json, no_punct)


def score(
    gold: Gold,
    system: Annotated[str, tyro.conf.arg(metavar="SYSTEM", help="A file with a parser's trees.")],
    /,
    *,
    json: Json = False,
    no_punct: NoPunct = False,
    encoding: Encoding = None,
) -> None:
    """Compare a parser's output with the right trees."""
    _one_standard_input(gold, system)
    expected = treebank.read(gold, encoding=encoding, trees=True)
    # What parse writes is UTF-8, whatever its input was.
    system_encoding = None if encoding and _is_utf8(system) else encoding
    found = treebank.read(system, encoding=system_encoding, trees=True)
    _print_scores(evaluation.score(expected, found, punctuation=not no_punct), json, no_punct)


def _load(model: Path, settings: list[list[str]]) -> "jaxparse.Parser":
    jaxparse.enable_compilation_cache()
    return jaxparse.Parser.load(model, settings=itertools.chain.from_iterable(settings))


def _parse_stream(parser: "jaxparse.Parser", sentences: Iterable[Sentence]) -> Iterator[Sentence]:
    remaining = iter(sentences)
    with tqdm(unit=" sentences", leave=False, disable=None, delay=1) as bar:
        while chunk := list(itertools.islice(remaining, CHUNK)):
            yield from parser.parse(chunk)
            bar.update(len(chunk))


def _one_standard_input(*names: str | None) -> None:
    if names.count("-") > 1:
        raise JaxparseError("only one of the files can be standard input")


def _is_utf8(name: str) -> bool:
    if not Path(name).is_file():  # A pipe cannot be read twice.
        return False
    try:
        collections.deque(treebank.read(name, on_invalid=lambda _: None), maxlen=0)
    except treebank.TreebankError:
        return False
    return True


def _read_settings(path: Path) -> dict[str, Any]:
    try:
        text = path.read_bytes()
        is_json = path.suffix.lower() == ".json"
        settings = json_format.loads(text) if is_json else tomllib.loads(text.decode("utf-8-sig"))
    except OSError as error:
        raise RecipeError(f"{path}: {error.strerror}") from None
    except ValueError as error:
        raise RecipeError(f"{path}: cannot read the settings: {error}") from None
    if not isinstance(settings, dict):
        raise RecipeError(f"{path}: expected an object of settings")
    return settings


def _print_scores(scores: evaluation.AttachmentScores, as_json: bool, no_punct: bool) -> None:
    if as_json:
        print(json_format.dumps(scores.to_dict(), indent=1))
        return
    print(f"UAS {scores.uas:.2f}\nLAS {scores.las:.2f}")
    left_out = f", without {scores.punctuation_removed:,} of punctuation" if no_punct else ""
    print(f"{scores.sentences:,} sentences, {scores.words:,} words{left_out}")
