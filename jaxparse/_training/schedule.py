"""Which examples meet in a batch, and in what order."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import jax
import numpy as np

from jaxparse._batching import choose_widths, fill_buckets, length, stack
from jaxparse._systems.protocol import Batch, Example, System

# The budget of one batch, which only unusually long sentences reach.
CELLS = 2**23


class Bucket(NamedTuple):
    # The examples, padded once, and then the empty sentence that fills up a batch.
    arrays: Batch
    size: int
    batch_size: int


class Schedule:
    """Length buckets, reshuffled for each epoch from the seed and the epoch's number alone."""

    def __init__(self, system: System, examples: Sequence[Example]) -> None:
        config = system.recipe.training
        lengths = [length(example) for example in examples]
        widths = choose_widths(lengths, config.buckets)
        widths += tuple(limit for limit in system.breaks if limit < max(lengths))
        self._seed, self._buckets = config.seed, []
        for width, members in fill_buckets(lengths, widths).items():
            affordable = max(1, CELLS // system.cost(width))
            arrays = stack([examples[index] for index in members], len(members) + 1, width)
            self._buckets.append(Bucket(arrays, len(members), min(config.batch_size, affordable)))

    def __len__(self) -> int:
        return sum(math.ceil(bucket.size / bucket.batch_size) for bucket in self._buckets)

    def batches(self, epoch: int) -> Iterator[Batch]:
        rng = np.random.default_rng([self._seed, epoch])
        plan = []
        for arrays, size, batch_size in self._buckets:
            order = np.append(rng.permutation(size), np.full(-size % batch_size, size))
            plan += [(arrays, rows) for rows in order.reshape(-1, batch_size)]
        for index in rng.permutation(len(plan)):
            arrays, rows = plan[index]
            yield jax.tree.map(lambda array, rows=rows: array[rows], arrays)
