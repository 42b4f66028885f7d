"""The `parse` and `evaluate` commands. Their signatures and docstrings are the `--help` pages."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Annotated, Literal, TypeVar

import tyro

import jaxparse
from jaxparse import evaluation, treebank
from jaxparse._cli.arguments import (
    Code,
    Encoding,
    File,
    Gold,
    Json,
    Model,
    NoPunct,
    PunctTags,
    Settings,
)
from jaxparse._cli.corpus import CorpusParser
from jaxparse._cli.messages import say
from jaxparse._cli.scoring import calibrations, print_scores
from jaxparse._errors import JaxparseError
from jaxparse._status import progress
from jaxparse.treebank import Sentence
from jaxparse.treebank._documents import RAW_FORMATS
from jaxparse.treebank._errors import Invalid
from jaxparse.treebank._reader import read_documents, scan
from jaxparse.treebank._records import to_json_lines
from jaxparse.treebank._writer import to_texts, write_text

Given = TypeVar("Given", bound=Sentence | Invalid)
Parsed = TypeVar("Parsed")

# Files are parsed in pieces of about so many characters, which bounds the memory.
CHUNK = 200_000
# A pretrained encoder's states take some kilobytes for each word or character.
CHUNK_WITH_ENCODER = 40_000

RunSettings = Annotated[
    Settings, tyro.conf.arg(help="Change the search, as in decoder.beam=1 or decoder.candidates=6.")
]
BatchTokens = Annotated[
    int | None,
    tyro.conf.arg(metavar="N", help="The size of each device's batches, if not chosen for it."),
]


def parse(
    model: Model,
    inputs: Annotated[list[str], tyro.conf.arg(metavar="INPUT ...")],
    /,
    *,
    output: Annotated[File, tyro.conf.arg(aliases=["-o"])] = "-",
    format: Literal["conllu", "tokens", "sentences", "text", "document"] = "conllu",
    jsonl: bool = False,
    expand: bool = False,
    offsets: bool = False,
    confidence: bool = False,
    top_k: Annotated[int | None, tyro.conf.arg(metavar="K")] = None,
    keep_annotated: bool = False,
    clear: bool = False,
    skip_invalid: bool = False,
    set: RunSettings = [],  # noqa: B006
    batch_tokens: BatchTokens = None,
    code: Code = None,
    encoding: Encoding = None,
) -> None:
    """Parse files, and write CoNLL-U.

    Args:
        inputs: Files and folders of sentences, or - for standard input.
        output: Where to write them, or - for standard output.
        format: The input's. tokens is a tokenised sentence a line. Raw text is sentences (one a
            line), text (a paragraph a line) or document (blank lines between paragraphs).
        jsonl: Write JSON lines, one for each word, in place of CoNLL-U.
        expand: Split given multiword tokens into their words. Needs the recipe pipeline.
        offsets: Write each word's place in its file to MISC, as TokenRange=START:END.
        confidence: Write to MISC the probability of each head, of head and label, and of the tag.
        top_k: Write each sentence's K best trees, with their rank and score.
        keep_annotated: Keep the cells that are filled in, and predict the rest.
        clear: Remove what the new analysis makes stale: DEPS, empty nodes, FEATS under a new UPOS.
        skip_invalid: Pass malformed and overlong sentences through unparsed, and count them.
    """
    if not inputs:
        raise JaxparseError("parse needs a file or folder after the model, or - for standard input")
    if offsets and format == "conllu":
        raise JaxparseError(
            "--offsets needs text or tokens, since CoNLL-U has no text to point into"
        )
    files = treebank.find_files(inputs, format=format)
    if len(files) > 1 and output not in inputs:  # A folder may hold an earlier run's output.
        files = [name for name in files if Path(name).resolve() != Path(output).resolve()]
    sentences = scan(files, encoding, format, newdoc=len(files) > 1)

    def parsed() -> Iterator[Sentence | str]:
        """The model is loaded only once the output is open, so a wrong path costs no wait."""
        parser = load_parser(model, set, code, batch_tokens)
        from jaxparse._parser import split_text  # which imports JAX

        found, is_raw = sentences, format in RAW_FORMATS
        if is_raw:
            found = split_text(parser, read_documents(files, encoding), format, sentences)
        options = {"confidence": confidence, "keep_annotated": keep_annotated}
        options["expand"] = expand and not is_raw
        corpus = CorpusParser(parser, options, top_k, format, clear, skip_invalid, offsets)
        size = chunk_size(parser) // (top_k or 1)
        yield from in_chunks(corpus.parse, corpus.admit(found), size)
        corpus.report()

    write_text((to_json_lines if jsonl else to_texts)(parsed()), output)


def evaluate(
    model: Model,
    gold: Gold,
    /,
    *,
    raw: bool = False,
    json: Json = False,
    punct: bool = False,
    no_punct: NoPunct = False,
    punct_tags: PunctTags = (),
    confidence: bool = False,
    set: RunSettings = [],  # noqa: B006
    batch_tokens: BatchTokens = None,
    code: Code = None,
    encoding: Encoding = None,
) -> None:
    """Restore a checkpoint and score it. A character-level model is given each sentence's text.

    Args:
        raw: Start from the file's running text, so that sentences and words must be found too.
        punct: Count punctuation, even if the model's run left it out.
        confidence: Report how well the confidences are calibrated too.
    """
    if punct and (no_punct or punct_tags):
        raise JaxparseError("--punct counts punctuation, and --no-punct and --punct-tags do not")
    expected = list(treebank.read(gold, encoding=encoding, trees="unlabelled"))
    parser = load_parser(model, set, code, batch_tokens)
    from jaxparse._parser import as_test_input, split_strings  # which imports JAX

    run = parser.recipe.training
    if not (punct or no_punct or punct_tags) and (run.punctuation_tags or not run.punctuation):
        say("the model was trained with --no-punct and is scored so; --punct counts punctuation")
        no_punct = True
    no_punct = no_punct or bool(punct_tags)
    tags = (punct_tags or run.punctuation_tags) if no_punct else ()

    inputs: Iterable[Sentence] = (as_test_input(parser.recipe, sentence) for sentence in expected)
    if raw:
        inputs = split_strings(parser, [treebank.running_text(expected)], "document")
    parse_chunk = functools.partial(parser.parse, confidence=confidence)
    parsed = list(in_chunks(parse_chunk, inputs, chunk_size(parser)))
    print_scores(
        evaluation.score(expected, parsed, punctuation=not no_punct, punctuation_tags=tags),
        as_json=json,
        no_punct=no_punct,
        breakdown=True,
        calibrations=calibrations(expected, parsed, parser.recipe.tags) if confidence else None,
    )


def load_parser(
    model: str, settings: list[list[str]], code: Path | None, batch_tokens: int | None
) -> "jaxparse.Parser":
    jaxparse.enable_compilation_cache()
    if code:
        jaxparse.nn.import_code(code)
    changes = itertools.chain.from_iterable(settings)
    return jaxparse.Parser.load(model, settings=changes, batch_tokens=batch_tokens)


def chunk_size(parser: "jaxparse.Parser") -> int:
    return CHUNK_WITH_ENCODER if parser.recipe.pretrained.name else CHUNK


def in_chunks(
    parse: Callable[[list[Given]], Iterable[Parsed]], sentences: Iterable[Given], size: int
) -> Iterator[Parsed]:
    chunk, filled = [], 0
    for sentence in progress(sentences, "jaxparse: parsing", unit=" sentences"):
        chunk.append(sentence)
        pieces = sentence.forms if isinstance(sentence, Sentence) else sentence.lines
        filled += len(pieces) + sum(map(len, pieces))
        if filled >= size:
            yield from parse(chunk)
            chunk, filled = [], 0
    yield from parse(chunk)
