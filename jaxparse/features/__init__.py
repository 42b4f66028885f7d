"""Strings to arrays: spelling, vocabularies and batches. Position 0 of an array is the root."""

from jaxparse.features._batches import (
    Along,
    Axis,
    Batch,
    Batches,
    Example,
    axis_lengths,
    choose_widths,
    fill_buckets,
    stack,
)
from jaxparse.features._characters import (
    CHARACTER_SLOTS,
    CONTINUES,
    FREE,
    STARTS,
    Dictionary,
    Text,
    boundaries,
    chunks,
    spell,
)
from jaxparse.features._packing import SLOTS, Packed, fill_rows, pack
from jaxparse.features._privacy import is_private, without_text
from jaxparse.features._spelling import (
    MORPHOLOGY_SLOTS,
    NGRAM_SLOTS,
    morphology,
    normalise,
    word_ngrams,
)
from jaxparse.features._stand_ins import StandIns, learnable_characters
from jaxparse.features._vectors import read_vectors
from jaxparse.features._vocabulary import (
    ABSENT,
    Bags,
    Classes,
    Vocabularies,
    Vocabulary,
    count,
    extend,
    with_root,
)

__all__ = [
    "Batch",
    "Batches",
    "Classes",
    "Example",
    "Vocabulary",
    "count",
    "normalise",
    "stack",
    "with_root",
    "word_ngrams",
]
