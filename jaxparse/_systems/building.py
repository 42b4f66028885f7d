"""The system that a recipe describes."""

from collections.abc import Sequence
from pathlib import Path

from jaxparse._errors import JaxparseError
from jaxparse._models.interface import CONSTANTS
from jaxparse._recipes import LstmConfig, PointerConfig, Recipe
from jaxparse._systems.character_graph import CharacterGraphSystem
from jaxparse._systems.contextual import Contextual
from jaxparse._systems.graph import GraphSystem
from jaxparse._systems.lexicon import Reader, collect_inputs
from jaxparse._systems.outputs import collect_outputs
from jaxparse._systems.protocol import Params, System
from jaxparse._systems.stack_pointer import StackPointerSystem
from jaxparse._systems.vectors import read_vectors
from jaxparse._systems.vocabulary import Vocabularies, extend
from jaxparse.treebank import Sentence


def new_system(
    recipe: Recipe, sentences: Sequence[Sentence], old: Vocabularies | None = None
) -> tuple[System, Params]:
    """A system with the vocabularies of these training sentences, and its pretrained vectors.

    Its recipe has everything filled in that depends on files. `old` vocabularies are extended.
    """
    vocabularies = collect_inputs(recipe, sentences, old or {})
    outputs = collect_outputs(recipe, sentences)
    root_label = next(iter(outputs["root_labels"]), None)
    if old and root_label in old["labels"]:  # It would lose its id, and shift those after it.
        raise JaxparseError(
            f"the new data's root label is {root_label!r}, which the model to start from gives to "
            f"other words; relabel the roots as {next(iter(old['root_labels']), 'root')!r}"
        )
    vocabularies = extend(vocabularies, outputs)
    if outputs["root_labels"]:  # The root label follows the new data, and has no id to keep.
        vocabularies = {**vocabularies, "root_labels": outputs["root_labels"]}
    encoder, given = recipe.encoder, {}
    if isinstance(encoder, LstmConfig) and encoder.vectors and old is None:
        normalise, wanted = Reader(recipe, {}).normalise, vocabularies["words"]
        words, table = read_vectors(encoder.vectors, normalise, encoder.most_vectors, wanted)
        vocabularies = extend(vocabularies, {"vectors": dict.fromkeys(words, 0)})
        recipe = recipe.override({"encoder.vector_size": table.shape[1]})
        given = {CONSTANTS: {"vectors": {"table": table}}}

    contextual = None
    if name := recipe.pretrained.name:
        contextual = Contextual(recipe)
        found = {
            # The parser must find a folder from wherever it is run.
            "name": str(Path(name).resolve()) if Path(name).is_dir() else name,
            "revision": contextual.encoder.revision,
            "fingerprint": contextual.encoder.fingerprint,
        }
        recipe = recipe.override({"pretrained": found})
    return _build(recipe, vocabularies, contextual), given


def restore_system(recipe: Recipe, vocabularies: Vocabularies) -> System:
    """The recipe's system, with stored vocabularies."""
    return _build(recipe, vocabularies, Contextual(recipe) if recipe.pretrained.name else None)


def _build(recipe: Recipe, vocabularies: Vocabularies, contextual: Contextual | None) -> System:
    if isinstance(recipe.decoder, PointerConfig):
        return StackPointerSystem(recipe, vocabularies, contextual)
    if recipe.units == "characters":
        return CharacterGraphSystem(recipe, vocabularies, contextual)
    return GraphSystem(recipe, vocabularies, contextual)
