"""What a tokeniser reads at each character: its neighbours, and the training words around it."""

import functools
import itertools
import operator
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from jaxparse.features._characters import normalise_character
from jaxparse.features._edits import BREAK, COPY, Edit, find_edits, fold
from jaxparse.features._spelling import remembered
from jaxparse.features._vocabulary import Run
from jaxparse.features._windows import Window
from jaxparse.treebank import Sentence
from jaxparse.treebank._addresses import atoms, is_address

SLOTS = 11
LONGEST_MATCH = 20
# Longer chunks hardly recur, and are not remembered.
LONGEST_REMEMBERED = 30

Features = tuple[str, ...]


@remembered
def symbol(character: str) -> str:
    """Lower-cased, with one symbol for all digits and one for all addresses."""
    return "www" if is_address(character) else normalise_character(fold(character))


def entries(sentence: Sentence, column: str) -> list[str]:
    """Each word with its tag, and each multiword token with its words."""
    words = zip(sentence.forms, getattr(sentence, column), strict=True)
    multiwords = (
        (form, fold(BREAK.join(sentence.forms[ids.start - 1 : ids.stop - 1])))
        for form, ids, _, _ in sentence.multiword_tokens
        if len(ids) > 1
    )
    return [f"{_key(form)}\t{analysis}" for form, analysis in (*words, *multiwords)]


class Lexicon:
    """In training each count is one lower, or the model would never meet an unknown word."""

    def __init__(self, entries: Mapping[str, int]) -> None:
        self._analyses: dict[str, dict[str, int]] = defaultdict(dict)
        # Neighbouring parts of the words that hold spaces.
        self._pairs: Counter[tuple[str, str]] = Counter()
        for entry, count in entries.items():
            key, _, analysis = entry.partition("\t")
            self._analyses[key][analysis] = count
            for pair in itertools.pairwise(key.split(" ")):
                self._pairs[_digitless(pair[0]), _digitless(pair[1])] += count
        self._remembered, self._entry = remembered(self._features), remembered(self._describe)

    def expansions(self, characters: Sequence[str]) -> list[tuple[Edit, ...]]:
        """The edits that training had for this token, the commonest first."""
        known = Counter(self._analyses.get("".join(map(fold, characters)), {})).most_common()
        splits = (tuple(analysis.split(BREAK)) for analysis, _ in known if BREAK in analysis)
        return [find_edits(tuple(characters), words) for words in splits]

    def features(self, window: Window, *, training: bool) -> list[Run]:
        """One run for each chunk of text between spaces."""
        characters, found, last = tuple(window.characters), list[Run](), ""
        ends = itertools.compress(range(1, len(characters)), window.spaced)
        for start, stop in itertools.pairwise([0, *ends, len(characters)]):
            chunk = characters[start:stop]
            describe = self._remembered if len(chunk) <= LONGEST_REMEMBERED else self._features
            own, first_part, last_part = describe(chunk, training)
            if (count := self._pairs.get((last, first_part), 0) - training) > 0:
                *others, final = found.pop().bags
                found.append(Run([*others, (*final, f"joined {_frequency(count)}")]))
            found.append(own)
            last = last_part
        return found

    def _features(self, chunk: tuple[str, ...], training: bool) -> tuple[Run, str, str]:
        """Each character's features, and the chunk as the later and the earlier part of a pair."""
        letters, size = list(map(fold, chunk)), len(chunk)
        symbols, kinds = [" ", *map(symbol, chunk), " "], [" ", *map(_kind, chunk), " "]
        # Whether a position lies anywhere but between two letters.
        is_edge = [not (a[0] in "LM" and b[0] in "LM") for a, b in itertools.pairwise(kinds)]
        known: list[dict[str, str]] = [{} for _ in chunk]
        for length, start, key in sorted(self._matches(letters)):  # Longer ones take the slots.
            stop = start + length
            found = self._entry(key, min(length, 4), is_edge[start], is_edge[stop], training)
            if found is None:
                continue
            known[start]["start"], known[stop - 1]["end"], inside, words = found
            for at in range(start + 1, stop):
                known[at]["in"] = inside
            if words:
                for at, edit in enumerate(find_edits(chunk[start:stop], words)[1:], start + 1):
                    known[at]["in"] = inside if edit == COPY else f"edit {'/'.join(edit)}"
        own = list(map(_around, symbols, symbols[1:], symbols[2:], kinds, kinds[1:], kinds[2:]))
        for start, stop in itertools.pairwise(itertools.compress(range(size + 1), is_edge)):
            # A word is named at its last letter. A mark has what precedes it, as in "e.g.".
            first = start if kinds[stop][0] == "L" else 0
            own[stop - 1] += ("word " + "".join(symbols[1 + first : stop + 1][-12:]),)
        features = Run(list(map(operator.add, own, map(tuple, map(dict.values, known)))))
        inner = [at for at in range(size) if kinds[at + 1][0] != "P"] or [0]
        parts = letters[: inner[-1] + 1], letters[inner[0] :]
        return features, _digitless("".join(parts[0])), _digitless("".join(parts[1]))

    def _matches(self, letters: list[str]) -> Iterator[tuple[int, int, str]]:
        """The length, start and key of each training word among these letters."""
        look_up = self._beginnings.get
        for start in range(len(letters)):
            key = ""
            for length, letter in enumerate(letters[start : start + LONGEST_MATCH], 1):
                if (is_word := look_up(key := key + letter)) is None:
                    break
                if is_word:
                    yield length, start, key

    @functools.cached_property
    def _beginnings(self) -> dict[str, bool]:
        """Those of the training words, and whether each is a word itself."""
        starts = itertools.chain.from_iterable(map(itertools.accumulate, self._analyses))
        return dict.fromkeys(starts, False) | dict.fromkeys(self._analyses, True)

    def _describe(
        self, key: str, length: int, opens: bool, closes: bool, training: bool
    ) -> tuple[str, str, str, tuple[str, ...]] | None:
        """A word's features at its start, at its end and inside; and a multiword token's words."""
        analyses = self._analyses[key]
        if (total := sum(analyses.values()) - training) < 1:
            return None
        best, is_whole = max(analyses, key=analyses.__getitem__), opens and closes
        about = f"{length} {'multiword' if BREAK in best else best} {_frequency(total)}"
        inside = f"in {length} {is_whole:d} {_frequency(total)}"
        words = tuple(best.split(BREAK)) if is_whole and BREAK in best else ()
        return f"start {about} {closes:d}", f"end {about} {opens:d}", inside, words


@remembered
def _around(before: str, own: str, after: str, *kinds: str) -> Features:
    """A character's features from itself and its neighbours, which are spaces at a chunk's ends."""
    return (
        f"kind {kinds[1]} {kinds[0] == ' ':d}{kinds[2] == ' ':d}",
        f"kinds {' '.join(kinds)}",
        f"< {before}{own}",
        f"> {own}{after}",
        f"= {before}{own}{after}",
    )


def _key(form: str) -> str:
    return " ".join("".join(map(fold, atoms(chunk))) for chunk in form.split())


def _digitless(part: str) -> str:
    return "0" * len(part) if part.isdecimal() else part


@remembered
def _kind(character: str) -> str:
    first = unicodedata.normalize("NFC", character)[0]
    return "address" if is_address(character) else unicodedata.category(first)


def _frequency(count: int) -> int:
    """Once, a few times, or often."""
    return (count > 1) + (count > 4)
