"""What a training run reports."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Epoch:
    """One pass over the training data.

    Attributes:
        epoch: Its number, from 1.
        loss: The training loss per word.
        seconds: The time of its steps, with their compilation and without dev scoring.
        dev_uas: In percent, or None if no dev sentences were scored.
        dev_las: Likewise.
        dev_scores: Those of every head by name, such as `uas`, `las` and `upos`.
    """

    epoch: int
    loss: float
    seconds: float
    dev_uas: float | None
    dev_las: float | None
    dev_scores: dict[str, float] = field(default_factory=dict, hash=False)


@dataclass(frozen=True)
class Teaching:
    """The model-labelled data of a student.

    Attributes:
        teacher: The teacher's recipe, and its pretrained encoder if it has one.
        texts: The names of the files that it labelled, without their folders.
        sentences: The model-labelled sentences trained on.
        words: Their words.
        overlapping: Sentences left out because they overlap dev or excluded sentences.
    """

    teacher: str
    texts: tuple[str, ...]
    sentences: int
    words: int
    overlapping: int


@dataclass(frozen=True)
class Summary:
    """A whole run.

    Attributes:
        sentences: The sentences trained on.
        words: Their words.
        too_long: Sentences left out for being longer than `training.max_length`.
        projectivized: Gold trees that the decoder cannot reach, being non-projective. They were
            trained towards the nearest tree that it can.
        best_epoch: The number of the epoch whose weights were kept, or 0 for those of `init`.
        epochs: Every epoch's figures.
        held_out: Training sentences that served as dev sentences instead.
        partial: Sentences trained on that lack some head or label.
        scalar_weights: The kept model's weights that are single numbers, such as `gamma_head`.
        initial_scores: The dev scores of the model in `init`, which count as those of epoch 0.
        teaching: The model-labelled data, which `sentences` and `words` do not count.
        treebanks: For a model of several, how many of the `sentences` are from each.
        lockstep: How many runs, this one included, took their steps in one program. The seconds
            of its epochs count its equal share of that program's time.
    """

    sentences: int
    words: int
    too_long: int
    projectivized: int
    best_epoch: int
    epochs: tuple[Epoch, ...]
    held_out: int = 0
    partial: int = 0
    scalar_weights: dict[str, float] = field(default_factory=dict, hash=False)
    initial_scores: dict[str, float] = field(default_factory=dict, hash=False)
    teaching: Teaching | None = None
    treebanks: dict[str, int] = field(default_factory=dict, hash=False)
    lockstep: int = 1


def scored_epochs(summary: Summary) -> tuple[Epoch, ...]:
    """With epoch 0 first, if the starting model was scored."""
    scores = summary.initial_scores
    start = Epoch(0, 0.0, 0.0, scores.get("uas"), scores.get("las"), scores)
    return (start, *summary.epochs) if scores else summary.epochs
