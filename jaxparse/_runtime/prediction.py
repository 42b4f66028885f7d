"""The one path from sentences to parsed sentences, for dev scores and for users alike."""

import collections
import contextlib
import functools
from collections.abc import Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

from jaxparse._errors import JaxparseError
from jaxparse._hardware import batch_tokens, batches_of, cores
from jaxparse._heads import Context, Request
from jaxparse._programs import Program, thorough_options
from jaxparse._runtime.confidence import check_confidence, compiled_for, with_confidences
from jaxparse._runtime.devices import Devices, refuse_fork
from jaxparse._runtime.memory import OutOfMemoryError, explaining_memory
from jaxparse._runtime.shapes import shapes
from jaxparse._stages import Ensemble, Stage
from jaxparse.features._batches import Batch, Example
from jaxparse.features._characters import Text
from jaxparse.features._packing import Packed
from jaxparse.features._units import UNITS
from jaxparse.features._windows import Window
from jaxparse.nn._native import matmul_precision
from jaxparse.treebank import RawText

# A batch's operations are too small to keep several cores busy, so batches share them instead.
MOST_THREADS = 4
# So many batches are queued while the host writes out an earlier one.
IN_FLIGHT = 16
# When memory runs out, batches are halved down to this size.
FEWEST_TOKENS = 16

BEST_TREE = Request()

# Each head's result by its name, for one sentence or for a batch.
Prediction = dict[str, Any]
# A batch's members, as in `Share`, and its result.
Running = tuple[dict[int, int], Future[Prediction]]


def predict(
    stage: Stage | Ensemble, request: Request, shared: tuple[Any, Any], batch: Batch | Packed
) -> Prediction:
    """All rows share the weights, and whether this run needs the confidences of `request`."""
    params, needs_confidence = shared
    lengths, (tokens, given), mask = batch.rows if isinstance(batch, Packed) else batch
    # Accelerators would round the operands, and give a model other trees than a CPU does.
    with jax.default_matmul_precision(matmul_precision() or "float32"):
        states, scores = stage.scores(params, tokens, lengths, mask)
        found: Prediction = {}
        for head in stage.outputs:
            context = Context(lengths, states, request, found, needs_confidence)
            inputs = scores[head.name], given[head.name], context
            if isinstance(batch, Packed):
                found[head.name] = head.predict_packed(*inputs, batch)
            else:
                found[head.name] = head.predict(*inputs)
    return found


class Predictor:
    """A stage's prediction step on this host's devices, compiled once per batch shape."""

    def __init__(self, stage: Stage | Ensemble) -> None:
        refuse_fork()
        self.stage = stage
        self.devices = Devices(jax.local_devices())
        self.step = functools.cache(self._jit)
        # In each device's batch. None leaves it to the device.
        self.batch_tokens: int | None = None

    def place(self, params: Any) -> Any:
        return self.devices.replicate(self.stage.for_prediction(params))

    def queries(self, texts: Sequence[Text | Window], request: Request) -> list[Example]:
        """Unless asked to, they hold nothing of what is to be predicted."""
        if "forms" in self.stage.needs and any(isinstance(text, RawText) for text in texts):
            raise reads_words(self.stage.recipe.name)
        given = {head.name: head.given(texts, request) for head in self.stage.outputs}
        check_confidence(self.stage, request)
        return [
            Example(length, (tokens, {name: arrays[index] for name, arrays in given.items()}))
            for index, (length, tokens) in enumerate(self.stage.read(texts))
        ]

    def compile(self, params: Any, queries: Sequence[Example]) -> None:
        """Starts compiling, in threads, what the best trees of these sentences will need."""
        request = compiled_for(self.stage, BEST_TREE)
        shared, threads = (self.place(params), np.array(False)), _threads(cores())
        for shape in shapes(self.stage, queries, request, self.devices.count):
            threads.submit(self.step(request).prepare(shared, shape.shares[0].batch()))

    def __call__(
        self,
        params: Any,
        texts: Sequence[Text | Window],
        request: Request = BEST_TREE,
        queries: Sequence[Example] | None = None,
    ) -> list[tuple[list[Any], Prediction]]:
        """Each sentence's parses, best first, and with an analysis or confidences their arrays."""
        refuse_fork()
        tokens = self.batch_tokens
        while True:
            with batches_of(tokens):
                try:
                    results = self._predict(params, texts, request, queries)
                except OutOfMemoryError:
                    tokens = batch_tokens(UNITS[self.stage.recipe.units].batch_tokens) // 2
                    if tokens < FEWEST_TOKENS:
                        raise
                else:
                    self.batch_tokens = tokens
                    return results

    def _predict(
        self,
        params: Any,
        texts: Sequence[Text | Window],
        request: Request,
        queries: Sequence[Example] | None,
    ) -> list[tuple[list[Any], Prediction]]:
        results: list[Any] = [None] * len(texts)
        keeps_arrays = request.analysis or request.confidence
        with explaining_memory("lower decoder.exact_up_to, decoder.candidates or decoder.beam"):
            queries = self.queries(texts, request) if queries is None else queries
            shared = self.place(params), np.array(request.confidence)
            batches = self._run(shared, queries, compiled_for(self.stage, request))
            with contextlib.closing(batches):
                for members, predictions in batches:
                    arrays, structure = jax.tree.flatten(predictions.result())
                    for index, row in members.items():
                        found = jax.tree.unflatten(structure, [array[row] for array in arrays])
                        parses = self._write(texts[index], found, request)
                        results[index] = parses, found if keeps_arrays else {}
        return results

    def _write(self, text: Text | Window, found: Prediction, request: Request) -> list[Any]:
        parses: list[Any] = [text]
        for head in self.stage.outputs:
            parses = [new for old in parses for new in head.write(old, found[head.name], request)]
        if request.confidence:
            return with_confidences(self.stage, text, found, request, parses)
        return parses

    def _jit(self, request: Request) -> Program:
        step = self.devices.over_rows(functools.partial(predict, self.stage, request))
        shardings = self.devices.everywhere, self.devices.by_row
        options = thorough_options() if any(h.steps_lstm for h in self.stage.outputs) else {}
        key = "predict", self.stage.identity, request
        return Program(step, key, in_shardings=shardings, compiler_options=options)

    def _run(
        self, shared: Any, queries: Sequence[Example], request: Request
    ) -> Generator[Running, None, None]:
        """Threads compile and run several batches side by side."""

        def run(program: Future[jax.stages.Compiled], batch: Batch | Packed) -> Prediction:
            return jax.device_get(program.result()(shared, batch))

        plan = list(shapes(self.stage, queries, request, self.devices.count))
        pending: collections.deque[Running] = collections.deque()
        step, threads = self.step(request), _threads(cores())
        programs: list[Future[jax.stages.Compiled]] = []
        try:
            firsts = [shape.shares[0].batch() for shape in plan]
            programs += (threads.submit(step.prepare(shared, first)) for first in firsts)
            for (shares, is_large), program, first in zip(plan, programs, firsts, strict=True):
                for share in shares:
                    while len(pending) > (0 if is_large else IN_FLIGHT):
                        yield pending.popleft()
                    batch = first if share is shares[0] else share.batch()
                    pending.append((share.members, threads.submit(run, program, batch)))
            yield from pending
        finally:
            # Ctrl-C must not have to wait for a long batch.
            waiting: list[Future[Any]] = [*(result for _, result in pending), *programs]
            for future in waiting:
                future.cancel()


@functools.cache
def _threads(cores: int) -> ThreadPoolExecutor:
    """Kept between calls, because a thread's working memory takes longer to set up than to use."""
    return ThreadPoolExecutor(min(cores, MOST_THREADS))


def reads_words(recipe: str) -> JaxparseError:
    return JaxparseError(
        f"the recipe {recipe} reads words, not raw text. Train the recipe pipeline, which finds "
        "sentences and words in any language, or tokenise the text and give it as tokens"
    )
