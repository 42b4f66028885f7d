"""Exact inference over dependency trees: part scores in, trees and their statistics out.

Position 0 is the root and the words are 1..n. Every function takes any number of leading
batch axes, stays on the device, and composes with `jax.jit`, `jax.vmap` and `jax.grad`.
"""

from jaxparse.decoders import eisner, mst
from jaxparse.decoders._backends import available_backends
from jaxparse.decoders._pruning import prune
from jaxparse.decoders._scores import Parse, PrunedScores, Scores
from jaxparse.decoders._trees import constrain, tree_score

__all__ = [
    "Parse",
    "PrunedScores",
    "Scores",
    "available_backends",
    "constrain",
    "eisner",
    "mst",
    "prune",
    "tree_score",
]
