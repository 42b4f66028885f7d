"""An immutable sentence that keeps everything that its lines held."""

import operator
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Self, SupportsIndex

import conllu
from conllu.exceptions import ParseException
from conllu.parser import DEFAULT_FIELD_PARSERS
from conllu.serializer import serialize_field

from jaxparse.treebank._columns import FIELDS
from jaxparse.treebank._conllu import WORD_IDS, Block, parse_block
from jaxparse.treebank._errors import TreebankError, quote
from jaxparse.treebank._limits import MAX_WORDS
from jaxparse.treebank._misc import attribute, with_attribute
from jaxparse.treebank._paragraphs import characters
from jaxparse.treebank._spacing import describe_gap, find_gaps, guess_gaps, is_unspaced, script_gaps

_CONFIDENCE = "HeadConfidence"
_TEXT = re.compile(r"#\s*text\s*=(.*)", re.DOTALL)
_UNWRITABLE_IN_CELL = re.compile("[\t\n\r\0\ud800-\udfff]")
_UNWRITABLE_IN_COMMENT = re.compile("[\n\r\0\ud800-\udfff]")


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class Sentence:
    """A sentence, made by `read`, `from_forms`, `from_text` or `from_tokenlist`.

    The tuples have one entry per word. Comments, multiword ranges, empty nodes, DEPS and MISC are
    kept aside and written back unchanged. Sentences are equal if their CoNLL-U is.

    >>> sentence = Sentence.from_forms(["Hon", "läser"]).with_tree([2, 0], ["nsubj", "root"])
    >>> len(sentence), sentence.heads, sentence.upos
    (2, (2, 0), ('_', '_'))

    Attributes:
        forms, lemmas, upos, xpos, feats: The columns as written, `_` included.
        heads: Each word's head, counting words from 1 with 0 for the root; None for `_`.
        labels: DEPREL; None for `_`.
        location: Where the sentence came from, such as `train.conllu:120`.
    """

    forms: tuple[str, ...]
    lemmas: tuple[str, ...]
    upos: tuple[str, ...]
    xpos: tuple[str, ...]
    feats: tuple[str, ...]
    heads: tuple[int | None, ...]
    labels: tuple[str | None, ...]
    location: str = field(compare=False)
    _comments: tuple[str, ...]
    _deps: tuple[str, ...]
    _misc: tuple[str, ...]
    _other_nodes: tuple[tuple[int, str], ...]  # ranges and empty nodes, by the words before them
    _word_numbers: Sequence[int] = field(compare=False)  # lines in a CoNLL-U file, if from one
    # Raw text, whose forms are only what white space sets apart.
    _is_raw: bool = field(default=False, compare=False)

    @classmethod
    def from_forms(cls, forms: Iterable[str]) -> Self:
        """A sentence of these words, with `_` in every other column."""
        if isinstance(forms, str | bytes) or not isinstance(forms, Iterable):
            raise TreebankError(f"a sentence is a list of words, not {quote(forms)}")
        words = tuple(forms)
        return cls._from_forms(words, _describe(words))

    @classmethod
    def from_text(cls, text: str) -> Self:
        """One sentence of raw text, whose words a character-level parser is to find."""
        if not isinstance(text, str):
            raise TreebankError(f"expected a string, not {quote(text)}")
        return cls._from_text(f"{text.strip()} ", _describe(text.split()))

    @classmethod
    def from_tokenlist(cls, tokens: conllu.TokenList) -> Self:
        """A copy of a `conllu.TokenList`. Tokens need a form; ids are counted if left out."""
        if not isinstance(tokens, list) or not all(isinstance(token, Mapping) for token in tokens):
            raise TreebankError(f"expected a conllu.TokenList, not {quote(tokens)}")
        location = _describe([token.get("form") for token in tokens])
        if not tokens:
            raise TreebankError(f"{location}: the sentence has no words")
        lines, words = [], 0
        for position, token in enumerate(tokens, 1):
            cells = _token_cells(token, words + 1, f"{location}: token {position}")
            words += cells[0].isdigit()
            lines.append("\t".join(cells))
        comments = [
            f"# {key}" if value is None or value == "" else f"# {key} = {value}"
            for key, value in getattr(tokens, "metadata", {}).items()
        ]
        for comment in filter(_UNWRITABLE_IN_COMMENT.search, comments):
            raise TreebankError(f"{location}: the metadata {quote(comment)} is not a line of text")
        block = parse_block(lines, location, 1)
        return cls._from_block(block._replace(comments=comments, word_numbers=[]), location)

    @classmethod
    def _from_forms(cls, forms: tuple[str, ...], location: str) -> Self:
        if not forms:
            raise TreebankError(f"{location}: the sentence has no words")
        if len(forms) > MAX_WORDS:
            raise TreebankError(
                f"{location}: the sentence has {len(forms):,} words, "
                f"more than the limit of {MAX_WORDS} words"
            )
        if found := _first_fault(forms):
            raise TreebankError(f"{location}: the form of word {found}")
        blanks = [("_",) * len(forms)] * (len(FIELDS) - 2)
        columns = [WORD_IDS[: len(forms)], tuple(map(str, forms)), *blanks]
        return cls._from_block(Block((), columns, (), ()), location)

    @classmethod
    def _from_text(cls, text: str, location: str) -> Self:
        """`text` includes the white space that follows the sentence."""
        if len(text) > MAX_WORDS and (size := len(characters(text))) > MAX_WORDS:
            raise TreebankError(
                f"{location}: the sentence has {size:,} characters, more than the limit of "
                f"{MAX_WORDS}; a line break ends a sentence"
            )
        sentence = cls._from_forms(tuple(text.split()), location)
        gaps = find_gaps(text, sentence.forms) or ()
        # Some programs take any of Unicode's line separators for the end of a comment.
        comment = f"# text = {' '.join(text.strip().splitlines())}"
        misc = tuple(map(describe_gap, gaps))
        return replace(sentence, _comments=(comment,), _misc=misc, _is_raw=True)

    @classmethod
    def _from_block(cls, block: Block, location: str) -> Self:
        _, forms, lemmas, upos, xpos, feats, heads, labels, deps, misc = block.columns
        return cls(
            forms=forms,
            lemmas=lemmas,
            upos=upos,
            xpos=xpos,
            feats=feats,
            heads=tuple([None if head == "_" else int(head) for head in heads]),
            labels=tuple([None if label == "_" else label for label in labels]),
            location=location,
            _comments=tuple(block.comments),
            _deps=deps,
            _misc=misc,
            _other_nodes=tuple(block.other_nodes),
            _word_numbers=block.word_numbers,
        )

    def __len__(self) -> int:
        return len(self.forms)

    def __repr__(self) -> str:
        return f"Sentence(forms={self.forms}, heads={self.heads}, labels={self.labels})"

    def _repr_html_(self) -> str:
        from jaxparse.treebank._display import to_html_fragment  # which imports this module

        return to_html_fragment(self)

    @property
    def text(self) -> str:
        """The tokens as running text, spaced as in the `text` comment, or else by `SpaceAfter`."""
        tokens = list(zip(self.forms, self._misc, strict=True))
        for words, form, misc in reversed(self._multiword_tokens()):
            tokens[words.start : words.stop] = [(form, misc)]
        forms, misc_cells = zip(*tokens, strict=True)
        return "".join(map(operator.add, forms, self._gaps(forms, misc_cells)))

    @property
    def confidences(self) -> tuple[float | None, ...]:
        """The probability of each word's head, from `HeadConfidence` in MISC; else None."""
        return tuple(_probability(attribute(cell, _CONFIDENCE)) for cell in self._misc)

    def with_tree(
        self, heads: Iterable[SupportsIndex | None], labels: Iterable[str | None]
    ) -> Self:
        """A copy with HEAD and DEPREL replaced: one head and label per word, None for `_`."""
        try:
            new_heads = tuple([None if head is None else operator.index(head) for head in heads])
        except TypeError as error:
            raise TreebankError(f"{self.location}: heads must be integers ({error})") from None
        new_labels = ["_" if label is None else label for label in labels]
        if not len(new_heads) == len(new_labels) == len(self):
            raise TreebankError(
                f"{self.location}: expected a head and a label for each of {len(self)} words, "
                f"got {len(new_heads)} heads and {len(new_labels)} labels"
            )
        length = len(self)
        for head in new_heads:
            if head is not None and not 0 <= head <= length:
                raise TreebankError(f"{self.location}: head {head} is outside 0..{length}")
        if found := _first_fault(new_labels):
            raise TreebankError(f"{self.location}: the label of word {found}")
        return replace(
            self,
            heads=new_heads,
            labels=tuple([None if label == "_" else str(label) for label in new_labels]),
        )

    def to_conllu(self) -> str:
        """The sentence as CoNLL-U, with the blank line that ends it."""
        return "\n".join([*self._comments, *self._node_lines(), "\n"])

    def to_tokenlist(self) -> conllu.TokenList:
        """A new `conllu.TokenList`. That type keeps one comment per key and one value per `=`."""
        # Cell by cell, because conllu.parse would split a form that holds two spaces.
        rows = [node.split("\t") for node in self._node_lines()]
        tokens = [
            conllu.Token({name: _parse_cell(cells, column) for column, name in enumerate(FIELDS)})
            for cells in rows
        ]
        return conllu.TokenList(tokens, conllu.Metadata(self._metadata()), default_fields=FIELDS)

    def _metadata(self) -> dict[str, str | None]:
        pairs = (comment[1:].partition("=") for comment in self._comments)
        return {key.strip(): value.strip() or None for key, _, value in pairs}

    def _multiword_tokens(self) -> list[tuple[range, str, str]]:
        """The positions of each one's words, counted from 0, its form and its MISC."""
        nodes = ((start, line.split("\t")) for start, line in self._other_nodes)
        return [
            (range(start, int(node.partition("-")[2])), form, misc)
            for start, (node, form, *_, misc) in nodes
            if "-" in node
        ]

    def _node_lines(self) -> list[str]:
        heads = ["_" if head is None else str(head) for head in self.heads]
        labels = [label or "_" for label in self.labels]
        given = (WORD_IDS[: len(self)], self.forms, self.lemmas, self.upos, self.xpos, self.feats)
        lines = list(
            map("\t".join, zip(*given, heads, labels, self._deps, self._misc, strict=True))
        )
        for words_before, line in reversed(self._other_nodes):
            lines.insert(words_before, line)
        return lines

    def _with_comments(self, before: Iterable[str] = (), after: Iterable[str] = ()) -> Self:
        return replace(self, _comments=(*before, *self._comments, *after))

    def _without_comments(self, pattern: re.Pattern[str]) -> Self:
        """Less the last two comments if they match together, which a user's own hardly will."""
        is_match = pattern.fullmatch("\n".join(self._comments[-2:]))
        return replace(self, _comments=self._comments[:-2]) if is_match else self

    def _gaps(self, forms: Sequence[str], misc: Sequence[str]) -> list[str]:
        """The white space after each of the sentence's words or tokens, and none after the last."""
        texts = (found[1].strip() for found in map(_TEXT.match, self._comments) if found)
        gaps = find_gaps(next(texts, ""), forms) or guess_gaps(forms, misc)
        # Converters join Chinese words with spaces too, which would give the segmentation away.
        is_converted = all(gaps[:-1]) and not self._is_raw and is_unspaced(forms)
        return script_gaps(forms) if is_converted else gaps

    def _with_words(self, sizes: Iterable[int]) -> Self:
        """Raw text cut into words of so many characters. None may span white space."""
        forms, misc, remaining = [], [], iter(sizes)
        for chunk, cell in zip(self.forms, self._misc, strict=True):
            letters = characters(chunk)
            while letters:
                size = next(remaining)
                word, letters = letters[:size], letters[size:]
                forms.append("".join(word))
                misc.append(describe_gap("") if letters else cell)
        words = self._from_forms(tuple(forms), self.location)
        return replace(words, _comments=self._comments, _misc=tuple(misc))

    def _with_confidences(self, confidences: Iterable[float] | None) -> Self:
        """None removes those of an earlier parse, which would describe other arcs."""
        if confidences is None and _CONFIDENCE not in "".join(self._misc):
            return self
        values = [None] * len(self) if confidences is None else [f"{p:.4f}" for p in confidences]
        misc = map(with_attribute, self._misc, [_CONFIDENCE] * len(self), values)
        return replace(self, _misc=tuple(misc))

    def _word_location(self, word: int) -> str:
        """`file:line` of a word (counted from 1), or else the sentence's location."""
        if not self._word_numbers:
            return self.location
        return f"{self.location.rpartition(':')[0]}:{self._word_numbers[word - 1]}"


def _describe(forms: Sequence[Any]) -> str:
    """The location of a sentence that was made in Python."""
    return f"sentence {quote(' '.join(map(str, forms[:5])) + ' ...' * (len(forms) > 5))}"


def _probability(text: str | None) -> float | None:
    with suppress(TypeError, ValueError):
        if 0 <= (value := float(text)) <= 1:  # type: ignore[arg-type]
            return value
    return None


def _first_fault(column: Sequence[Any]) -> str | None:
    """The number and fault of the first word whose cell cannot be written."""
    with suppress(TypeError):  # the whole column at once is much the quicker way to say no
        if not _UNWRITABLE_IN_CELL.search("".join(column)) and all(map(str.strip, column)):
            return None
    faults = enumerate(map(_cell_fault, column), 1)
    return next((f"{word} {fault}" for word, fault in faults if fault), None)


def _cell_fault(cell: object) -> str | None:
    if not isinstance(cell, str):
        return f"is {quote(cell)}, not a string"
    if not cell.strip(" "):
        return "is empty"
    if found := _UNWRITABLE_IN_CELL.search(cell):
        return f"holds {found[0]!r}, but CoNLL-U allows no tab, line break, NUL or surrogate"
    return None


def _token_cells(token: Mapping[str, Any], default_id: int, place: str) -> list[str]:
    if fault := _cell_fault(token.get("form")):
        raise TreebankError(f"{place}: the form {fault}")
    cells = []
    for name in FIELDS:
        value = token.get(name)
        if name == "id" and value in (None, "_"):
            value = default_id
        try:
            cell = "_" if isinstance(value, list) and not value else serialize_field(value) or "_"
        except (ParseException, LookupError, TypeError, ValueError):
            raise TreebankError(f"{place}: {name} cannot be {quote(value)}") from None
        if fault := _cell_fault(cell):
            raise TreebankError(f"{place}: {name} {fault}")
        cells.append(cell)
    if cells[0].lstrip(" ").startswith("#"):
        raise TreebankError(f"{place}: id cannot be {quote(cells[0])}")
    return cells


def _parse_cell(cells: list[str], column: int) -> Any:
    """A cell as the conllu package holds it, or as text where that package has no form for it."""
    parser = DEFAULT_FIELD_PARSERS.get(FIELDS[column])
    try:
        return parser(cells, column) if parser else cells[column]
    except (ParseException, ValueError):
        return cells[column]
