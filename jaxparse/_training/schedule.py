"""Which examples meet in a batch, and in what order."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from jaxparse._batching import choose_widths, fill_buckets, length, stack
from jaxparse._systems.protocol import Batch, Example, System

# The budget of one batch, which only unusually long sentences reach.
CELLS = 2**23
# Smaller batches than this make the steps too noisy.
SMALLEST_BATCH = 8


class Bucket(NamedTuple):
    members: list[int]
    width: int
    batch_size: int


class Schedule:
    """Length buckets, reshuffled for each epoch from the seed and the epoch's number alone.

    The batches are the same on any number of devices, but for the empty rows that even them out.
    """

    def __init__(self, system: System, examples: Sequence[Example], devices: int) -> None:
        config = system.recipe.training
        lengths = [length(example) for example in examples]
        widths = choose_widths(lengths, config.buckets)
        widths += tuple(limit for limit in system.breaks if limit < max(lengths))
        self._examples, self._seed, self._devices = examples, config.seed, devices
        size = config.batch_size
        if config.min_batches > 1:
            size = min(size, max(len(examples) // config.min_batches, SMALLEST_BATCH))
        self.batch_size = size
        self._buckets = [
            Bucket(members, width, min(size, max(1, CELLS // system.cost(width))))
            for width, members in fill_buckets(lengths, widths).items()
        ]

    def __len__(self) -> int:
        return sum(math.ceil(len(bucket.members) / bucket.batch_size) for bucket in self._buckets)

    def batches(self, epoch: int, start: int = 0) -> Iterator[Batch]:
        """Each is padded when its turn comes, since a transformer's states may lie on disk."""
        rng = np.random.default_rng([self._seed, epoch])
        plan = []
        for members, width, size in self._buckets:
            order, rows = rng.permutation(members), size + -size % self._devices
            plan += [(order[at : at + size], rows, width) for at in range(0, len(order), size)]
        for index in rng.permutation(len(plan))[start:]:
            chosen, rows, width = plan[index]
            yield stack([self._examples[member] for member in chosen], rows, width)
