"""Running text in overlapping windows, which give a tokeniser few shapes and bounded memory."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from jaxparse.features._edits import Edit
from jaxparse.treebank._addresses import atoms
from jaxparse.treebank._documents import Chunk, Place
from jaxparse.treebank._spacing import WRAP

# In characters. A margin is only context, and belongs to the core of the neighbouring window.
WIDTH, MARGIN = 256, 24


@dataclass(frozen=True, slots=True)
class Window:
    """A stretch of a paragraph. White space takes no position, so wrapping changes nothing.

    Attributes:
        characters: An address or a grapheme cluster is one.
        gaps: The white space after each.
        core: Those that this window decides.
        place: Where its paragraph starts.
        token_ends, sentence_ends: Once known, each character's log-odds of ending one.
        edits: Once known, what each character becomes in its token's words.
    """

    characters: Sequence[str]
    gaps: Sequence[str]
    core: slice
    place: Place
    token_ends: Sequence[float] = ()
    sentence_ends: Sequence[float] = ()
    edits: Sequence[Edit] = ()

    @property
    def is_last(self) -> bool:
        return self.core.stop == len(self.characters)

    @property
    def spaced(self) -> list[bool]:
        """Whether a space follows each character, or a line break that stands for one."""
        spaced, characters = list(map(bool, self.gaps)), self.characters
        if not "".join(self.gaps[:-1]).strip(" "):  # Most windows hold no line break.
            return spaced
        for at in itertools.compress(range(len(spaced) - 1), self.gaps):
            if (gap := self.gaps[at]) != " ":
                spaced[at] = not WRAP.search(characters[at] + gap + characters[at + 1])
        return spaced

    @property
    def location(self) -> str:
        return self.place.location


def windows(place: Place, chunks: Iterable[Chunk], margin: int = MARGIN) -> Iterator[Window]:
    """Those of one paragraph. Their cores follow each other, and hold every character once."""
    characters, gaps, start = list[str](), list[str](), 0
    for chunk, gap in chunks:
        characters += (own := atoms(chunk))
        gaps += [*[""] * (len(own) - 1), gap]
        while len(characters) > WIDTH:
            yield Window(characters[:WIDTH], gaps[:WIDTH], slice(start, WIDTH - margin), place)
            del characters[: WIDTH - 2 * margin], gaps[: WIDTH - 2 * margin]
            start = margin
    if characters:
        yield Window(characters, gaps, slice(start, len(characters)), place)
