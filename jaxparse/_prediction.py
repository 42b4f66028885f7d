"""The one path from sentences to parsed sentences, for dev scores and for users alike."""

import collections
import contextlib
import functools
import os
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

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
THREADS = min(os.cpu_count() or 1, 4)
# So many batches are queued while the host writes out an earlier one.
IN_FLIGHT = 16

BEST_TREE = Request()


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
                arrays, structure = jax.tree.flatten(predictions)
                for row, index in enumerate(members):
                    prediction = jax.tree.unflatten(structure, [array[row] for array in arrays])
                    parses[index] = system.annotate(sentences[index], prediction, request)
        return parses

    def _jit(self, request: Request) -> jax.stages.Wrapped:
        predict = functools.partial(self.system.predict, request=request)
        placement = self.devices.everywhere, self.devices.by_row
        return jax.jit(self.devices.over_rows(predict), in_shardings=placement)

    def _predict(
        self, params: Params, examples: Sequence[Example], request: Request
    ) -> Generator[tuple[list[int], Batch], None, None]:
        """Each batch's members and predictions. Threads compile and run several side by side."""

        def run(program: Future[jax.stages.Compiled], batch: Batch) -> Batch:
            return jax.device_get(program.result()(params, batch))

        programs: dict[int, Future[jax.stages.Compiled]] = {}
        pending: collections.deque[tuple[list[int], Future[Batch]]] = collections.deque()
        threads = ThreadPoolExecutor(THREADS)
        try:
            for width, members, batch in self._batches(examples, request):
                if width not in programs:
                    # Traced here, because JAX's context managers hold for one thread only.
                    lowered = self.step(request).lower(params, batch)
                    programs[width] = threads.submit(lowered.compile)
                pending.append((members, threads.submit(run, programs[width], batch)))
                if len(pending) > IN_FLIGHT:
                    members, predictions = pending.popleft()
                    yield members, predictions.result()
            for members, predictions in pending:
                yield members, predictions.result()
        finally:
            threads.shutdown(cancel_futures=True)

    def _batches(
        self, examples: Sequence[Example], request: Request
    ) -> Iterator[tuple[int, list[int], Batch]]:
        buckets = fill_buckets(map(length, examples), WIDTHS + self.system.breaks)
        # All at once, so that a sentence that is too costly is refused before any work is done.
        batch_sizes = {width: self._rows(width, request) for width in buckets}
        for width, members in buckets.items():
            rows = batch_sizes[width] * self.devices.count
            for start in range(0, len(members), rows):
                chunk = members[start : start + rows]
                yield width, chunk, stack([examples[index] for index in chunk], rows, width)

    def _rows(self, width: int, request: Request) -> int:
        """The largest power of two within the budgets, since that suits vector units."""
        cost = self.system.cost(width) * (request.top_k or 1)
        affordable = max(1, min(TOKENS // width, CELLS // cost))
        return 1 << (affordable.bit_length() - 1)
