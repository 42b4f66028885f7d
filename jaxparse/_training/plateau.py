"""What the dev scores so far decide: the best epoch, the learning rate, and when to stop."""

from collections.abc import Sequence
from typing import NamedTuple

from jaxparse._recipes import TrainingConfig
from jaxparse._summary import Epoch

# On a tiny treebank a few epochs are a few steps, which may pass before any score moves.
FEWEST_STALLED_STEPS = 200


class Standing(NamedTuple):
    # Until an epoch has been scored it is the latest one, or else 0.
    best_epoch: int
    rate: float
    is_finished: bool


def standing(config: TrainingConfig, epochs: Sequence[Epoch], steps_per_epoch: int) -> Standing:
    """A function of the epochs alone, so a resumed run needs no further state."""
    best, best_scores, rate, last_change, is_stalled = 0, None, config.learning_rate, 0, False
    for epoch in epochs:
        pair = (epoch.dev_uas, epoch.dev_las)[:: 1 if config.choose_by == "uas" else -1]
        scores = None if epoch.dev_uas is None else pair
        if best_scores is None or (scores is not None and scores > best_scores):
            best, best_scores, last_change = epoch.epoch, scores, epoch.epoch
        elif scores is not None:
            if epoch.epoch - last_change >= config.decay_patience:
                rate, last_change = rate * config.decay, epoch.epoch
            waited = epoch.epoch - best
            if config.patience is not None and waited * steps_per_epoch >= FEWEST_STALLED_STEPS:
                is_stalled = waited >= config.patience
    return Standing(best, rate, is_stalled or len(epochs) >= config.epochs)
