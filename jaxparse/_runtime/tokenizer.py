"""Running text to sentences of words, as a stream: windows go in, and their cores are joined."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from jaxparse._heads.multiwords import MultiwordHead
from jaxparse._runtime.prediction import Predictor
from jaxparse.features._edits import COPY, Edit
from jaxparse.features._windows import Window, windows
from jaxparse.treebank import MAX_WORDS, RawText, Sentence, TreebankError
from jaxparse.treebank._addresses import atoms
from jaxparse.treebank._documents import Document, Place, paragraphs, split_chunks
from jaxparse.treebank._errors import Invalid
from jaxparse.treebank._limits import MAX_LINE_CHARACTERS
from jaxparse.treebank._tokens import (
    TextToken,
    before_new_paragraph,
    check_bare,
    opens_paragraph,
    text_tokens,
    to_sentence,
    unparsed_lines,
    with_multiwords,
)

# So many windows are in memory at a time.
WINDOWS = 512
# A sentence that has not ended after so many words is cut at its likeliest end.
LONGEST_SENTENCE = 512

# With the log-odds that the sentence ends there.
Scored = tuple[TextToken, float]


class Tokenizer:
    """A stage whose heads find boundaries and multiword tokens, with its weights."""

    def __init__(self, predictor: Predictor, params: Any) -> None:
        self._predictor, self._params = predictor, params
        heads = (head for head in predictor.stage.outputs if isinstance(head, MultiwordHead))
        self._multiwords = next(heads, None)

    def split(self, documents: Iterable[Document], format: str) -> Iterator[Sentence | Invalid]:
        """The documents' sentences, numbered throughout. Only a given sentence can be too long."""
        found = self._sentences(documents, format)
        for sentence, following in itertools.pairwise(itertools.chain(found, [None])):
            is_last = isinstance(following, Sentence) and opens_paragraph(following)
            if is_last and isinstance(sentence, Sentence):
                sentence = before_new_paragraph(sentence)
            yield from filter(None, [sentence])

    def tokenize(self, texts: Sequence[RawText | Sentence], *, expand: bool) -> list[Sentence]:
        """Each raw text as one sentence. With `expand`, given tokens are split into words too."""

        def window_of(text: RawText | Sentence) -> Iterable[Window]:
            if isinstance(text, RawText):
                offset = text.start + len(text.text) - len(text.text.lstrip())
                place = Place(text.location, None, offset, comments=text.comments)
                if not (chunks := split_chunks(text.text)):
                    raise TreebankError(f"{text.location}: the sentence has no words")
                return windows(place, chunks)
            check_bare(text)
            spaced = (split_chunks(token.text + token.gap) for token in text_tokens(text))
            return windows(Place(text.location), itertools.chain(*spaced))

        def is_wanted(text: RawText | Sentence) -> bool:
            if isinstance(text, RawText):
                return True
            return expand and not text.multiword_tokens and any(map(split_chunks, text.forms))

        found = self._paragraphs(w for text in filter(is_wanted, texts) for w in window_of(text))
        sentences = []
        for text in texts:
            if isinstance(text, RawText):
                place, own = next(found)
                text = to_sentence([token for token, _ in self._tokens(own)], place)
            elif is_wanted(text):
                text = self._expanded(text, next(found)[1])
            sentences.append(text)
        return sentences

    def _sentences(
        self, documents: Iterable[Document], format: str
    ) -> Iterator[Sentence | Invalid]:
        ids, is_given = itertools.count(1), format == "sentences"
        texts = (each for document in documents for each in paragraphs(document, format))
        for place, own in self._paragraphs(w for each in texts for w in windows(*each)):
            place = place._replace(comments=(*place.comments, *["# newpar"] * (not is_given)))
            scored = self._tokens(own)
            for tokens in [_whole_line(scored, place)] if is_given else cut_sentences(scored):
                place = place._replace(comments=(*place.comments, f"# sent_id = {next(ids)}"))
                text = "".join(token.text + token.gap for token in tokens)
                try:
                    yield to_sentence(tokens, place)
                except TreebankError as error:
                    yield Invalid(error, unparsed_lines(tokens, place))
                place = place.after(text)

    def _paragraphs(self, given: Iterable[Window]) -> Iterator[tuple[Place, Iterator[Window]]]:
        """The windows with their predictions. A paragraph's must all be read before the next."""

        def predicted() -> Iterator[Any]:
            rest = iter(given)
            while batch := list(itertools.islice(rest, WINDOWS)):
                yield from (window for [window], _ in self._predictor(self._params, batch))

        def paragraph(window: Window) -> Iterator[Window]:
            yield window
            while not window.is_last:
                yield (window := next(stream))

        for first in (stream := predicted()):
            yield first.place, paragraph(first)

    def _tokens(self, paragraph: Iterable[Window]) -> Iterator[Scored]:
        characters, gaps, edits = list[str](), list[str](), list[Edit]()
        for window in paragraph:
            core, start, carried = window.core, 0, len(characters)
            characters += window.characters[core]
            gaps += window.gaps[core]
            edits += window.edits[core]
            odds = zip(window.token_ends[core], window.sentence_ends[core], strict=True)
            for stop, (ends_token, ends_sentence) in enumerate(odds, carried + 1):
                if ends_token <= 0:
                    continue
                own, inner = characters[start:stop], gaps[start : stop - 1]
                if any(inner):
                    text, words = "".join(map(str.__add__, own, [*inner, ""])), tuple[str, ...]()
                else:
                    text, words = "".join(own), self._words(own, edits[start:stop])
                yield TextToken(text, gaps[stop - 1], words), ends_sentence
                start = stop
            del characters[:start], gaps[:start], edits[:start]

    def _expanded(self, sentence: Sentence, paragraph: Iterable[Window]) -> Sentence:
        edits, words = iter([edit for w in paragraph for edit in w.edits[w.core]]), []
        for form in sentence.forms:
            characters = [each for chunk, _ in split_chunks(form) for each in atoms(chunk)]
            own = list(itertools.islice(edits, len(characters)))
            words.append(self._words(characters, own) if "".join(characters) == form else ())
        return with_multiwords(sentence, words)

    def _words(self, characters: Sequence[str], edits: list[Edit]) -> tuple[str, ...]:
        if self._multiwords is None or edits.count(COPY) == len(edits):
            return ()
        return self._multiwords.words(characters, edits)


def cut_sentences(tokens: Iterable[Scored]) -> Iterator[list[TextToken]]:
    """A paragraph's sentences, none much longer than `LONGEST_SENTENCE` words."""
    pending, odds, words = list[TextToken](), list[float](), 0
    for token, ends_sentence in tokens:
        pending.append(token)
        odds.append(ends_sentence)
        words += len(token.words) or 1
        if ends_sentence > 0 or words >= LONGEST_SENTENCE:
            # Early ends are passed over, so that a text without any does not fall into crumbs.
            late = range(len(odds) - 1, len(odds) // 8 - 1, -1)
            size = 1 + max(late, key=odds.__getitem__)
            yield pending[:size]
            del pending[:size], odds[:size]
            words = sum(len(each.words) or 1 for each in pending)
    yield from filter(None, [pending])


def _whole_line(tokens: Iterable[Scored], place: Place) -> list[TextToken]:
    line, size = [], 0
    for token, _ in tokens:
        line.append(token)
        if (size := size + len(token.text) + 1) > MAX_LINE_CHARACTERS:
            raise TreebankError(
                f"{place.location}: the line is far longer than the limit of {MAX_WORDS} words for "
                "a sentence; --format text finds the sentences in a line"
            )
    return line
