"""The states of a batch's pieces to those of its tokens, on the device that holds them.

It is a program of its own, so the number of tokens has no part in the shape of the layers' batch.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from jaxparse._model.pretrained.storage import DTYPE
from jaxparse._runtime.programs import Program
from jaxparse.nn import Subwords, TransformerConfig, cut


class Window(NamedTuple):
    """A sentence's pieces, or as many of them as the encoder reads at once."""

    ids: Int[np.ndarray, " width"]
    # For each piece of a token that is best read in this window, its slot and that token.
    slots: Int[np.ndarray, " pairs"]
    tokens: Int[np.ndarray, " pairs"]
    # How many pieces each of the sentence's tokens has, in all its windows.
    counts: Int[np.ndarray, " N"]


class Pooled(NamedTuple):
    # A window's part of each token's mean.
    tokens: Float[np.ndarray, "N groups hidden"]
    # The states beyond the groups, which are not pooled.
    slots: Float[np.ndarray, "width others hidden"]


def windows_of(
    config: TransformerConfig, sentence: Subwords
) -> tuple[list[Window], Int[np.ndarray, " T"]]:
    """Returns a sentence's windows, and each piece's best slot, counting through them."""
    sources, _, [best] = cut(config.window, np.array([len(sentence.ids)]), len(sentence.ids))
    ids = np.concatenate([config.delimiters, sentence.ids - 1])[sources[0]]
    starts, ends = np.asarray(sentence.spans).T
    counts = ends - starts
    tokens = np.repeat(np.arange(len(counts)), counts)
    pieces = np.arange(len(tokens)) + (ends - counts.cumsum())[tokens]
    owners, slots = np.divmod(best[pieces], ids.shape[1])
    masks = (owners == nth for nth in range(len(ids)))
    return [
        Window(own, slots[m], tokens[m], counts) for own, m in zip(ids, masks, strict=True)
    ], best


def pool(
    states: Float[Array, "slots kept hidden"], windows: Sequence[Window], groups: int
) -> list[Pooled]:
    """Returns the result of each of the windows that lie end to end in `states`."""
    first_slots = np.cumsum([0, *(len(window.ids) for window in windows)])
    first_tokens = np.cumsum([0, *(len(window.counts) for window in windows)])
    slots = np.concatenate([w.slots + at for w, at in zip(windows, first_slots, strict=False)])
    tokens = np.concatenate([w.tokens + at for w, at in zip(windows, first_tokens, strict=False)])
    counts = np.concatenate([window.counts for window in windows])
    # Tokens may share a piece, so there can be more of them than slots.
    size = len(states) * -(-max(len(slots), len(counts)) // len(states))

    def padded(array: np.ndarray, fill: int) -> np.ndarray:
        return np.pad(array.astype(np.int32), (0, size - len(array)), constant_values=fill)

    # The parts of a sentence with several windows are rounded only once they have been added up.
    program = _program(groups, DTYPE if len(slots) == counts.sum() else np.dtype(np.float32))
    given = padded(slots, 0), padded(tokens, size), padded(np.maximum(counts, 1), 1)
    means, others = jax.device_get(program(states, *given))
    return list(
        map(Pooled, np.split(means, first_tokens[1:])[:-1], np.split(others, first_slots[1:]))
    )


@functools.cache
def _program(groups: int, dtype: np.dtype) -> Program:
    def means(states: Array, slots: Array, tokens: Array, counts: Array) -> tuple[Array, Array]:
        pieces = states[slots, :groups]
        sums = jax.ops.segment_sum(pieces, tokens, len(counts), indices_are_sorted=True)
        return (sums / counts[:, None, None]).astype(dtype), states[:, groups:].astype(DTYPE)

    return Program(means, ("pool", groups, dtype))
