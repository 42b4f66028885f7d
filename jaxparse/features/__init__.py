"""Strings to arrays: spelling, vocabularies and batches. Position 0 of an array is the root."""

from jaxparse.features._batches import Batch, Batches, Example, stack
from jaxparse.features._spelling import normalise, word_ngrams
from jaxparse.features._vocabulary import Classes, Vocabulary, count, with_root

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
