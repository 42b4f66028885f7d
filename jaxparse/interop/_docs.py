"""spaCy's documents to our sentences, and back."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from spacy.parts_of_speech import IDS as UNIVERSAL_TAGS
from spacy.tokens import Doc, MorphAnalysis, Token

from jaxparse.treebank import Sentence, Word


class Placed(NamedTuple):
    """A sentence in a document: all the tokens that it spans, and the token of each word."""

    sentence: Sentence
    span: range
    positions: Sequence[int]


def sentences_of(doc: Doc) -> Iterator[Placed]:
    """With the annotation that is there, and without the tokens that are white space."""
    for span in doc.sents:
        if tokens := [token for token in span if not token.is_space]:
            sentence = Sentence.from_forms(_cell(token.text) or "_" for token in tokens)
            sentence = sentence.with_columns(
                lemmas=[_cell(token.lemma_) for token in tokens],
                upos=[_cell(token.pos_) for token in tokens],
                xpos=[_cell(token.tag_) for token in tokens],
                feats=[_cell(str(token.morph)) for token in tokens],
                misc=[None if _is_spaced(token) else "SpaceAfter=No" for token in tokens],
            )
            yield Placed(sentence, range(span.start, span.end), [token.i for token in tokens])


def _cell(text: str) -> str | None:
    return " ".join(text.replace("\0", " ").split()) or None


def _is_spaced(token: Token) -> bool:
    return bool(token.whitespace_) or token.i + 1 == len(token.doc) or token.nbor().is_space


def doc_of(old: Doc, sentences: Sequence[Sentence]) -> tuple[Doc, list[Placed]]:
    """A document of the same text, whose tokens are the sentences' words.

    A document's text is its tokens, so words that do not spell theirs, as in `du`, share one.
    """
    text, words, spaces, end = old.text, list[str](), list[bool](), 0

    def add(start: int, stop: int) -> None:
        nonlocal end
        if words and end < start and text[end] == " ":
            spaces[-1], end = True, end + 1
        for piece in filter(None, [text[end:start], text[start:stop]]):
            words.append(piece)
            spaces.append(False)
        end = stop

    positions: list[list[int]] = [[] for _ in sentences]
    for sentence, own in zip(sentences, positions, strict=True):
        for token in sentence.tokens:
            first: Any = sentence[token.ids.start - 1]
            forms = [sentence.forms[id - 1] for id in token.ids]
            if "".join(forms) == text[first.start : first.end]:
                bounds = itertools.accumulate(map(len, forms), initial=first.start)
                for start, stop in itertools.pairwise(bounds):
                    add(start, stop)
                    own.append(len(words) - 1)
            else:
                add(first.start, first.end)
                own += [len(words) - 1] * len(forms)
    add(len(text), len(text))

    doc = Doc(old.vocab, words, spaces, user_data=old.user_data)
    doc.cats, doc._context = old.cats, old._context  # The latter is `as_tuples`' own.
    starts = [0, *(own[0] for own in positions[1:]), len(doc)]
    spans = itertools.starmap(range, itertools.pairwise(starts))
    return doc, list(map(Placed, sentences, spans, positions))


def annotate(doc: Doc, sentences: Sequence[Placed]) -> Doc:
    """Each sentence becomes one tree, because spaCy reads its sentences off its trees."""
    heads, labels = list(range(len(doc))), ["ROOT"] * len(doc)
    for given in doc.sents if doc.has_annotation("SENT_START") else [doc[:]]:
        for token in given[1:]:  # This stands only in a sentence that is all white space.
            heads[token.i], labels[token.i] = given.start, "dep"
    for sentence, span, positions in sentences:
        words = _highest_words(sentence, positions)
        root = next(at for at, word in words.items() if word.head == 0)
        previous = positions[0]
        for at in span:
            if (word := words.get(at)) is None:
                heads[at], labels[at] = previous, "dep"
                continue
            heads[at], previous = positions[word.head - 1] if word.head else root, at
            labels[at] = word.label if word.head and word.label else "ROOT" if at == root else "dep"
            _tag(doc[at], word)
        for at, ids in itertools.groupby(range(len(positions)), positions.__getitem__):
            if len(forms := [sentence.forms[index] for index in ids]) > 1:
                doc[at].norm_ = " ".join(forms)
    for token in doc:
        if token.is_space and not token.pos:
            token.pos_, token.tag_ = "SPACE", "_SP"
    offsets = (np.array(heads, np.int64) - np.arange(len(doc))).astype(np.uint64)
    names = np.array([doc.vocab.strings.add(label) for label in labels], np.uint64)
    columns: Any = np.stack([offsets, names], axis=1)
    return doc.from_array(["HEAD", "DEP"], columns) if doc else doc


def _highest_words(sentence: Sentence, positions: Sequence[int]) -> dict[int, Word]:
    """For each token, its word that is nearest to the root. Their heads make a tree again."""

    def depth(word: Word) -> int:
        steps, head = 0, word.head
        while head:
            steps, head = steps + 1, sentence.heads[head - 1]
        return steps

    tokens = itertools.groupby(sentence, lambda word: positions[word.id - 1])
    return {at: min(words, key=depth) for at, words in tokens}


def _tag(token: Token, word: Word) -> None:
    if word.upos in UNIVERSAL_TAGS:
        token.pos_ = word.upos
    elif word.upos != "_":  # spaCy refuses any other.
        token.tag_ = word.upos
    if word.xpos != "_":
        token.tag_ = word.xpos
    if word.lemma != "_":
        token.lemma_ = word.lemma
    if "=" in word.feats:
        token.morph = MorphAnalysis(token.vocab, word.feats)
