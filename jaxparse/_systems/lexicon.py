"""The strings that a parser reads, and their ids."""

import functools
import itertools
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from jaxparse._errors import JaxparseError
from jaxparse._models.interface import RESERVED, UNKNOWN, Tokens
from jaxparse._recipes import LstmConfig, Recipe
from jaxparse._systems import characters, spelling
from jaxparse._systems.vocabulary import Vocabularies, Vocabulary, count, extend
from jaxparse.treebank import Sentence

PREFIX_LENGTH = 5
# With more of its tags unseen, the input probably uses another tag set.
UNSEEN_TAG_SHARE = 0.2


class Strings(NamedTuple):
    """One entry per token, which is a word or a character."""

    words: Sequence[str]
    tags: Sequence[str]
    ngrams: Sequence[Sequence[str]]
    morphology: Sequence[Sequence[str]]


class Reader:
    """Finds in a sentence the strings that a recipe reads."""

    def __init__(self, recipe: Recipe, vocabularies: Vocabularies) -> None:
        self._recipe = recipe
        neural = recipe.encoder if isinstance(recipe.encoder, LstmConfig) else LstmConfig()
        self.by_character = recipe.units == "characters"
        self.reads_ngrams = neural.ngram_size > 0
        self.reads_morphology = neural.morphology and recipe.inputs == "tags"
        self.normalise = characters.normalise_character if self.by_character else spelling.normalise
        self._dictionary = characters.Dictionary(vocabularies.get("dictionary", {}))

    def tokens(self, sentence: Sentence) -> Sequence[str]:
        if self.by_character:
            return list(itertools.chain(*characters.spell(sentence)))
        if sentence._is_raw:
            raise JaxparseError(
                f"the recipe {self._recipe.name} reads words, not raw text. Tokenise the text and "
                "give it as tokens, or train a character-level recipe such as chinese"
            )
        return sentence.forms

    def __call__(self, sentences: Iterable[Sentence], *, training: bool) -> Iterator[Strings]:
        # Most tokens of a text repeat an earlier one.
        normalise = functools.cache(self.normalise)
        word_ngrams = functools.cache(spelling.word_ngrams)
        morphology = functools.cache(spelling.morphology)
        for sentence in sentences:
            words = list(map(normalise, self.tokens(sentence)))
            ngrams: Sequence[Sequence[str]] = ()
            if self.reads_ngrams and self.by_character:
                ngrams = self._dictionary.ngrams(words, self.entries(sentence) if training else ())
            elif self.reads_ngrams:
                ngrams = list(map(word_ngrams, sentence.forms))
            features = map(morphology, sentence.lemmas, sentence.feats)
            yield Strings(
                words,
                self._tags(sentence) if self._recipe.inputs == "tags" else ["word"] * len(words),
                ngrams,
                list(features) if self.reads_morphology else (),
            )

    def entries(self, sentence: Sentence) -> list[str]:
        return characters.dictionary_entries(sentence, getattr(sentence, self._recipe.tags))

    def _tags(self, sentence: Sentence) -> Sequence[str]:
        tags = getattr(sentence, self._recipe.tags)
        if set(tags) == {"_"}:
            raise _missing_tags(self._recipe, sentence)
        return tags


class Lexicon:
    """A parser's input vocabularies."""

    def __init__(self, recipe: Recipe, vocabularies: Vocabularies) -> None:
        self._recipe = recipe
        self.reader = Reader(recipe, vocabularies)
        self.words = Vocabulary(vocabularies["words"])
        self.prefixes = Vocabulary(vocabularies.get("prefixes") or _prefixes(vocabularies))
        self.tags = Vocabulary(vocabularies["tags"])
        self.ngrams = Vocabulary(vocabularies["ngrams"] if self.reader.reads_ngrams else {})
        self.morphology = Vocabulary(
            vocabularies["morphology"] if self.reader.reads_morphology else {}
        )
        self.vectors = Vocabulary(vocabularies["vectors"]) if "vectors" in vocabularies else None

    def encode(self, sentences: Sequence[Sentence], *, training: bool = False) -> list[Tokens]:
        encoded = []
        read = self.reader(sentences, training=training)
        for sentence, strings in zip(sentences, read, strict=True):
            if "_" in strings.tags and "_" not in self.tags:
                raise _missing_tags(self._recipe, sentence)
            encoded.append(self._ids(strings))
        unseen = sum(np.count_nonzero(tokens.tags == UNKNOWN) for tokens in encoded)
        if unseen > UNSEEN_TAG_SHARE * sum(map(len, sentences)):
            warnings.warn(
                f"more than {UNSEEN_TAG_SHARE:.0%} of the {self._recipe.tags.upper()} tags were "
                "never seen in training; if the input uses another tag set, trees will be poor",
                stacklevel=1,
            )
        expects_morphology = len(self.morphology) > len(RESERVED)
        columns = (column for s in sentences for column in (s.lemmas, s.feats))
        if sentences and expects_morphology and all(set(column) == {"_"} for column in columns):
            warnings.warn(
                "the model reads LEMMA and FEATS, and the input has none; for better trees, train "
                "one with --set encoder.morphology=false",
                stacklevel=1,
            )
        return encoded

    def blank(self) -> Tokens:
        """A root without words, which shows a model what inputs to expect."""
        return self._ids(Strings((), (), (), ()))

    def _ids(self, strings: Strings) -> Tokens:
        reader, words = self.reader, self.words.encode(strings.words)
        slots = (characters if reader.by_character else spelling).NGRAM_SLOTS
        return Tokens(
            words=words,
            prefixes=self.prefixes.encode(word[:PREFIX_LENGTH] for word in strings.words),
            tags=self.tags.encode(strings.tags),
            counts=self.words.counts[words],
            ngrams=self.ngrams.encode_bags(strings.ngrams, slots) if reader.reads_ngrams else None,
            morphology=self.morphology.encode_bags(strings.morphology, spelling.MORPHOLOGY_SLOTS)
            if reader.reads_morphology
            else None,
            vectors=self.vectors.encode(strings.words) if self.vectors else None,
        )


def collect_inputs(
    recipe: Recipe, sentences: Sequence[Sentence], old: Vocabularies
) -> Vocabularies:
    """The `old` vocabularies, extended by the strings of these training sentences."""
    reader = Reader(recipe, old)
    if reader.by_character and reader.reads_ngrams:
        old = extend(old, {"dictionary": count(itertools.chain(*map(reader.entries, sentences)))})
        reader = Reader(recipe, old)
    read = list(reader(sentences, training=True))
    new = {
        "words": count(word for strings in read for word in strings.words),
        "tags": count(tag for strings in read for tag in strings.tags),
    }
    # A feature seen once would only let the model learn its sentence by heart.
    if reader.reads_ngrams:
        new["ngrams"] = count((f for s in read for bag in s.ngrams for f in bag), least=2)
    if reader.reads_morphology:
        new["morphology"] = count((f for s in read for bag in s.morphology for f in bag), least=2)
    if "words" in old:  # Derived anew, the prefixes would get other ids.
        old = {"prefixes": _prefixes(old), **old}
        new["prefixes"] = _prefixes(new)
    return extend(old, new)


def _prefixes(vocabularies: Vocabularies) -> dict[str, int]:
    return count(word[:PREFIX_LENGTH] for word in vocabularies["words"])


def _missing_tags(recipe: Recipe, sentence: Sentence) -> JaxparseError:
    other = "xpos" if recipe.tags == "upos" else "upos"
    return JaxparseError(
        f"{sentence.location}: {recipe.tags.upper()} is '_', but the recipe {recipe.name} reads "
        f"it. Tag the input first, or train a model with --inputs words or --set tags={other}"
    )
