"""The one path from sentences to parsed sentences, for dev scores and for users alike."""

import collections
import contextlib
import functools
import os
from collections.abc import Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import jax

from jaxparse._batching import fill_buckets, length, stack
from jaxparse._devices import Devices
from jaxparse._systems.protocol import Batch, Example, Params, Request, System
from jaxparse.treebank import MAX_WORDS, Sentence

# A device's share of a batch has a shape that follows from a sentence's own length, so neither
# its neighbours nor the number of devices can change its tree, not even by rounding.
WIDTHS = (8, 16, 24, 32, 48, 64, 128, 256, 512, MAX_WORDS)
# Budgets for that share.
TOKENS = 512
CELLS = 2**20
# A batch's operations are too small to keep several cores busy, so batches share them instead.
MOST_THREADS = 4
# So many batches are queued while the host writes out an earlier one.
IN_FLIGHT = 16

BEST_TREE = Request()


class Bucket(NamedTuple):
    """The examples that are padded to one width."""

    members: list[int]
    rows: int
    width: int
    # Whether one sentence alone is over the budget, so that no other batch may run beside it.
    is_costly: bool

    def batch(self, examples: Sequence[Example], members: Sequence[int]) -> Batch:
        return stack([examples[index] for index in members], self.rows, self.width)


class Predictor:
    """A system's prediction step on this host's devices, compiled once per batch shape."""

    def __init__(self, system: System) -> None:
        self.system = system
        self.devices = Devices(jax.local_devices())
        self.step = functools.cache(self._jit)

    def __call__(
        self,
        params: Params,
        sentences: Sequence[Sentence],
        request: Request = BEST_TREE,
        examples: Sequence[Example] | None = None,
    ) -> list[list[Sentence]]:
        """Each sentence's parses. `examples` are the system's inputs, if they are at hand."""
        system, params = self.system, self.devices.replicate(params)
        examples = system.inputs(sentences, request) if examples is None else examples
        parses: list[list[Sentence]] = [[] for _ in sentences]
        with contextlib.closing(self._predict(params, examples, request)) as batches:
            for members, predictions in batches:
                arrays, structure = jax.tree.flatten(predictions.result())
                for row, index in enumerate(members):
                    prediction = jax.tree.unflatten(structure, [array[row] for array in arrays])
                    parses[index] = system.annotate(sentences[index], prediction, request)
        return parses

    def buckets(self, examples: Sequence[Example], request: Request) -> list[Bucket]:
        buckets, widths = [], WIDTHS + self.system.breaks
        for width, members in fill_buckets(map(length, examples), widths).items():
            cost = self.system.cost(width) * (request.top_k or 1)
            affordable = max(1, min(TOKENS // width, CELLS // cost))
            rows = 1 << (affordable.bit_length() - 1)  # A power of two suits vector units.
            buckets.append(Bucket(members, rows * self.devices.count, width, cost > CELLS))
        return buckets

    def _jit(self, request: Request) -> jax.stages.Wrapped:
        predict = functools.partial(self.system.predict, request=request)
        placement = self.devices.everywhere, self.devices.by_row
        return jax.jit(self.devices.over_rows(predict), in_shardings=placement)

    def _predict(
        self, params: Params, examples: Sequence[Example], request: Request
    ) -> Generator[tuple[list[int], Future[Batch]], None, None]:
        """Each batch's members and predictions. Threads compile and run several side by side."""

        def run(program: Future[jax.stages.Compiled], batch: Batch) -> Batch:
            return jax.device_get(program.result()(params, batch))

        buckets, step = self.buckets(examples, request), self.step(request)
        pending: collections.deque[tuple[list[int], Future[Batch]]] = collections.deque()
        threads = ThreadPoolExecutor(min(_cores(), MOST_THREADS))
        try:
            # Traced in this thread, because JAX's context managers do not reach the others.
            traced = (step.lower(params, b.batch(examples, b.members[:1])) for b in buckets)
            programs = [threads.submit(lowered.compile) for lowered in traced]
            for bucket, program in zip(buckets, programs, strict=True):
                for start in range(0, len(bucket.members), bucket.rows):
                    while len(pending) > (0 if bucket.is_costly else IN_FLIGHT):
                        yield pending.popleft()
                    members = bucket.members[start : start + bucket.rows]
                    batch = bucket.batch(examples, members)
                    pending.append((members, threads.submit(run, program, batch)))
            yield from pending
        finally:
            # Ctrl-C must not have to wait for a long batch.
            threads.shutdown(wait=False, cancel_futures=True)


def _cores() -> int:
    usable = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else ()
    return len(usable) or os.cpu_count() or 1
