"""Words and their tags, from a tagger's scores for each character's place in its word."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxparse._heads.base import Context, Encoded, Head, PerSentence, Request, Targets
from jaxparse._heads.losses import class_loss
from jaxparse._heads.odds import class_log_odds
from jaxparse._heads.tags import TagHead, Tags, classify
from jaxparse._recipes import Recipe
from jaxparse._transitions.character_trees import CharacterTree, to_words
from jaxparse.decoders._inputs import word_mask
from jaxparse.features._characters import CONTINUES, STARTS, Text, boundaries, spell
from jaxparse.features._vocabulary import ABSENT, Classes, Vocabularies
from jaxparse.nn._combined import align
from jaxparse.nn._parts import LabelScores
from jaxparse.nn._tokens import AnyArray, Column, Ids, Lengths, Mask, at
from jaxparse.treebank import RawText, Sentence

# The tagger's class is 4 * tag + place.
BEGIN, MIDDLE, END, SINGLE = PLACES = range(4)


class Words(NamedTuple):
    # With the root at position 0, and zeros as padding.
    last_characters: Column
    tags: Column
    # Of the class of each word's last character.
    log_odds: Float[AnyArray, "*batch N"]


class SegmentationHead(Head):
    name, metrics = "words", ("segmentation", "upos")
    collect = staticmethod(TagHead.collect)

    @staticmethod
    def serves(recipe: Recipe) -> bool:
        return recipe.tagger.enabled and recipe.units == "characters"

    def __init__(self, recipe: Recipe, vocabularies: Vocabularies) -> None:
        self._recipe, self._tagger = recipe, TagHead(recipe, vocabularies)
        # A word's classes need a tag, even if it is blank.
        self.tags = self._tagger.classes or Classes(["_"])
        self.fills = ("forms", *self._tagger.fills)

    def scores(self, encoded: Encoded) -> LabelScores:
        return classify("tagger", len(PLACES) * len(self.tags), self._recipe.tagger, encoded)

    def targets(self, sentences: Sequence[Sentence]) -> Targets:
        sizes = (list(map(len, spell(sentence))) for sentence in sentences)
        tags = (self.tags.encode(getattr(sentence, self._recipe.tags)) for sentence in sentences)
        return Targets(list(map(gold_classes, sizes, tags)))

    def loss(self, scores: LabelScores, targets: Ids, lengths: Lengths) -> PerSentence:
        return class_loss(scores, targets, lengths)

    def given(self, texts: Sequence[Text], request: Request) -> Sequence[Any]:
        return list(map(boundaries, texts))

    def predict(self, scores: LabelScores, given: Ids, context: Context) -> Words:
        return best_words(scores, given, word_mask(context.lengths, given.shape[1]))

    def write(self, text: Text, prediction: Words, request: Request) -> list[Sentence]:
        sizes = np.diff(prediction.last_characters)
        sentence = with_words(text, sizes[sizes > 0].tolist())
        tags = Tags(prediction.tags)
        return self._tagger.write(sentence, tags, request) if self._tagger.fills else [sentence]

    def log_odds(self, text: Any, prediction: Words, request: Request, rank: int) -> dict[str, Any]:
        tags = Tags(prediction.tags, prediction.log_odds)
        return self._tagger.log_odds(text, tags, request, rank) if self._tagger.fills else {}

    def average(self, members: Sequence[tuple["SegmentationHead", Any]]) -> LabelScores:
        def aligned(head: SegmentationHead, scores: LabelScores) -> LabelScores:
            tags = head.tags.encode(self.tags.names)[1:].tolist()
            return align(scores, tuple(max(len(PLACES) * t + p, -1) for t in tags for p in PLACES))

        return jnp.stack([aligned(*member) for member in members]).mean(axis=0)


def with_words(text: Text, sizes: Sequence[int]) -> Sentence:
    """Raw text cut into words of so many characters. Words that were given stay."""
    return Sentence.from_raw(text, sizes) if isinstance(text, RawText) else text


def with_character_tree(text: Text, tree: CharacterTree, column: str) -> Sentence:
    """Its words, heads and labels, and its tags unless the model learned none."""
    words = to_words(tree)
    sentence = with_words(text, words.sizes).without_ratings()
    if "_" not in words.tags:
        sentence = sentence.with_columns(**{column: words.tags})
    return sentence.with_tree(words.heads, words.labels)


def gold_classes(sizes: Sequence[int], tags: Int[np.ndarray, " words"]) -> Int[np.ndarray, " N"]:
    """The class of each character. A word without a tag has none."""
    classes = [ABSENT]
    for size, tag in zip(sizes, tags[1:], strict=True):
        places = [SINGLE] if size == 1 else [BEGIN, *[MIDDLE] * (size - 2), END]
        classes += [ABSENT if tag == ABSENT else len(PLACES) * tag + place for place in places]
    return np.array(classes, np.int32)


def best_words(scores: Float[AnyArray, "batch N classes"], known: Ids, is_character: Mask) -> Words:
    """Viterbi search among the sequences that spell whole words with one tag each."""
    tag, place = np.divmod(np.arange(scores.shape[-1]), len(PLACES))
    opens, closes = np.isin(place, (BEGIN, SINGLE)), np.isin(place, (END, SINGLE))
    may_follow = np.where(closes[:, None], opens[None], ~opens[None] & (tag[:, None] == tag[None]))

    # The root and the padding act as words of one character, so each sentence ends with a word.
    ruled_out = known[..., None] == np.where(opens, CONTINUES, STARTS)[None, None]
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
    tags, log_odds = classes // len(PLACES), class_log_odds(scores.swapaxes(0, 1), classes)
    return Words(last_characters, at(tags, last_characters), at(log_odds, last_characters))
