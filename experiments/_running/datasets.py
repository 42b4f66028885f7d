"""Treebanks in memory: their fingerprints, and samples of their training sentences."""

import dataclasses
import hashlib
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from experiments._running.records import DataFingerprint, Fold, Sampling, SplitFingerprint
from jaxparse import JaxparseError
from jaxparse.treebank import Sentence, Treebank, TreebankError, characters, find_treebanks, read

ENGLISH_SAMPLE, CHINESE_SAMPLE = "en_sample", "zh_sample"

# fmt: off
_UNIVERSAL_TAGS = frozenset({
    "ADJ", "ADP", "ADV", "AUX", "CCONJ", "CONJ", "DET", "INTJ", "NOUN", "NUM", "PART", "PRON",
    "PROPN", "PUNCT", "SCONJ", "SYM", "VERB", "X",
})
# fmt: on
# Frequent in any English text, and together found in no other tag set.
_PENN_TAGS = frozenset({"DT", "IN", "NN", "NNP", "."})


@dataclasses.dataclass(frozen=True)
class Dataset:
    train: Sequence[Sentence]
    dev: Sequence[Sentence]
    test: Sequence[Sentence]
    fingerprint: DataFingerprint
    # Those that its models learn too.
    together_with: tuple["Dataset", ...] = ()


class Teacher(NamedTuple):
    """A model that labels more training data, and the files and folders of text that it labels."""

    model: Path | str
    unlabelled: tuple[Path, ...]

    def arguments(self, data: Dataset, labels: Path) -> dict[str, Any]:
        """Returns those of `jaxparse.train`, with which a student never sees the test text."""
        return {
            "teacher": self.model,
            "unlabelled": self.unlabelled,
            "labels": labels,
            "exclude": data.test,
        }


def sample_treebank(name: str) -> Treebank:
    [treebank] = find_treebanks(Path(__file__).parents[1] / "sample", [name])
    return treebank


def load_dataset(
    treebank: Treebank, *, encoding: str | None = None, skip_invalid: bool = False
) -> Dataset:
    """Read a treebank. Only training sentences are ever skipped."""
    if not treebank.train:
        raise JaxparseError(
            f"treebank {treebank.name} has no training file; cross-validate with --folds"
        )
    train, skipped = _read(treebank.train, encoding, skip_invalid)
    dev, test = (_read(paths, encoding)[0] for paths in (treebank.dev, treebank.test))
    for name, sentences in [("training", train), ("test", test)]:
        if not sentences:
            raise JaxparseError(f"treebank {treebank.name} has no {name} sentences")
    facts = {"treebank": treebank.name, "invalid_skipped": skipped, "penn": _is_penn(train)}
    return _dataset(train, dev, test, **facts)


def load_folds(
    name: str, paths: Sequence[Path], count: int, *, encoding: str | None, skip_invalid: bool
) -> list[Dataset]:
    """Split a corpus in `count` ways, so that every sentence is a test sentence once.

    A test set is a stretch of the corpus, which keeps most documents on one side of the split.
    Of the other sentences, the tenth that follows it is the dev set.
    """
    corpus, skipped = _read(paths, encoding, skip_invalid)
    if len(corpus) < max(count, 4):
        raise JaxparseError(f"{name} has {len(corpus)} sentences, too few for {count} folds")
    facts = {"treebank": name, "invalid_skipped": skipped, "penn": _is_penn(corpus)}
    sha256, folds = _fingerprint(corpus).sha256, []
    for index in range(count):
        start, stop = (len(corpus) * n // count for n in (index, index + 1))
        rest = corpus[stop:] + corpus[:start]
        held_out = math.ceil(len(rest) / 10)
        fold = Fold(index=index, count=count, corpus_sha256=sha256)
        folds.append(
            _dataset(rest[held_out:], rest[:held_out], corpus[start:stop], fold=fold, **facts)
        )
    return folds


def _read(
    paths: Sequence[Path], encoding: str | None, skip_invalid: bool = False
) -> tuple[list[Sentence], int]:
    """The sentences, and how many were skipped."""
    invalid: list[TreebankError] = []
    on_invalid = invalid.append if skip_invalid else None
    files = (
        read(path, encoding=encoding, trees="unlabelled", on_invalid=on_invalid) for path in paths
    )
    return [sentence for file in files for sentence in file], len(invalid)


def _dataset(
    train: list[Sentence], dev: list[Sentence], test: list[Sentence], **facts: Any
) -> Dataset:
    fingerprint = DataFingerprint(
        train=_fingerprint(train),
        dev=_fingerprint(dev) if dev else None,
        test=_fingerprint(test),
        train_up_to_40_words=sum(len(sentence) <= 40 for sentence in train),
        **facts,
    )
    return Dataset(train, dev, test, fingerprint)


def sample_indices(total: int, size: float, sampling: Sampling, sample: int) -> list[int]:
    """Choose the share `size` of `total` sentences, in file order."""
    if sampling == "strided":
        stride = round(1 / size)
        if not math.isclose(stride * size, 1, rel_tol=1e-3):
            raise JaxparseError(
                f"strided sampling needs a size of 1/N, such as 0.1 or 0.25, not {size:g}"
            )
        if sample >= stride:
            raise JaxparseError(f"size {size:g} has only {stride} strided samples")
        return list(range(sample, total, stride))
    # Ordering by a hash is a seeded shuffle that no release of Python or NumPy can change.
    order = sorted(range(total), key=lambda i: hashlib.sha256(f"{sample}:{i}".encode()).digest())
    return sorted(order[: round(size * total)])


def _fingerprint(sentences: Sequence[Sentence]) -> SplitFingerprint:
    # Hashing what was read makes compression and line endings irrelevant, and the encoding count.
    digest = hashlib.sha256()
    for sentence in sentences:
        digest.update(sentence.to_conllu().encode())
    return SplitFingerprint(
        sentences=len(sentences),
        words=sum(map(len, sentences)),
        sha256=digest.hexdigest(),
        characters=sum(len(characters(" ".join(sentence.forms))) for sentence in sentences),
    )


def _is_penn(sentences: Sequence[Sentence]) -> bool:
    """Whether the sentences have Penn tags without being UD, as English UD treebanks have both."""
    upos = [tag for sentence in sentences for tag in sentence.upos]
    if not {*upos, *(tag for sentence in sentences for tag in sentence.xpos)} >= _PENN_TAGS:
        return False
    universal = sum(tag in _UNIVERSAL_TAGS for tag in upos) > len(upos) / 2
    # Some converters to Stanford Dependencies add universal tags, but UD has no pobj.
    return not universal or any("pobj" in sentence.labels for sentence in sentences)
