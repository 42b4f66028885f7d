"""The model-labelled sentences that a student may learn from."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import regex

from jaxparse._errors import JaxparseError
from jaxparse._status import doing
from jaxparse._storage.summary import Teaching
from jaxparse.treebank import Sentence, read

# A sentence overlaps a dev sentence if it has the same letters, or so many of its words in a row.
RUN = 8

# Unlike that of `re`, this class includes the vowel signs of scripts such as Tamil.
_WORD = regex.compile(r"\w+")


class Labels(NamedTuple):
    """The files that a teacher has written, and the names of that teacher and of its texts."""

    files: Sequence[Path]
    teacher: str
    texts: tuple[str, ...]
    # Sentences besides the dev ones whose text the student must not see.
    excluded: Sequence[Sentence] = ()


class Labelled(NamedTuple):
    sentences: list[Sentence]
    summary: Teaching
    # A hash of the files, and of what is excluded from them.
    digest: bytes


def read_labelled(
    labels: Labels,
    train: Sequence[Sentence],
    dev: Sequence[Sentence],
    fits: Callable[[Sentence], bool],
) -> Labelled:
    """Returns each sentence once if it `fits`, is not in the gold data and does not overlap dev."""
    dev = [*dev, *labels.excluded]
    in_dev = {"".join(_words(sentence)) for sentence in dev}
    dev_runs = {run for sentence in dev for run in _runs(_words(sentence))}
    seen = {"".join(_words(sentence)) for sentence in train}
    kept, overlapping, digest = [], 0, hashlib.sha256()
    digest.update("\n".join(" ".join(each.forms) for each in labels.excluded).encode())
    with doing("reading the teacher's labels"):
        for file in labels.files:
            digest.update(file.read_bytes())
            for sentence in read(file, trees="unlabelled"):
                letters = "".join(words := _words(sentence))
                if letters in in_dev or not dev_runs.isdisjoint(_runs(words)):
                    overlapping += 1
                elif letters not in seen and fits(sentence):
                    seen.add(letters)
                    kept.append(sentence)
    if not kept:
        raise JaxparseError(
            f"{', '.join(labels.texts)}: no sentence is left to learn from; each is in the "
            "training or dev data, or is longer than training.max_length"
        )
    summary = Teaching(labels.teacher, labels.texts, len(kept), sum(map(len, kept)), overlapping)
    return Labelled(kept, summary, digest.digest())


def _words(sentence: Sentence) -> list[str]:
    """Returns the runs of letters and digits, which hardly depend on the tokenisation."""
    return _WORD.findall(" ".join(sentence.forms).casefold())


def _runs(words: list[str]) -> Iterator[tuple[str, ...]]:
    return zip(*(words[start:] for start in range(RUN)), strict=False)
