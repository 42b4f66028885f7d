"""A treebank as the running text that a tokeniser learns from."""

import itertools
import math
import random
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace

from jaxparse.features._edits import COPY, find_edits
from jaxparse.features._windows import MARGIN, Window, windows
from jaxparse.treebank import Sentence
from jaxparse.treebank._addresses import atoms
from jaxparse.treebank._documents import Place, split_chunks
from jaxparse.treebank._tokens import TextToken, by_paragraph, text_tokens

Tokens = list[TextToken]

# An epoch has the text as it is, and then varied copies: more for a treebank with fewer characters.
FEWEST_COPIES, MOST_COPIES, ENOUGH_CHARACTERS = 1, 5, 1_200_000
LONGEST_PARAGRAPH = 12
# The shares of varied paragraphs that lose their last mark, that have a space after every token,
# and that get an address.
UNFINISHED, SPACED, WITH_ADDRESS = 0.2, 0.05, 0.15
# The share of words after an abbreviation that get a capital, as a name there would have.
CAPITALISED = 0.4


def training_windows(sentences: Sequence[Sentence], *, once: bool = False) -> list[Window]:
    """With their annotation. With `once` no character is repeated, so that they can be counted."""
    paragraphs = [list(map(text_tokens, each)) for each in by_paragraph(sentences)]
    plain, rng = list(itertools.chain(*paragraphs)), random.Random(0)
    if once:
        return [window for each in _varied(plain, rng) for window in annotated(each, margin=0)]
    size = sum(len(token.text) for tokens in plain for token in tokens)
    for _ in range(min(max(ENOUGH_CHARACTERS // size, FEWEST_COPIES), MOST_COPIES)):
        paragraphs += _varied(plain, rng)
    return [window for paragraph in paragraphs for window in annotated(paragraph)]


def annotated(paragraph: Sequence[Tokens], margin: int = MARGIN) -> Iterator[Window]:
    """A boundary inside an address or a grapheme cluster is dropped."""
    text = "".join(token.text + token.gap for tokens in paragraph for token in tokens)
    chunks = split_chunks(text)
    characters = [character for chunk, _ in chunks for character in atoms(chunk)]
    # How many characters lie before each offset into the text less its white space.
    counts = {end: n for n, end in enumerate(itertools.accumulate(map(len, characters), initial=0))}
    token_ends, sentence_ends = [-math.inf] * len(characters), [-math.inf] * len(characters)
    edits = [COPY] * len(characters)
    offset = 0
    for tokens in paragraph:
        for token in tokens:
            start = counts.get(offset)
            offset += sum(len(chunk) for chunk, _ in split_chunks(token.text))
            if stop := counts.get(offset):
                token_ends[stop - 1] = math.inf
                if token.words and start is not None and start < stop:
                    edits[start:stop] = find_edits(tuple(characters[start:stop]), token.words)
        if stop := counts.get(offset):
            sentence_ends[stop - 1] = math.inf
    done = 0
    for window in windows(Place("text"), chunks, margin):
        own = slice(first := done - window.core.start, first + len(window.characters))
        done = first + window.core.stop
        yield replace(
            window, token_ends=token_ends[own], sentence_ends=sentence_ends[own], edits=edits[own]
        )


def _varied(sentences: list[Tokens], rng: random.Random) -> Iterator[list[Tokens]]:
    """New paragraphs of all the sentences, with what users' text has and a treebank may lack."""
    gaps = [bool(token.gap) for tokens in sentences for token in tokens[:-1]]
    rest = list(map(_with_marks_attached, sentences)) if all(gaps) else list(sentences)
    is_unspaced = 2 * sum(gaps) < len(gaps)
    rng.shuffle(rest)
    while rest:
        size = min(rng.randint(1, LONGEST_PARAGRAPH), len(rest))
        paragraph = [_with_capitals(rest.pop(), rng) for _ in range(size)]
        for tokens in paragraph if is_unspaced else ():  # A space must not give the end away.
            tokens[-1] = tokens[-1]._replace(gap=rng.choice(["", "", " "]))
        tokens = rng.choice(paragraph)
        words = [at for at, token in enumerate(tokens) if token.text.isalpha()]
        if words and rng.random() < WITH_ADDRESS:
            at = rng.choice([words[-1], rng.choice(words)])
            tokens[at] = TextToken("www.example.org", tokens[at].gap)
        if rng.random() < UNFINISHED and paragraph[-1][1:] and _kind(paragraph[-1][-1])[0] == "P":
            paragraph[-1].pop()
        if rng.random() < SPACED:
            paragraph = [[token._replace(gap=" ") for token in tokens] for tokens in paragraph]
        yield paragraph


def _with_capitals(tokens: Tokens, rng: random.Random) -> Tokens:
    """A stop and a capital would otherwise nearly always end a sentence."""
    varied = list(tokens)
    for at, (last, token) in enumerate(itertools.pairwise(tokens), 1):
        is_abbreviation = last.text.endswith(".") and last.text[0].isalpha()
        if is_abbreviation and not token.words and rng.random() < CAPITALISED:
            varied[at] = token._replace(text=token.text[0].upper() + token.text[1:])
    return varied


def _with_marks_attached(tokens: Tokens) -> Tokens:
    """For a treebank that does not record its spacing, as in CoNLL-X."""
    return [
        token._replace(gap="")
        if after and (_kind(token) in ("Ps", "Pi") or _kind(after) in ("Pe", "Pf", "Po"))
        else token
        for token, after in itertools.zip_longest(tokens, tokens[1:])
    ]


def _kind(token: TextToken) -> str:
    """The Unicode category of a token that is one character, perhaps repeated."""
    return unicodedata.category(token.text[0]) if len(set(token.text)) == 1 else "word"
