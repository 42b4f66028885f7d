"""Which examples meet in a batch, and in what order."""

import math
from collections.abc import Iterator, Sequence

import jax
import numpy as np

from jaxparse._batching import choose_widths, fill_buckets, length, stack
from jaxparse._recipes import TrainingConfig
from jaxparse._systems.protocol import Batch, Example


class Schedule:
    """Length buckets, reshuffled for each epoch from the seed and the epoch's number alone."""

    def __init__(
        self, examples: Sequence[Example], config: TrainingConfig, breaks: tuple[int, ...]
    ) -> None:
        self._seed, self._rows = config.seed, config.batch_size
        lengths = [length(example) for example in examples]
        widths = choose_widths(lengths, config.buckets)
        widths += tuple(limit for limit in breaks if limit < max(lengths))
        # Each bucket is padded once. Its extra last row is the empty sentence that fills a batch.
        self._buckets = [
            (len(members), stack([examples[index] for index in members], len(members) + 1, width))
            for width, members in fill_buckets(lengths, widths).items()
        ]

    def __len__(self) -> int:
        return sum(math.ceil(size / self._rows) for size, _ in self._buckets)

    def batches(self, epoch: int) -> Iterator[Batch]:
        rng = np.random.default_rng([self._seed, epoch])
        plan = []
        for size, bucket in self._buckets:
            order = np.append(rng.permutation(size), np.full(-size % self._rows, size))
            plan += [(bucket, rows) for rows in order.reshape(-1, self._rows)]
        for index in rng.permutation(len(plan)):
            bucket, rows = plan[index]
            yield jax.tree.map(lambda array, rows=rows: array[rows], bucket)
