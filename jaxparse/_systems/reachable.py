"""Training targets for gold trees that a decoder cannot produce."""

from collections.abc import Sequence
from types import ModuleType

import numpy as np
from jaxtyping import Float, Int32

from jaxparse._batching import fill_buckets
from jaxparse.decoders import eisner
from jaxparse.treebank import MAX_WORDS, is_projective

Heads = Int32[np.ndarray, " N"]

ROWS = 8
WIDTHS = (64, 256, MAX_WORDS)


def reachable_targets(trees: Sequence[Heads], decoder: ModuleType) -> list[Heads]:
    """For each tree, whole or partial, the decoder's tree that shares the most arcs with it."""
    hard = [index for index, heads in enumerate(trees) if not _is_reachable(heads, decoder)]
    nearest = dict(zip(hard, _nearest([trees[index] for index in hard], decoder), strict=True))
    return [nearest.get(index, heads) for index, heads in enumerate(trees)]


def _is_reachable(heads: Heads, decoder: ModuleType) -> bool:
    is_one_tree = int(np.count_nonzero(heads == 0)) == 1 and bool((heads[1:] >= 0).all())
    return is_one_tree and (decoder is not eisner or is_projective(heads[1:].tolist()))


def _nearest(trees: Sequence[Heads], decoder: ModuleType) -> list[Heads]:
    nearest = list(trees)
    for width, members in fill_buckets((len(heads) - 1 for heads in trees), WIDTHS).items():
        for start in range(0, len(members), ROWS):
            chunk = members[start : start + ROWS]
            arcs = np.zeros((ROWS, width + 1, width + 1), np.float32)
            lengths = np.zeros(ROWS, np.int32)
            for row, heads in enumerate(trees[index] for index in chunk):
                arcs[row, : len(heads), : len(heads)] = _closeness(heads)
                lengths[row] = len(heads) - 1
            found = np.asarray(decoder.decode(arcs, lengths).heads)
            for row, index in enumerate(chunk):
                nearest[index] = found[row, : lengths[row] + 1]
    return nearest


def _closeness(heads: Heads) -> Float[np.ndarray, "N N"]:
    """1 for a gold arc. Arcs from near ancestors break ties, and never add up to as much."""
    arcs = np.zeros((len(heads), len(heads)), np.float32)
    for word in range(1, len(heads)):
        ancestor, height = heads[word], 1
        while ancestor >= 0:
            arcs[ancestor, word] = 1 if height == 1 else 1 / (height * len(heads))
            ancestor, height = heads[ancestor], height + 1
    return arcs
