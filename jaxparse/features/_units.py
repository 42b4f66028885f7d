"""What a token is: a word or a character. Nothing else has to know which."""

import abc
import itertools
from collections.abc import Callable, Sequence

from jaxparse.features import _characters, _spelling
from jaxparse.features._batches import Axis
from jaxparse.features._characters import Dictionary, Text
from jaxparse.treebank import RawText, Sentence

Bags = Sequence[Sequence[str]]
Entries = Sequence[str]


class Units(abc.ABC):
    # The columns that its tokens come from.
    needs: tuple[str, ...]
    ngram_slots: int
    # A transformer's pieces, when it is fine-tuned.
    pieces: Axis
    normalise: Callable[[str], str]

    @abc.abstractmethod
    def tokens(self, text: Text) -> Sequence[str]: ...

    @abc.abstractmethod
    def length(self, sentence: Sentence) -> int:
        """The number of tokens, even past the limit."""

    @abc.abstractmethod
    def spaces_before(self, text: Text) -> Sequence[bool]: ...

    @abc.abstractmethod
    def ngrams(
        self, text: Text, tokens: Sequence[str], dictionary: Dictionary, own: Entries
    ) -> Bags:
        """Each token's n-grams, given the normalised tokens and the sentence's own entries."""

    def entries(self, text: Text, column: str) -> Entries:
        """What a training sentence adds to the dictionary."""
        return ()

    def test_input(self, gold: Sentence) -> Sentence:
        """What a parser is given when it is scored."""
        return gold


class Words(Units):
    needs, ngram_slots, pieces = ("forms",), _spelling.NGRAM_SLOTS, Axis("pieces", per_token=2)
    normalise = staticmethod(_spelling.normalise)

    def tokens(self, text: Text) -> Sequence[str]:
        return _characters.chunks(text)

    def length(self, sentence: Sentence) -> int:
        return len(sentence)

    def spaces_before(self, text: Text) -> Sequence[bool]:
        return [True] * len(self.tokens(text))

    def ngrams(
        self, text: Text, tokens: Sequence[str], dictionary: Dictionary, own: Entries
    ) -> Bags:
        return list(map(_spelling.word_ngrams, self.tokens(text)))


class Characters(Units):
    needs, ngram_slots, pieces = (), _characters.NGRAM_SLOTS, Axis("pieces", per_token=1)
    normalise = staticmethod(_characters.normalise_character)

    def tokens(self, text: Text) -> Sequence[str]:
        return list(itertools.chain(*_characters.spell(text)))

    def length(self, sentence: Sentence) -> int:
        return len(_characters.characters(" ".join(sentence.forms)))

    def spaces_before(self, text: Text) -> Sequence[bool]:
        words = zip(_characters.spell(text), ["", *text.spaces], strict=False)
        return [at == 0 and bool(gap) for word, gap in words for at in range(len(word))]

    def ngrams(
        self, text: Text, tokens: Sequence[str], dictionary: Dictionary, own: Entries
    ) -> Bags:
        return dictionary.ngrams(tokens, own)

    def entries(self, text: Text, column: str) -> Entries:
        words = ("".join(map(self.normalise, word)) for word in _characters.spell(text))
        return [f"{word}\t{tag}" for word, tag in zip(words, getattr(text, column), strict=True)]

    def test_input(self, gold: Sentence) -> Sentence:
        """Its text, since the words are to be found too."""
        return Sentence.from_raw(RawText(f"{gold.text} ", gold.location))


UNITS: dict[str, Units] = {"words": Words(), "characters": Characters()}
