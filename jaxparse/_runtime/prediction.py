"""The one path from sentences to parsed sentences, for dev scores and for users alike."""

import collections
import contextlib
import functools
import os
from collections.abc import Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import jax

from jaxparse._errors import JaxparseError
from jaxparse._heads import Context, Request
from jaxparse._programs import Program
from jaxparse._runtime.devices import Devices, refuse_fork
from jaxparse._runtime.memory import explaining_memory
from jaxparse._stages import Ensemble, Stage
from jaxparse.features._batches import Axis, Batch, Bucket, Example, axis_lengths, fill_buckets
from jaxparse.features._characters import Text
from jaxparse.features._units import UNITS
from jaxparse.features._windows import Window
from jaxparse.treebank import RawText

# A device's share of a batch has a shape that follows from a sentence's own length, so neither
# its neighbours nor the number of devices can change its tree, not even by rounding.
# `Units` has the widths and the budget of tokens for that share, and this is its other budget.
CELLS = 2**20
# A batch's operations are too small to keep several cores busy, so batches share them instead.
MOST_THREADS = 4
# So many batches are queued while the host writes out an earlier one.
IN_FLIGHT = 16

BEST_TREE = Request()

# Each head's result by its name, for one sentence or for a batch.
Prediction = dict[str, Any]


def predict(stage: Stage | Ensemble, request: Request, params: Any, batch: Batch) -> Prediction:
    lengths, (tokens, given), mask = batch
    states, scores = stage.scores(params, tokens, lengths, mask)
    found: Prediction = {}
    for head in stage.outputs:
        context = Context(lengths, states, request, found)
        found[head.name] = head.predict(scores[head.name], given[head.name], context)
    return found


class Predictor:
    """A stage's prediction step on this host's devices, compiled once per batch shape."""

    def __init__(self, stage: Stage | Ensemble) -> None:
        refuse_fork()
        self.stage = stage
        self.devices = Devices(jax.local_devices())
        self.step = functools.cache(self._jit)

    def queries(self, texts: Sequence[Text | Window], request: Request) -> list[Example]:
        """Unless asked to, they hold nothing of what is to be predicted."""
        if "forms" in self.stage.needs and any(isinstance(text, RawText) for text in texts):
            raise reads_words(self.stage.recipe.name)
        given = {head.name: head.given(texts, request) for head in self.stage.outputs}
        return [
            Example(length, (tokens, {name: arrays[index] for name, arrays in given.items()}))
            for index, (length, tokens) in enumerate(self.stage.read(texts))
        ]

    def __call__(
        self,
        params: Any,
        texts: Sequence[Text | Window],
        request: Request = BEST_TREE,
        queries: Sequence[Example] | None = None,
    ) -> list[tuple[list[Any], Prediction]]:
        """Each sentence's parses, best first, and for an analysis the arrays behind them."""
        refuse_fork()
        results: list[Any] = [None] * len(texts)
        with explaining_memory("lower decoder.exact_up_to, decoder.candidates or decoder.beam"):
            queries = self.queries(texts, request) if queries is None else queries
            batches = self._run(self.devices.replicate(params), queries, request)
            with contextlib.closing(batches):
                for members, predictions in batches:
                    arrays, structure = jax.tree.flatten(predictions.result())
                    for row, index in enumerate(members):
                        found = jax.tree.unflatten(structure, [array[row] for array in arrays])
                        parses = self._write(texts[index], found, request)
                        results[index] = parses, found if request.analysis else {}
        return results

    def _write(self, text: Text | Window, found: Prediction, request: Request) -> list[Any]:
        parses: list[Any] = [text]
        for head in self.stage.outputs:
            parses = [new for old in parses for new in head.write(old, found[head.name], request)]
        return parses

    def buckets(self, queries: Sequence[Example], request: Request) -> list[Bucket]:
        units = UNITS[self.stage.recipe.units]
        widths = [*units.widths, *(limit for head in self.stage.outputs for limit in head.breaks)]
        shapes: dict[tuple[int, tuple[tuple[Axis, int], ...]], list[int]] = {}
        for width, members in fill_buckets((query.length for query in queries), widths).items():
            for index in members:
                lengths = axis_lengths([queries[index]]).items()
                axes = tuple((axis, _padded(axis, length, width)) for axis, length in lengths)
                shapes.setdefault((width, axes), []).append(index)
        buckets = []
        for (width, axes), members in shapes.items():
            tokens = max([width, *(size // axis.per_token - 1 for axis, size in axes)])
            most = min(units.batch_tokens // tokens, CELLS // self._cost(width, request))
            affordable = max(1, most)
            rows = 1 << (affordable.bit_length() - 1)  # A power of two suits vector units.
            buckets.append(Bucket(members, rows * self.devices.count, width, dict(axes)))
        return buckets

    def _cost(self, width: int, request: Request) -> int:
        return max(head.cost(width) for head in self.stage.outputs) * (request.top_k or 1)

    def _jit(self, request: Request) -> Program:
        step = self.devices.over_rows(functools.partial(predict, self.stage, request))
        shardings = self.devices.everywhere, self.devices.by_row
        return Program(step, ("predict", self.stage.identity, request), in_shardings=shardings)

    def _run(
        self, params: Any, queries: Sequence[Example], request: Request
    ) -> Generator[tuple[list[int], Future[Prediction]], None, None]:
        """Each batch's members and predictions. Threads compile and run several side by side."""

        def run(program: Future[jax.stages.Compiled], batch: Batch) -> Prediction:
            return jax.device_get(program.result()(params, batch))

        buckets, step = self.buckets(queries, request), self.step(request)
        pending: collections.deque[tuple[list[int], Future[Prediction]]] = collections.deque()
        threads = ThreadPoolExecutor(min(_cores(), MOST_THREADS))
        try:
            # Traced in this thread, because JAX's context managers do not reach the others.
            traced = (step.prepare(params, b.batch(queries, b.members[:1])) for b in buckets)
            programs = [threads.submit(job) for job in traced]
            for bucket, program in zip(buckets, programs, strict=True):
                # Where one sentence alone is over the budget, no other batch may run beside it.
                in_flight = 0 if self._cost(bucket.width, request) > CELLS else IN_FLIGHT
                for start in range(0, len(bucket.members), bucket.rows):
                    while len(pending) > in_flight:
                        yield pending.popleft()
                    members = bucket.members[start : start + bucket.rows]
                    batch = bucket.batch(queries, members)
                    pending.append((members, threads.submit(run, program, batch)))
            yield from pending
        finally:
            # Ctrl-C must not have to wait for a long batch.
            threads.shutdown(wait=False, cancel_futures=True)


def reads_words(recipe: str) -> JaxparseError:
    return JaxparseError(
        f"the recipe {recipe} reads words, not raw text. Train the recipe pipeline, which finds "
        "sentences and words in any language, or tokenise the text and give it as tokens"
    )


def _padded(axis: Axis, length: int, width: int) -> int:
    """The usual length for this width, doubled as often as it takes."""
    usual = axis.per_token * (width + 1)
    return usual << ((length - 1) // usual).bit_length()


def _cores() -> int:
    usable = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else ()
    return len(usable) or os.cpu_count() or 1
