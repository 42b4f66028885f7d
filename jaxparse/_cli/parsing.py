"""The `parse` and `evaluate` commands. Their signatures and docstrings are the `--help` pages."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Annotated, Literal

import tyro
from tqdm import tqdm

import jaxparse
from jaxparse import evaluation, treebank
from jaxparse._cli.arguments import Encoding, File, Gold, Json, Model, NoPunct, Settings
from jaxparse._cli.scoring import print_scores
from jaxparse.treebank import Sentence

# Files are parsed in pieces of about so many characters, which bounds the memory.
CHUNK = 200_000
# A pretrained encoder's states take some kilobytes for each word or character.
CHUNK_WITH_ENCODER = 40_000

RunSettings = Annotated[
    Settings, tyro.conf.arg(help="Change the search, as in decoder.beam=1 or decoder.candidates=6.")
]


def parse(
    model: Model,
    input: Annotated[str, tyro.conf.arg(metavar="INPUT")],
    /,
    *,
    output: Annotated[File, tyro.conf.arg(aliases=["-o"])] = "-",
    format: Literal["conllu", "tokens", "text"] = "conllu",
    confidence: bool = False,
    top_k: Annotated[int | None, tyro.conf.arg(metavar="K")] = None,
    keep_annotated: bool = False,
    set: RunSettings = [],  # noqa: B006
    encoding: Encoding = None,
) -> None:
    """Parse a file, and write CoNLL-U.

    Args:
        input: The sentences, or - for standard input.
        output: Where to write them, or - for standard output.
        format: The input's. tokens is a tokenised sentence a line, and text a raw paragraph a line.
        confidence: Write the probability of each head to MISC, as HeadConfidence.
        top_k: Write each sentence's K best trees, with their rank and score.
        keep_annotated: Keep the heads, labels and tags that are filled in, and predict the rest.
    """
    sentences = treebank.read(input, encoding=encoding, format=format)
    parser = _load(model, set)
    options = {"confidence": confidence, "keep_annotated": keep_annotated}

    def parse_chunk(chunk: list[Sentence]) -> Iterable[Sentence]:
        if top_k is None:
            return parser.parse(chunk, **options)
        return itertools.chain.from_iterable(parser.parse_top_k(chunk, top_k, **options))

    parse_chunk([])  # Refuses what this model cannot do before any input is waited for.
    treebank.write(_in_chunks(parse_chunk, sentences, _chunk_size(parser) // (top_k or 1)), output)


def evaluate(
    model: Model,
    gold: Gold,
    /,
    *,
    json: Json = False,
    no_punct: NoPunct = False,
    confidence: bool = False,
    set: RunSettings = [],  # noqa: B006
    encoding: Encoding = None,
) -> None:
    """Restore a checkpoint and score it. A character-level model is given the raw text.

    Args:
        confidence: Report how well the heads' probabilities are calibrated too.
    """
    from jaxparse._parser import as_test_input  # which imports JAX

    expected = list(treebank.read(gold, encoding=encoding, trees=True))
    parser = _load(model, set)
    inputs = (as_test_input(parser.recipe, sentence) for sentence in expected)
    parse_chunk = functools.partial(parser.parse, confidence=confidence)
    parsed = list(_in_chunks(parse_chunk, inputs, _chunk_size(parser)))
    print_scores(
        evaluation.score(expected, parsed, punctuation=not no_punct),
        as_json=json,
        no_punct=no_punct,
        breakdown=True,
        calibration=evaluation.calibration(expected, parsed) if confidence else None,
    )


def _load(model: Path, settings: list[list[str]]) -> "jaxparse.Parser":
    jaxparse.enable_compilation_cache()
    return jaxparse.Parser.load(model, settings=itertools.chain.from_iterable(settings))


def _chunk_size(parser: "jaxparse.Parser") -> int:
    return CHUNK_WITH_ENCODER if parser.recipe.pretrained.name else CHUNK


def _in_chunks(
    parse: Callable[[list[Sentence]], Iterable[Sentence]], sentences: Iterable[Sentence], size: int
) -> Iterator[Sentence]:
    chunk, filled = [], 0
    for sentence in tqdm(sentences, unit=" sentences", leave=False, disable=None, delay=1):
        chunk.append(sentence)
        filled += len(sentence) + sum(map(len, sentence.forms))
        if filled >= size:
            yield from parse(chunk)
            chunk, filled = [], 0
    yield from parse(chunk)
