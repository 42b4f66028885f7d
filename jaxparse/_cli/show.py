"""The `show` subcommand."""

import os
import sys
from pathlib import Path
from typing import Annotated

import tyro

from jaxparse import treebank
from jaxparse._cli.arguments import Encoding, File
from jaxparse._errors import JaxparseError
from jaxparse.treebank._writer import write_text


def show(
    input: File,
    /,
    *,
    output: Annotated[File, tyro.conf.arg(aliases=["-o"])] = "-",
    encoding: Encoding = None,
) -> None:
    """Draw trees in the terminal, or as HTML or SVG.

    Arcs that parse --confidence rated below 0.9 are amber, and below 0.6 red.

    Args:
        input: Trees in CoNLL-U, or - for standard input.
        output: A name that ends in .html or .svg, or - for the terminal.
    """
    from jaxparse import display  # The other commands should not wait for it.

    sentences = treebank.read(input, encoding=encoding)
    if output == "-":
        try:
            display.print_trees(sentences, sys.stdout)
        except OSError as error:
            raise OSError(error.errno, f"cannot write it: {error.strerror}", "<stdout>") from error
        return
    if _is_same_file(input, output):
        raise JaxparseError(f"{output}: the drawing would replace its input; give -o another name")
    match Path(output).suffix.lower():
        case ".html" | ".htm":
            title = "Trees" if input == "-" else Path(input).name
            write_text(display.to_html_page(sentences, title), output)
        case ".svg":
            write_text(display.to_svg_document(sentences), output)
        case _:
            raise JaxparseError(
                f"{output}: the name must end in .html or .svg; leave out -o to print text"
            )


def _is_same_file(input: str, output: str) -> bool:
    try:
        source = os.fstat(sys.stdin.fileno()) if input == "-" else Path(input).stat()
        return os.path.samestat(source, Path(output).stat())
    except (OSError, AttributeError):  # no such file, or no standard input: reported on use
        return False
