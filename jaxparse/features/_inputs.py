"""All that a recipe reads of a sentence: the strings, their vocabularies, and their ids."""

import itertools
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from jaxparse._errors import JaxparseError
from jaxparse._recipes import Recipe
from jaxparse.features import _spelling
from jaxparse.features._characters import Text
from jaxparse.features._contextual import Contextual
from jaxparse.features._stand_ins import StandIns
from jaxparse.features._units import UNITS
from jaxparse.features._vocabulary import Bags, Vocabularies, Vocabulary, count, extend
from jaxparse.features._windows import Window
from jaxparse.nn._tokens import RESERVED, UNKNOWN, Tokens
from jaxparse.treebank import Sentence

PREFIX_LENGTH = 5
# With more of its tags unseen, the input probably uses another tag set.
UNSEEN_TAG_SHARE = 0.2


class Strings(NamedTuple):
    """One entry per token."""

    words: Sequence[str] = ()
    tags: Sequence[str] = ()
    ngrams: Bags = ()
    morphology: Bags = ()


class Inputs:
    def __init__(self, recipe: Recipe, vocabularies: Vocabularies) -> None:
        self._recipe, self.units = recipe, UNITS[recipe.units]
        self.needs = (*self.units.needs, *[recipe.tags] * (recipe.inputs == "tags"))
        self._dictionary = self.units.dictionary(vocabularies.get("dictionary", {}))
        self.words, self.tags = Vocabulary(vocabularies["words"]), Vocabulary(vocabularies["tags"])
        self.prefixes = None
        if recipe.encoder.kind == "sparse" or recipe.sparse.hash_bits:
            self.prefixes = Vocabulary(vocabularies.get("prefixes") or _prefixes(vocabularies))
        self.bags = {name: Vocabulary(vocabularies[name]) for name in _bags(recipe)}
        self.vectors = Vocabulary(vocabularies["vectors"]) if "vectors" in vocabularies else None
        reads_raw_text = recipe.tokenizer.enabled or recipe.units == "text"
        self._stand_ins = StandIns(vocabularies["words"]) if reads_raw_text else None
        has_transformer = bool(recipe.pretrained.name)
        self.contextual = Contextual(recipe.pretrained, self.units) if has_transformer else None

    @staticmethod
    def collect(recipe: Recipe, sentences: Sequence[Sentence], old: Vocabularies) -> Vocabularies:
        """The `old` vocabularies, extended by the strings of these training sentences."""
        units, bags = UNITS[recipe.units], _bags(recipe)
        entries = count(entry for s in sentences for entry in units.entries(s, recipe.tags))
        if entries and "ngrams" in bags:
            old = extend(old, {"dictionary": entries})
        dictionary = units.dictionary(old.get("dictionary", {}))
        texts = units.training_texts(sentences, once=True)
        read = [_strings(recipe, dictionary, text, training=True) for text in texts]
        new = {
            "words": count(word for strings in read for word in strings.words),
            "tags": count(tag for strings in read for tag in strings.tags),
        }
        for name in bags:  # A feature seen once would only let the model learn its sentence.
            new[name] = count((f for s in read for bag in getattr(s, name) for f in bag), least=2)
        if "words" in old:  # Derived anew, the prefixes would get other ids.
            old = {"prefixes": _prefixes(old), **old}
            new["prefixes"] = _prefixes(new)
        return extend(old, new)

    def encode(self, texts: Sequence[Any], *, training: bool = False) -> list[Tokens]:
        encoded = []
        for text in map(self._familiar, texts):
            strings = _strings(self._recipe, self._dictionary, text, training=training)
            if "_" in strings.tags and "_" not in self.tags:
                raise _missing_tags(self._recipe, text)
            encoded.append(self._ids(strings))
        self._warn_of_other_annotation(texts, encoded)
        contextual = self.contextual.inputs(texts) if self.contextual else itertools.repeat(None)
        return [t._replace(contextual=given) for t, given in zip(encoded, contextual, strict=False)]

    def blank(self) -> Tokens:
        """A root without words, which shows a network what inputs to expect."""
        states = self.contextual.blank_states() if self.contextual else None
        return self._ids(Strings())._replace(contextual=states)

    def _familiar(self, text: Any) -> Any:
        if self._stand_ins is None:
            return text
        field = "characters" if isinstance(text, Window) else "forms"
        strings = self._stand_ins(given := getattr(text, field))
        return text if strings is given else replace(text, **{field: tuple(strings)})

    def _ids(self, strings: Strings) -> Tokens:
        words = self.words.encode(strings.words)
        prefixes = (word[:PREFIX_LENGTH] for word in strings.words)
        slots = {"ngrams": self.units.ngram_slots, "morphology": _spelling.MORPHOLOGY_SLOTS}
        return Tokens(
            words=words,
            prefixes=self.prefixes.encode(prefixes) if self.prefixes else words,
            tags=self.tags.encode(strings.tags),
            counts=self.words.counts[words],
            vectors=self.vectors.encode(strings.words) if self.vectors else None,
            **{n: ids.encode_bags(getattr(strings, n), slots[n]) for n, ids in self.bags.items()},
        )

    def _warn_of_other_annotation(self, texts: Sequence[Any], encoded: list[Tokens]) -> None:
        if self._recipe.inputs != "tags":
            return
        unseen = sum(np.count_nonzero(tokens.tags == UNKNOWN) for tokens in encoded)
        if unseen > UNSEEN_TAG_SHARE * sum(len(tokens.tags) - 1 for tokens in encoded):
            warnings.warn(
                f"more than {UNSEEN_TAG_SHARE:.0%} of the {self._recipe.tags.upper()} tags were "
                "never seen in training; if the input uses another tag set, trees will be poor",
                stacklevel=1,
            )
        expects_morphology = len(self.bags.get("morphology", ())) > len(RESERVED)
        columns = (getattr(text, name) for text in texts for name in ("lemmas", "feats"))
        if texts and expects_morphology and all(set(column) == {"_"} for column in columns):
            warnings.warn(
                "the model reads LEMMA and FEATS, and the input has none; for better trees, train "
                "one with --set encoder.morphology=false",
                stacklevel=1,
            )


def _bags(recipe: Recipe) -> list[str]:
    config, reads_tags = recipe.embeddings, recipe.inputs == "tags"
    return ["ngrams"] * bool(config.ngram_size) + ["morphology"] * (
        config.morphology and reads_tags
    )


def _strings(recipe: Recipe, dictionary: Any, text: Text | Window, *, training: bool) -> Strings:
    units, bags = UNITS[recipe.units], _bags(recipe)
    words = list(map(units.normalise, units.tokens(text)))
    strings = Strings(words, ["word"] * len(words))
    if recipe.inputs == "tags":
        strings = strings._replace(tags=getattr(text, recipe.tags))
        if set(strings.tags) == {"_"}:
            raise _missing_tags(recipe, text)
    if "ngrams" in bags:
        own = units.entries(text, recipe.tags) if training else None
        strings = strings._replace(ngrams=units.ngrams(text, words, dictionary, own))
    if "morphology" in bags and isinstance(text, Sentence):
        strings = strings._replace(
            morphology=list(map(_spelling.morphology, text.lemmas, text.feats))
        )
    return strings


def _prefixes(vocabularies: Vocabularies) -> dict[str, int]:
    return count(word[:PREFIX_LENGTH] for word in vocabularies["words"])


def _missing_tags(recipe: Recipe, text: Text | Window) -> JaxparseError:
    other = "xpos" if recipe.tags == "upos" else "upos"
    return JaxparseError(
        f"{text.location}: {recipe.tags.upper()} is '_', but the recipe {recipe.name} reads "
        f"it. Tag the input first, or train a model with --inputs words or --set tags={other}"
    )
