"""Words and their tags, from a tagger's scores for each character's place in its word."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxparse._models.interface import at
from jaxparse._systems.characters import CONTINUES, STARTS
from jaxparse._systems.outputs import ABSENT, Ids

# The tagger's class is 4 * tag + place.
BEGIN, MIDDLE, END, SINGLE = PLACES = range(4)


class Words(NamedTuple):
    # With the root at position 0, and zeros as padding.
    last_characters: Int[Array, "batch N"]
    tags: Int[Array, "batch N"]


def gold_classes(sizes: Sequence[int], tags: Ids) -> Ids:
    """The class of each character. A word without a tag has none."""
    classes = [ABSENT]
    for size, tag in zip(sizes, tags[1:], strict=True):
        places = [SINGLE] if size == 1 else [BEGIN, *[MIDDLE] * (size - 2), END]
        classes += [ABSENT if tag == ABSENT else len(PLACES) * tag + place for place in places]
    return np.array(classes, np.int32)


def best_words(
    scores: Float[Array, "batch N classes"],
    boundaries: Int[Array, "batch N"],
    is_character: Bool[Array, "batch N"],
) -> Words:
    """Viterbi search among the sequences that spell whole words with one tag each."""
    tag, place = np.divmod(np.arange(scores.shape[-1]), len(PLACES))
    opens, closes = np.isin(place, (BEGIN, SINGLE)), np.isin(place, (END, SINGLE))
    may_follow = np.where(closes[:, None], opens[None], ~opens[None] & (tag[:, None] == tag[None]))

    # The root and the padding act as words of one character, so each sentence ends with a word.
    ruled_out = boundaries[..., None] == np.where(opens, CONTINUES, STARTS)[None, None]
    ruled_out |= ~is_character[..., None] & (place != SINGLE)[None, None]
    scores = jnp.where(is_character[..., None], jnp.nan_to_num(jax.nn.log_softmax(scores)), 0)
    scores = jnp.where(ruled_out, -jnp.inf, jnp.maximum(scores, -1e30)).swapaxes(0, 1)

    def forward(best: Array, score: Array) -> tuple[Array, Array]:
        paths = jnp.where(may_follow[None], best[:, :, None], -jnp.inf)
        return paths.max(axis=1) + score, best

    def backward(state: Array, best: Array) -> tuple[Array, Array]:
        return jnp.where(jnp.asarray(may_follow).T[state], best, -jnp.inf).argmax(axis=-1), state

    final, bests = jax.lax.scan(forward, scores[0], scores[1:])
    last = jnp.where(closes[None], final, -jnp.inf).argmax(axis=-1)
    first, rest = jax.lax.scan(backward, last, bests, reverse=True)
    classes = jnp.concatenate([first[None], rest]).T

    is_last = (is_character & jnp.asarray(closes)[classes]).at[:, 0].set(True)
    last_characters = jax.vmap(lambda row: jnp.flatnonzero(row, size=len(row)))(is_last)
    return Words(last_characters, at(classes, last_characters) // len(PLACES))
