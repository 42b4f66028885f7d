"""A word's strings for the model: its normal form, its character n-grams and its morphology."""

import functools
import itertools
import re
import unicodedata

NUMBER = re.compile(r"\d+([.,: ]\d+)*")
PREFIXES, SUFFIXES = (1, 2, 3, 4), (1, 2, 3, 4, 5, 6)
NGRAM_SLOTS = 1 + len(PREFIXES) + len(SUFFIXES)
MORPHOLOGY_SLOTS = 12

# Most tokens of a text repeat an earlier one.
remembered = functools.lru_cache(maxsize=2**15)


@remembered
def normalise(form: str) -> str:
    """Composed and lower-cased, with all numbers as one.

    >>> [normalise(form) for form in ("Två", "10 000", "2nd")]
    ['två', '0', '2nd']
    """
    return "0" if NUMBER.fullmatch(form) else unicodedata.normalize("NFC", form.lower())


@remembered
def word_ngrams(form: str) -> tuple[str, ...]:
    """The word's shape, and its first and last few characters.

    >>> word_ngrams("Två")
    ('shape Aa', '< t', '< tv', '< två', '> å', '> vå', '> två')
    """
    word, start = normalise(form), unicodedata.normalize("NFC", form[:40])
    kinds = (
        "A" if c.isupper() else "a" if c.isalpha() else "0" if c.isdigit() else c for c in start
    )
    return (
        f"shape {''.join(kind for kind, _ in itertools.groupby(kinds))[:4]}",
        *(f"< {word[:n]}" for n in PREFIXES[: len(word)]),
        *(f"> {word[-n:]}" for n in SUFFIXES[: len(word)]),
    )


@remembered
def morphology(lemma: str, feats: str) -> list[str]:
    """
    >>> morphology("Läsa", "Mood=Ind|Tense=Pres"), morphology("_", "_")
    (['lemma läsa', 'Mood=Ind', 'Tense=Pres'], [])
    """
    features = [] if lemma == "_" else [f"lemma {normalise(lemma)}"]
    return (features + ([] if feats == "_" else feats.split("|")))[:MORPHOLOGY_SLOTS]
