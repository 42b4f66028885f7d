"""What a token is: a word, or a character of a sentence or of running text."""

import abc
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from jaxparse.features import _characters, _lexicon, _spelling
from jaxparse.features._batches import Axis
from jaxparse.features._characters import Dictionary, Text
from jaxparse.features._running_text import training_windows
from jaxparse.features._vocabulary import Bags
from jaxparse.features._windows import WIDTH, Window
from jaxparse.treebank import MAX_WORDS, RawText, Sentence

Entries = Sequence[str]


class Units(abc.ABC):
    # The columns that its tokens come from.
    needs: tuple[str, ...]
    ngram_slots: int
    # A transformer's pieces, when it is fine-tuned.
    pieces: Axis
    normalise: Callable[[str], str]
    # In prediction: the padded lengths, the longest that is packed with others in one row, and the
    # most tokens in a batch on a CPU.
    widths: tuple[int, ...] = (16, 24, 32, 48, 64, *range(128, MAX_WORDS + 1, 128))
    packed_width = 127
    batch_tokens = 512

    @abc.abstractmethod
    def tokens(self, text: Any) -> Sequence[str]: ...

    @abc.abstractmethod
    def length(self, sentence: Sentence) -> int:
        """The number of tokens, even past the limit."""

    @abc.abstractmethod
    def spaces_before(self, text: Any) -> Sequence[bool]: ...

    @abc.abstractmethod
    def ngrams(
        self, text: Any, tokens: Sequence[str], dictionary: Any, own: Entries | None
    ) -> Bags:
        """Each token's n-grams, given the normalised tokens and, in training, its own entries."""

    def entries(self, text: Any, column: str) -> Entries:
        """What a training sentence adds to the dictionary."""
        return ()

    def dictionary(self, entries: Mapping[str, int]) -> Any:
        return Dictionary(entries)

    def training_texts(self, sentences: Sequence[Sentence], *, once: bool = False) -> Sequence[Any]:
        """What a stage learns from. With `once`, nothing in it is repeated."""
        return sentences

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
        self, text: Text, tokens: Sequence[str], dictionary: Dictionary, own: Entries | None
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
        self, text: Text, tokens: Sequence[str], dictionary: Dictionary, own: Entries | None
    ) -> Bags:
        return dictionary.ngrams(tokens, own or ())

    def entries(self, text: Text, column: str) -> Entries:
        words = ("".join(map(self.normalise, word)) for word in _characters.spell(text))
        return [f"{word}\t{tag}" for word, tag in zip(words, getattr(text, column), strict=True)]

    def test_input(self, gold: Sentence) -> Sentence:
        """Its text, since the words are to be found too."""
        return Sentence.from_raw(RawText(f"{gold.text} ", gold.location))


class RunningText(Units):
    """Its texts are windows over paragraphs, in which the sentences are yet to be found."""

    needs, ngram_slots, pieces = (), _lexicon.SLOTS, Characters.pieces
    normalise = staticmethod(_lexicon.symbol)
    widths, batch_tokens = (WIDTH // 4, WIDTH), 16 * WIDTH

    def length(self, sentence: Sentence) -> int:
        return len(_characters.characters(sentence.text))

    def tokens(self, text: Window) -> Sequence[str]:
        return text.characters

    def spaces_before(self, text: Window) -> Sequence[bool]:
        return [False, *text.spaced[:-1]]

    def ngrams(
        self, text: Window, tokens: Sequence[str], dictionary: _lexicon.Lexicon, own: Entries | None
    ) -> Bags:
        return dictionary.features(text, training=own is not None)

    def entries(self, text: Sentence | Window, column: str) -> Entries:
        return _lexicon.entries(text, column) if isinstance(text, Sentence) else ()

    def dictionary(self, entries: Mapping[str, int]) -> _lexicon.Lexicon:
        return _lexicon.Lexicon(entries)

    def training_texts(self, sentences: Sequence[Sentence], *, once: bool = False) -> list[Window]:
        return training_windows(sentences, once=once)


UNITS: dict[str, Units] = {"words": Words(), "characters": Characters(), "text": RunningText()}
