"""From the tokens of a running text to sentences, and back."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from jaxparse.treebank._documents import Place
from jaxparse.treebank._errors import TreebankError
from jaxparse.treebank._misc import attribute, with_attribute
from jaxparse.treebank._sentence import Sentence
from jaxparse.treebank._spacing import WRAP, describe_gap, describe_spaces
from jaxparse.treebank._words import Token

_OPENS_PARAGRAPH = re.compile(r"#\s*(newpar|newdoc)\b")
# White space that a form cannot hold, and that which a comment cannot.
_IRREGULAR = re.compile(r"[\s\ufeff\x1a]{2,}|[\t-\r\x1a\x1c-\x1f\x85\u2028\u2029\ufeff]")
_BREAKING = re.compile(r"[\n-\r\x1a\x1c-\x1f\x85\u2028\u2029\ufeff]")


class TextToken(NamedTuple):
    """A token as the text spells it, the white space after it, and its words if it has several."""

    text: str
    gap: str
    words: tuple[str, ...] = ()


def to_sentence(tokens: Sequence[TextToken], place: Place) -> Sentence:
    """With its `text` comment, its offsets, and in MISC all that is needed to rebuild the text."""
    forms, misc, spans, comments = _spell(tokens, place)
    sentence = Sentence.from_forms(forms, location=place.location)
    sentence = replace(sentence, misc=tuple(misc), comments=comments, _spans=spans)
    return with_multiwords(sentence, [token.words for token in tokens])


def unparsed_lines(tokens: Sequence[TextToken], place: Place) -> list[str]:
    """CoNLL-U that keeps the text of more tokens than a sentence may have."""
    forms, misc, _, comments = _spell(tokens, place)
    rows = enumerate(zip(forms, misc, strict=True), 1)
    return [*comments, *("\t".join([str(id), form, *"_" * 7, cell]) for id, (form, cell) in rows)]


def _spell(
    tokens: Sequence[TextToken], place: Place
) -> tuple[list[str], list[str], list[tuple[int, int]], tuple[str, ...]]:
    """The forms, MISC, offsets and comments."""
    forms, misc, spans, text, start = [], [], [], list[str](), place.offset
    for spelling, gap, _ in tokens:
        form = spelling if spelling.isprintable() and "  " not in spelling else _form(spelling)
        cell = describe_gap(gap)
        if form != spelling:
            cell = _with_first(describe_spaces("SpacesInToken", spelling), cell)
        forms.append(form)
        misc.append(cell)
        spans.append((start, start + len(spelling)))
        text += form, (" " if gap != " " and _BREAKING.search(gap) else gap)
        start += len(spelling) + len(gap)
    if place.before:
        # A cell must not end in white space, so a plain gap is spelled out after it.
        cell = misc[0] if misc[0] != "_" else describe_spaces("SpacesAfter", " ")
        misc[0] = _with_first(describe_spaces("SpacesBefore", place.before), cell)
    return forms, misc, spans, (*place.comments, f"# text = {''.join(text[:-1])}")


def before_new_paragraph(sentence: Sentence) -> Sentence:
    """UD allows no `SpaceAfter=No` there, which a document without a final line break leaves."""
    *_, last = sentence.tokens
    if attribute(last.misc, "SpaceAfter") != "No":
        return sentence
    cell = with_attribute(with_attribute(last.misc, "SpaceAfter", None), "SpacesAfter", "")
    if last.is_multiword:
        tokens = (*sentence.multiword_tokens[:-1], last._replace(misc=cell))
        return replace(sentence, multiword_tokens=tokens)
    return replace(sentence, misc=(*sentence.misc[:-1], cell))


def with_multiwords(sentence: Sentence, words: Sequence[tuple[str, ...]]) -> Sentence:
    """Bare tokens, each replaced by its words if it has any. Those share the token's offsets."""
    if not any(words):
        return sentence
    forms, misc, spans, multiwords = list[str](), list[str](), list[tuple[int, int]](), []
    for at, (form, cell, own) in enumerate(zip(sentence.forms, sentence.misc, words, strict=True)):
        if own:
            ids = range(len(forms) + 1, len(forms) + len(own) + 1)
            multiwords.append(Token(form, ids, cell, ("_",) * 7))
        forms += own or [form]
        misc += ["_"] * len(own) or [cell]
        spans += list(sentence._spans[at : at + 1]) * (len(own) or 1)
    return replace(
        Sentence.from_forms(forms, location=sentence.location),
        misc=tuple(misc),
        comments=sentence.comments,
        multiword_tokens=tuple(multiwords),
        _spans=spans,
    )


def check_bare(sentence: Sentence) -> None:
    """Annotation of a token would not say which of its words it is about."""
    columns = sentence.lemmas, sentence.upos, sentence.xpos, sentence.feats, sentence.deps
    cells = {*itertools.chain(*columns), *sentence.heads, *sentence.labels}
    if cells - {"_", None} or sentence.empty_nodes or sentence.extra_columns:
        raise TreebankError(
            f"{sentence.location}: only tokens without annotation can be expanded into words, and "
            "this sentence has columns other than FORM and MISC"
        )


def with_offsets(sentence: Sentence) -> Sentence:
    """With `TokenRange=start:end` in MISC, as UDPipe writes it."""
    ranges = [f"{start}:{end}" for start, end in sentence._spans]
    tokens = (
        token._replace(misc=with_attribute(token.misc, "TokenRange", ranges[token.ids[0] - 1]))
        for token in sentence.multiword_tokens
    )
    return replace(sentence.with_misc("TokenRange", ranges), multiword_tokens=tuple(tokens))


def text_tokens(sentence: Sentence) -> list[TextToken]:
    """Spaced as in the `text` comment, or else by `SpaceAfter`, which also says how it ends."""
    forms, ids, misc, _ = zip(*sentence.tokens, strict=True)
    gaps = [*sentence._gaps(forms, misc)[:-1], " " * (attribute(misc[-1], "SpaceAfter") != "No")]
    words = (sentence.forms[own.start - 1 : own.stop - 1] if len(own) > 1 else () for own in ids)
    return list(map(TextToken, forms, gaps, words))


def opens_paragraph(sentence: Sentence) -> bool:
    return any(map(_OPENS_PARAGRAPH.match, sentence.comments))


def out_of_context(sentence: Sentence) -> Sentence:
    """Without the comments that open a paragraph or a document, for use in another order."""
    comments = itertools.filterfalse(_OPENS_PARAGRAPH.match, sentence.comments)
    return replace(sentence, comments=tuple(comments))


def by_paragraph(sentences: Iterable[Sentence]) -> Iterator[list[Sentence]]:
    paragraph: list[Sentence] = []
    for sentence in sentences:
        if paragraph and opens_paragraph(sentence):
            yield paragraph
            paragraph = []
        paragraph.append(sentence)
    yield from filter(None, [paragraph])


def running_text(sentences: Iterable[Sentence]) -> str:
    """The sentences as raw text, with a blank line before each `newpar` or `newdoc` comment.

    >>> running_text([Sentence.from_forms(["Hon", "sov"]), Sentence.from_forms(["Ja"])])
    'Hon sov Ja \\n\\n'
    """
    return "".join(
        "".join(text + gap for s in paragraph for text, gap, _ in text_tokens(s)) + "\n\n"
        for paragraph in by_paragraph(sentences)
    )


def _form(spelling: str) -> str:
    return _IRREGULAR.sub(" ", WRAP.sub("", spelling))


def _with_first(item: str, cell: str) -> str:
    return item if cell == "_" else f"{item}|{cell}"
