"""Text whose words are yet to be found."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from jaxparse.treebank._errors import TreebankError
from jaxparse.treebank._limits import MAX_WORDS
from jaxparse.treebank._paragraphs import characters
from jaxparse.treebank._spacing import find_gaps


@dataclass(frozen=True, slots=True)
class RawText:
    """One sentence of raw text, which `Sentence.from_raw` cuts into words.

    Attributes:
        text: The sentence, with the white space that follows it.
        location: Where it came from, for messages.
        start: The offset of `text` in the whole string or file.
        comments: Comment lines for the sentence.
    """

    text: str
    location: str
    start: int = 0
    comments: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if len(self.text) > MAX_WORDS and (size := len(characters(self.text))) > MAX_WORDS:
            raise TreebankError(
                f"{self.location}: the sentence has {size:,} characters, more than the limit of "
                f"{MAX_WORDS}; a line break ends a sentence"
            )

    @property
    def chunks(self) -> tuple[str, ...]:
        """The pieces that white space sets apart."""
        return tuple(self.text.split())

    @property
    def spaces(self) -> tuple[str, ...]:
        """The white space after each chunk."""
        return tuple(find_gaps(self.text, self.chunks) or ())

    def cut(self, sizes: Iterable[int]) -> Iterator[str]:
        """Words of so many characters, where an accented letter or an emoji counts as one."""
        letters = iter(characters(self.text))
        return ("".join(itertools.islice(letters, size)) for size in sizes)
