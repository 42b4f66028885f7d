"""Systems: a model joined with its search and its loss, behind the one seam that training sees."""

from collections.abc import Sequence

from jaxparse._recipes import Recipe
from jaxparse._systems.graph import GraphSystem
from jaxparse._systems.lexicon import Lexicon
from jaxparse._systems.protocol import Params, System
from jaxparse._systems.vocabulary import Vocabularies
from jaxparse.treebank import Sentence


def new_system(recipe: Recipe, sentences: Sequence[Sentence]) -> System:
    """The recipe's system, with the vocabularies of these training sentences."""
    return GraphSystem(recipe, Lexicon.collect(recipe, sentences))


def restore_system(recipe: Recipe, vocabularies: Vocabularies) -> System:
    """The recipe's system, with stored vocabularies."""
    return GraphSystem(recipe, Lexicon(recipe, vocabularies))


__all__ = ["Params", "System", "new_system", "restore_system"]
