"""The `select` command. Its signature and docstring are the `--help` page."""

import functools
import itertools
from collections.abc import Iterable, Iterator
from typing import Annotated, Literal

import tyro

from jaxparse import annotation, treebank
from jaxparse._cli.arguments import Code, Encoding, File, Model
from jaxparse._cli.corpus import CorpusParser
from jaxparse._cli.parsing import BatchTokens, RunSettings, chunk_size, in_chunks, load_parser
from jaxparse._errors import JaxparseError
from jaxparse.treebank import Sentence
from jaxparse.treebank._documents import RAW_FORMATS
from jaxparse.treebank._reader import read_documents, scan
from jaxparse.treebank._writer import to_texts, write_text

DISPUTE_COLUMNS = "location sent_id id form head label model_head model_label confidence"


def select(
    model: Model,
    inputs: Annotated[list[str], tyro.conf.arg(metavar="INPUT ...")],
    /,
    *,
    number: Annotated[int, tyro.conf.arg(aliases=["-n"], metavar="N")] = 50,
    disputed: bool = False,
    output: Annotated[File, tyro.conf.arg(aliases=["-o"])] = "-",
    format: Literal["conllu", "tokens", "sentences", "text", "document"] = "conllu",
    skip_invalid: bool = False,
    set: RunSettings = [],  # noqa: B006
    batch_tokens: BatchTokens = None,
    code: Code = None,
    encoding: Encoding = None,
) -> None:
    """Choose the sentences that are most worth correcting, and write them parsed, best first.

    Args:
        inputs: Files and folders of sentences, or - for standard input.
        number: How many sentences to choose, or with --disputed how many arcs.
        disputed: List the annotated arcs that the model most firmly disputes, as a table.
        output: Where to write them, or - for standard output.
        format: The input's, as for parse.
        skip_invalid: Leave out sentences that are malformed or that the model refuses.
    """
    if not inputs:
        raise JaxparseError(
            "select needs a file or folder after the model, or - for standard input"
        )
    if number < 1:
        raise JaxparseError(f"-n must be 1 or more, not {number}")
    if disputed and format != "conllu":
        raise JaxparseError(f"--disputed needs annotated CoNLL-U, not --format {format}")
    files = treebank.find_files(inputs, format=format)
    sentences = scan(files, encoding, format)

    def texts() -> Iterator[str]:
        """The model is loaded only once the output is open, so a wrong path costs no wait."""
        parser = load_parser(model, set, code, batch_tokens)
        from jaxparse._parser import split_text  # which imports JAX

        found = sentences
        if format in RAW_FORMATS:
            found = split_text(parser, read_documents(files, encoding), format, sentences)
        options = {"confidence": True}
        corpus = CorpusParser(parser, options, None, format, True, skip_invalid, offsets=False)
        given = (each for each in corpus.admit(found) if isinstance(each, Sentence))
        parse = functools.partial(in_chunks, corpus.parse, size=chunk_size(parser))
        # A sentence that the model refuses comes back as text.
        if disputed:
            annotated, copies = itertools.tee(_annotated(given, inputs))
            pairs = zip(annotated, parse(copies), strict=True)
            left, right = itertools.tee((a, p) for a, p in pairs if isinstance(p, Sentence))
            arcs = annotation.disputes((a for a, _ in left), (p for _, p in right), number)
            yield from _table(arcs)
        else:
            parsed = (each for each in parse(given) if isinstance(each, Sentence))
            yield from to_texts(annotation.select(parsed, number))
        corpus.report(skipped_are="left out")

    write_text(texts(), output)


def _annotated(sentences: Iterable[Sentence], inputs: list[str]) -> Iterator[Sentence]:
    annotated = (s for s in sentences if {*s.heads, *s.labels} != {None})
    if (first := next(annotated, None)) is None:
        raise JaxparseError(f"{', '.join(inputs)}: --disputed found no HEAD or DEPREL to dispute")
    yield first
    yield from annotated


def _table(disputes: Iterable[annotation.Dispute]) -> Iterator[str]:
    yield DISPUTE_COLUMNS.replace(" ", "\t") + "\n"
    for annotated, parsed, id, confidence in disputes:
        theirs, ours = annotated[id - 1], parsed[id - 1]
        place = annotated.location_of(id), annotated.metadata.get("sent_id"), id, theirs.form
        cells = *place, theirs.head, theirs.label, ours.head, ours.label, f"{confidence:.4f}"
        yield "\t".join("_" if cell is None else str(cell).replace("\t", " ") for cell in cells)
        yield "\n"
