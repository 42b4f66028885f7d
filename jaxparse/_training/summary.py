"""What a training run reports."""

from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True)
class Epoch:
    """One pass over the training data.

    Attributes:
        epoch: Its number, from 1.
        loss: The training loss per word.
        seconds: The time of its steps, with their compilation and without dev scoring.
        dev_uas: In percent, or None without dev sentences.
        dev_las: Likewise.
    """

    epoch: int
    loss: float
    seconds: float
    dev_uas: float | None
    dev_las: float | None

    def improves_on(self, earlier: Self) -> bool:
        """Whether dev UAS, or else LAS, is higher. Without dev sentences, later is better."""
        mine, theirs = (self.dev_uas, self.dev_las), (earlier.dev_uas, earlier.dev_las)
        return self.dev_uas is None or mine > theirs


@dataclass(frozen=True)
class Summary:
    """A whole run.

    Attributes:
        sentences: The sentences trained on.
        words: Their words.
        too_long: Sentences left out for being longer than `training.max_length`.
        projectivized: Gold trees that the decoder cannot reach, being non-projective or having
            several roots. They were trained towards the nearest tree that it can.
        best_epoch: The number of the epoch whose weights were kept.
        epochs: Every epoch's figures.
    """

    sentences: int
    words: int
    too_long: int
    projectivized: int
    best_epoch: int
    epochs: tuple[Epoch, ...]
