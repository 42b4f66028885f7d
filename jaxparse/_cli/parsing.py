"""The `parse` and `evaluate` commands. Their signatures and docstrings are the `--help` pages."""

import contextlib
import functools
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any, TypeVar

import tyro

import jaxparse
from jaxparse import evaluation, treebank
from jaxparse._cli.arguments import (
    As,
    Code,
    Count,
    Encoding,
    File,
    Force,
    Format,
    Gold,
    IdField,
    Json,
    LexiconFile,
    Model,
    NoPunct,
    PunctTags,
    Settings,
    TextField,
)
from jaxparse._cli.corpus import Corpus
from jaxparse._cli.extras import needing
from jaxparse._cli.messages import say
from jaxparse._cli.outputs import Output
from jaxparse._cli.scoring import calibrations, print_scores
from jaxparse._errors import JaxparseError
from jaxparse._status import progress
from jaxparse._text.reader import Reader
from jaxparse._text.splitter import best
from jaxparse.treebank import (
    LateComments,
    Sentence,
    SentenceError,
    to_json_lines,
    to_texts,
    with_offsets,
)

Result = TypeVar("Result")

Mbr = Annotated[bool, tyro.conf.arg(help="Find the trees with the most expected right heads.")]
MBR = ["decoder.mbr=true"]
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
    text: Annotated[str | None, tyro.conf.arg(metavar="TEXT")] = None,
    output: Annotated[File, tyro.conf.arg(aliases=["-o"])] = "-",
    force: Force = False,
    format: Format = "conllu",
    text_field: TextField = "text",
    id_field: IdField = None,
    jsonl: bool = False,
    expand: bool = False,
    offsets: bool = False,
    confidence: bool = False,
    mbr: Mbr = False,
    top_k: Annotated[int | None, tyro.conf.arg(metavar="K")] = None,
    keep_annotated: bool = False,
    clear: bool = False,
    skip_invalid: bool = False,
    workers: Count = None,
    scheduler: Annotated[str | None, tyro.conf.arg(metavar="ADDRESS")] = None,
    lexicon: LexiconFile = None,
    as_treebank: As = None,
    set: RunSettings = [],  # noqa: B006
    batch_tokens: BatchTokens = None,
    code: Code = None,
    encoding: Encoding = None,
) -> None:
    """Parse files, and write CoNLL-U.

    Args:
        inputs: Files and folders of sentences, or - for standard input.
        text: Raw text to parse, in place of files.
        output: Where to write them, or - for standard output.
        format: The input's. tokens is a tokenised sentence a line. Raw text is sentences (one a
            line), text (a paragraph a line) or document (blank lines between paragraphs). In
            jsonl and csv, each record is a document.
        jsonl: Write JSON lines, one for each word, in place of CoNLL-U.
        expand: Split given multiword tokens into their words. Needs the recipe pipeline.
        offsets: Write each word's place in its file or record to MISC, as TokenRange=START:END.
        confidence: Write to MISC the probability of each head, of head and label, and of the tag.
        top_k: Write each sentence's K best trees, with their rank and score.
        keep_annotated: Keep the cells that are filled in, and predict the rest.
        clear: Remove DEPS and empty nodes even where --keep-annotated keeps the whole tree.
        skip_invalid: Pass malformed and overlong sentences through unparsed, and leave out bad
            records.
        workers: Parse in so many processes. If it is stopped, the same command goes on from there.
        scheduler: Do the same on the workers of this Dask scheduler, which must see the model.
    """
    set = [*set, MBR] if mbr else set
    if workers is not None and (workers < 1 or scheduler is not None):
        raise JaxparseError("give either --workers with a number from 1, or --scheduler")
    if text is not None:
        if inputs:
            raise JaxparseError("give either --text or files to parse, not both")
        format = "text" if format == "conllu" else format
    elif not inputs:
        raise JaxparseError(
            "parse needs a file or folder after the model, - for standard input, or --text TEXT"
        )
    if offsets and format == "conllu":
        raise JaxparseError(
            "--offsets needs text or tokens, since CoNLL-U has no text to point into"
        )
    destination = Output(output, "parse", inputs, model, code, lexicon, force=force)
    # Without an id and a text, a sentence's several trees could not be told apart.
    identify, is_local = top_k is not None, workers is None and scheduler is None
    reader = Reader(format, encoding, text_field, id_field, identify, pauses=is_local)
    corpus = Corpus(inputs, reader, destination, skip_invalid, text)

    options: dict[str, Any] = {
        "k": top_k,
        "confidence": confidence,
        "keep_annotated": keep_annotated,
        "clear": clear,
    }
    options["expand"] = expand and format in ("conllu", "tokens")

    def results() -> Iterable[list[Sentence] | SentenceError]:
        if is_local:
            run = load_parser(model, set, code, batch_tokens, lexicon, as_treebank)._start(
                **options, on_invalid=corpus.skip
            )
            found = run.check().stream(corpus)
            return (each if isinstance(each, SentenceError) else each[0] for each in found)
        with needing("dask"):
            from jaxparse._workers import Parts, Task, connected, spread
        load = functools.partial(
            load_parser,
            _anywhere(model),
            set,
            _anywhere(code),
            batch_tokens,
            _anywhere(lexicon),
            as_treebank,
        )
        parts = stack.enter_context(Parts(output))
        client = stack.enter_context(connected(workers, scheduler))
        return spread(client, Task(load, options), corpus, parts, corpus.skip)

    def parsed() -> Iterator[Sentence | str]:
        """The model is loaded only once the output is open, so a wrong path costs no wait."""
        for result in counted(results()):
            if not isinstance(result, SentenceError):
                yield from map(with_offsets, result) if offsets else result
            elif result.conllu and not (jsonl and isinstance(result, LateComments)):
                yield result.conllu
        corpus.report(skipped_are="written unparsed")

    with contextlib.ExitStack() as stack:
        destination.write((to_json_lines if jsonl else to_texts)(parsed()))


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
    mbr: Mbr = False,
    lexicon: LexiconFile = None,
    as_treebank: As = None,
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
    Output("-", "evaluate", [gold], model, code, lexicon)
    expected = list(treebank.read(gold, encoding=encoding, trees="unlabelled"))
    parser = load_parser(
        model, [*set, MBR] if mbr else set, code, batch_tokens, lexicon, as_treebank
    )

    run = parser.recipe.training
    if not (punct or no_punct or punct_tags) and (run.punctuation_tags or not run.punctuation):
        say("the model was trained with --no-punct and is scored so; --punct counts punctuation")
        no_punct = True
    no_punct = no_punct or bool(punct_tags)
    tags = (punct_tags or run.punctuation_tags) if no_punct else ()

    start = parser._start(confidence=confidence)
    parsed = list(best(counted(start.stream(start.test_input(expected, raw)))))
    print_scores(
        evaluation.score(
            expected,
            parsed,
            punctuation=not no_punct,
            punctuation_tags=tags,
            predicted=start.predicts(raw),
        ),
        as_json=json,
        no_punct=no_punct,
        breakdown=True,
        calibrations=calibrations(expected, parsed, parser.recipe.tags) if confidence else None,
    )


def load_parser(
    model: str,
    settings: list[list[str]],
    code: Path | None,
    batch_tokens: int | None,
    lexicon: Path | None,
    name: str | None,
) -> "jaxparse.Parser":
    jaxparse.enable_compilation_cache()
    if code:
        jaxparse.nn.import_code(code)
    changes = itertools.chain.from_iterable(settings)
    return jaxparse.Parser.load(
        model, settings=changes, batch_tokens=batch_tokens, lexicon=lexicon, treebank=name
    )


def counted(sentences: Iterable[Result]) -> Iterable[Result]:
    return progress(sentences, "jaxparse: parsing", unit=" sentences")


def _anywhere(location: Any) -> Any:
    """Returns a path as one that holds in a worker's folder too, and any other name as it is."""
    is_path = location and (Path(location).is_file() or Path(location, "model.json").exists())
    return type(location)(Path(location).absolute()) if is_path else location
