"""The protocol and published figures of the study that the grid repeats."""

import re
from collections.abc import Collection
from typing import Literal

TITLE = "An Empirical Study of Encoders and Decoders in Graph-Based Dependency Parsing"

Scale = Literal["large", "medium", "small"]

SYSTEMS = ("lstm1-fo", "lstm1-so", "lstm2-fo", "lstm2-so", "sparse-fo", "sparse-so")
BASELINE = "sparse-fo"
SAMPLES = 4

# Table 1: training sentences of at most 40 words.
SENTENCES = {
    "ptb": 36759,
    "cs_cac": 21899,
    "ru_gsd": 3617,
    "zh_gsd": 3578,
    "he_htb": 4441,
    "sv_talbanken": 4215,
}
UD_TREEBANKS = tuple(name for name in SENTENCES if name != "ptb")

# Tables 2, 3 and 4: test UAS by treebank and size, in the order of SYSTEMS.
UAS: dict[Scale, dict[tuple[str, float], tuple[float, ...]]] = {
    "large": {
        ("ptb", 1): (91.84, 91.78, 92.58, 92.68, 91.78, 92.31),
        ("cs_cac", 1): (87.59, 87.62, 87.76, 88.11, 86.19, 87.16),
    },
    "medium": {
        ("ptb", 0.1): (87.68, 87.80, 88.84, 88.54, 88.09, 88.79),
        ("cs_cac", 0.1): (81.01, 81.76, 82.58, 82.92, 82.08, 82.78),
        ("ru_gsd", 1): (81.25, 80.82, 81.79, 82.17, 80.39, 81.24),
        ("zh_gsd", 1): (79.78, 79.84, 80.86, 81.25, 76.28, 78.65),
        ("he_htb", 1): (82.92, 82.67, 84.96, 84.68, 82.81, 83.72),
        ("sv_talbanken", 1): (84.49, 84.91, 85.77, 86.16, 84.24, 85.26),
    },
    "small": {
        ("ptb", 0.01): (78.85, 78.55, 80.17, 78.88, 81.02, 82.20),
        ("cs_cac", 0.01): (71.75, 68.83, 72.22, 70.53, 76.26, 76.37),
        ("ru_gsd", 0.1): (73.92, 72.46, 74.75, 73.03, 74.88, 75.45),
        ("zh_gsd", 0.1): (69.30, 69.65, 70.58, 70.21, 67.42, 68.58),
        ("he_htb", 0.1): (76.02, 75.87, 77.14, 77.24, 76.61, 77.11),
        ("sv_talbanken", 0.1): (75.55, 75.85, 77.64, 76.42, 77.68, 78.74),
    },
}


def name_in_paper(treebank: str) -> str | None:
    """Return the key of a treebank in this module's tables, if the paper used it."""
    name = treebank.lower()
    if {"ptb", "ptb3", "penn", "wsj"} & set(re.split("[^a-z0-9]", name)):
        return "ptb"
    return name if name in UD_TREEBANKS else None


def is_papers_data(treebank: str, up_to_40_words: int) -> bool:
    """Whether a treebank has a name and a size of Table 1. Releases differ by a few per cent."""
    name = name_in_paper(treebank)
    return name is not None and abs(up_to_40_words / SENTENCES[name] - 1) <= 0.05


def sizes(treebank: str, sentences: int) -> tuple[float, ...]:
    """Return the paper's training sizes for a treebank, or for one about as large."""
    large = scale(name_in_paper(treebank), 1, sentences) == "large"
    return (1, 0.1, 0.01) if large else (1, 0.1)


def scale(name: str | None, size: float, sentences: float) -> Scale:
    """Choose a result's table: the paper's own choice, or else by the number of sentences."""
    for table, rows in UAS.items():
        if (name, size) in rows:
            return table
    # The geometric middles of the gaps between the paper's tables.
    return "large" if sentences >= 10_000 else "medium" if sentences >= 1_000 else "small"


def follows_protocol(name: str | None, conventions: Collection[str]) -> bool:
    """The paper counts punctuation and reads UPOS, except on the Penn Treebank."""
    if name == "ptb":  # Some converters put its tags in the column of UPOS.
        return set(conventions) - {"tags=xpos"} == {"training.punctuation=false"}
    return not conventions


def uas(name: str | None, size: float) -> dict[str, float]:
    """Return the published UAS by system, which is empty for a row that the paper lacks."""
    for rows in UAS.values():
        if name is not None and (name, size) in rows:
            return dict(zip(SYSTEMS, rows[name, size], strict=True))
    return {}
