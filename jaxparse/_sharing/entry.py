"""`share`: a model and its card, into an archive or onto the hub."""

import os
import warnings
from collections.abc import Iterable
from pathlib import Path

from jaxparse import evaluation
from jaxparse._checkpoint.loading import read_manifest
from jaxparse._errors import CheckpointError
from jaxparse._parser import Parser, as_test_input, split_strings
from jaxparse._pretrained.sources import is_folder
from jaxparse._sharing import hub
from jaxparse._sharing.card import Card
from jaxparse._sharing.locations import Location, is_archive, opened, packing
from jaxparse.treebank import Sentence, running_text


def share(
    model: Parser | Location,
    destination: Location,
    *,
    data: str | None = None,
    licence: str | None = None,
    test: Iterable[Sentence] = (),
    public: bool = False,
    overwrite: bool = False,
) -> None:
    """Put a model, with a card that describes it, where `Parser.load` can read it.

    Args:
        model: A parser, or what `Parser.load` takes. Only the latter knows its dev scores.
        destination: A file whose name ends in `.zip`, or `hf://owner/name`.
        data: What the model was trained on, for the card.
        licence: The model's licence, which usually follows from the data's.
        test: Gold sentences. The card gives the model's scores on them.
        public: Let everyone see a new repository on the hub.
        overwrite: Replace what is already at the destination.
    """
    if hub.is_address(name := os.fspath(destination)):
        writing = hub.pushing(name, public=public, overwrite=overwrite)
    elif is_archive(name):
        writing, name = packing(Path(name), overwrite=overwrite), Path(name).name
    else:
        raise CheckpointError(f"a model is shared as NAME.zip or as hf://owner/name, not as {name}")

    with writing as folder:
        parser, run = model, None
        if not isinstance(parser, Parser):
            with opened(parser) as source:
                parser, run = Parser.load(source), read_manifest(source).run
        if (encoder := parser.recipe.pretrained.name) and is_folder(encoder):
            warnings.warn(f"the model needs its encoder's folder, {encoder}", stacklevel=2)
        summary = run.summary if run else None
        card = Card(name, parser.recipe, summary, data, licence, _scores(parser, test))
        parser.save(folder)
        (folder / hub.CARD).write_text(card.to_markdown(), encoding="utf-8")


def _scores(parser: Parser, test: Iterable[Sentence]) -> evaluation.AttachmentScores | None:
    if not (gold := list(test)):
        return None
    inputs: Iterable[Sentence] = (as_test_input(parser.recipe, sentence) for sentence in gold)
    if parser.recipe.tokenizer.enabled:
        inputs = split_strings(parser, [running_text(gold)], "document")
    return evaluation.score(gold, parser.parse(inputs))
