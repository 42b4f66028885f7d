"""Counts for each gold sentence, which let a bootstrap pair two records without their parses."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

import pydantic

from jaxparse import evaluation
from jaxparse.treebank import MAX_WORDS, Sentence

# All dependencies, or those of a gold length of 1 or 2, or of more than 10.
Arcs = Literal["all", "short", "long"]
SHORT, LONG = range(1, 3), range(11, MAX_WORDS + 1)

# Stored as one string, where a list would take a line for each number.
Numbers = Annotated[
    tuple[int, ...],
    pydantic.BeforeValidator(lambda given: given.split() if isinstance(given, str) else given),
    pydantic.PlainSerializer(lambda numbers: " ".join(map(str, numbers))),
]


class SentenceCounts(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(frozen=True)

    words: Numbers
    correct_heads: Numbers
    # Only if the system found other words, in which case its score is an F1.
    system_words: Numbers | None = None

    @pydantic.model_validator(mode="after")
    def _require_equal_lengths(self) -> Self:
        if {len(self.correct_heads), len(self.system_words or self.words)} != {len(self.words)}:
            raise ValueError("the counts are for different numbers of sentences")
        return self


def count_by_sentence(
    gold: Sequence[Sentence], predicted: Sequence[Sentence], **options: Any
) -> dict[Arcs, SentenceCounts]:
    """`options` say how `evaluation.score` treats punctuation."""
    scores = list(evaluation.score_sentences(gold, predicted, **options))
    words, system_words, correct = zip(
        *((s.words, s.system_words, s.correct_heads) for s in scores), strict=True
    )

    def of_length(lengths: range) -> SentenceCounts:
        inside = [[c for n, c in s.by_length.items() if n in lengths] for s in scores]
        return SentenceCounts(
            words=tuple(sum(c.words for c in counts) for counts in inside),
            correct_heads=tuple(sum(c.correct_heads for c in counts) for counts in inside),
        )

    others = None if system_words == words else system_words
    return {
        "all": SentenceCounts(words=words, correct_heads=correct, system_words=others),
        "short": of_length(SHORT),
        "long": of_length(LONG),
    }
