"""Treebanks in memory: their fingerprints, and samples of their training sentences."""

import dataclasses
import hashlib
import math
from collections.abc import Sequence
from pathlib import Path

from experiments._running.records import DataFingerprint, Sampling, SplitFingerprint
from jaxparse import JaxparseError
from jaxparse.treebank import Sentence, Treebank, TreebankError, find_treebanks, read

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


def sample_treebank(name: str) -> Treebank:
    [treebank] = find_treebanks(Path(__file__).parents[1] / "sample", [name])
    return treebank


def load_dataset(
    treebank: Treebank, *, encoding: str | None = None, skip_invalid: bool = False
) -> Dataset:
    """Read a treebank. Only training sentences are ever skipped."""
    invalid: list[TreebankError] = []

    def read_split(paths: Sequence[Path], *, skip: bool = False) -> list[Sentence]:
        on_invalid = invalid.append if skip else None
        files = (read(path, encoding=encoding, trees=True, on_invalid=on_invalid) for path in paths)
        return [sentence for file in files for sentence in file]

    train = read_split(treebank.train, skip=skip_invalid)
    dev, test = read_split(treebank.dev), read_split(treebank.test)
    for name, sentences in [("training", train), ("test", test)]:
        if not sentences:
            raise JaxparseError(f"treebank {treebank.name} has no {name} sentences")
    fingerprint = DataFingerprint(
        treebank=treebank.name,
        train=_fingerprint(train),
        dev=_fingerprint(dev) if dev else None,
        test=_fingerprint(test),
        train_up_to_40_words=sum(len(sentence) <= 40 for sentence in train),
        invalid_skipped=len(invalid),
        penn=_is_penn(train),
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
    words = sum(map(len, sentences))
    return SplitFingerprint(sentences=len(sentences), words=words, sha256=digest.hexdigest())


def _is_penn(sentences: Sequence[Sentence]) -> bool:
    """Whether the sentences have Penn tags without being UD, as English UD treebanks have both."""
    upos = [tag for sentence in sentences for tag in sentence.upos]
    if not {*upos, *(tag for sentence in sentences for tag in sentence.xpos)} >= _PENN_TAGS:
        return False
    universal = sum(tag in _UNIVERSAL_TAGS for tag in upos) > len(upos) / 2
    # Some converters to Stanford Dependencies add universal tags, but UD has no pobj.
    return not universal or any("pobj" in sentence.labels for sentence in sentences)
