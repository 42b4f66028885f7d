"""A lemma as a rule on its form: affixes to remove and to add, around a stem that stays."""

import difflib
import unicodedata
from collections.abc import Callable
from typing import NamedTuple

from jaxparse.features._spelling import remembered


def _lower(text: str) -> str:
    """Letter by letter, so that the length stays, and a sigma does not depend on its place."""
    return text.lower() if text.isascii() else "".join(letter.lower()[0] for letter in text)


# Of those that fit a pair, the first is taken, so that "The" and "the" share a rule.
CASINGS: dict[str, Callable[[str], str]] = {
    "lower": _lower,
    "keep": str,
    "title": lambda stem: stem[0].upper() + _lower(stem[1:]),
    "upper": str.upper,
}


class Rule(NamedTuple):
    """It removes only letters that it names, so it cannot lose one that training never saw."""

    casing: str = "keep"
    old_prefix: str = ""
    new_prefix: str = ""
    old_suffix: str = ""
    new_suffix: str = ""

    def apply(self, form: str) -> str | None:
        """The lemma, or None if the form lacks the affixes or has nothing besides them.

        >>> rule = find_rule("Bilarna", "bil")
        >>> rule.apply("hundarna"), rule.apply("husen"), rule.apply("arna")
        ('hund', None, None)
        """
        form = unicodedata.normalize("NFC", form)
        lower, end = _lower(form), max(len(form) - len(self.old_suffix), 0)
        stem = form[len(self.old_prefix) : end]
        if not (stem and lower.startswith(self.old_prefix) and lower.endswith(self.old_suffix)):
            return None
        if self.old_prefix and unicodedata.category(stem[0])[0] == "M" and not self.new_prefix:
            return None  # The mark would be left without its letter.
        lemma = self.new_prefix + CASINGS[self.casing](stem) + self.new_suffix
        return lemma if lemma == lemma.strip() and lemma != "_" else None


@remembered
def find_rule(form: str, lemma: str) -> Rule | None:
    """The stem is their longest common substring. Without one, as in "went", there is no rule."""
    form, lemma = (unicodedata.normalize("NFC", text) for text in (form, lemma))
    lower = _lower(form)
    matcher = difflib.SequenceMatcher(None, lower, _lower(lemma), autojunk=False)
    old, new, size = matcher.find_longest_match()
    affixes = lower[:old], lemma[:new], lower[old + size :], lemma[new + size :]
    rules = (Rule(casing, *affixes) for casing in CASINGS)
    return next((rule for rule in rules if rule.apply(form) == lemma), None)
