"""The one path from sentences to parsed sentences, for dev scores and for users alike."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax

from jaxparse._model import Ensemble, Stage
from jaxparse._model.confidence import check_confidence, rate
from jaxparse._model.draft import Draft
from jaxparse._model.heads.base import Constrained, Context, Request, Revising
from jaxparse._runtime.devices import Devices, refuse_fork
from jaxparse._runtime.dispatch import Queue, compile_in_background, compiled
from jaxparse._runtime.hardware import batch_tokens, batch_widths, batches_of
from jaxparse._runtime.memory import OutOfMemoryError, explaining_memory
from jaxparse._runtime.programs import Program, thorough_options
from jaxparse._runtime.shapes import Layout, Shape, shapes
from jaxparse.features import Batch, Example, Packed, Text
from jaxparse.nn import matmul_precision
from jaxparse.treebank import SentenceError

# When memory runs out, batches are halved down to this size.
FEWEST_TOKENS = 16
MEMORY_ADVICE = "lower decoder.exact_up_to, decoder.candidates or decoder.beam"

BEST_TREE = Request()

# Each head's result by its name, for one sentence or for a batch.
Prediction = dict[str, Any]
# A text's parses, best first. An analysis adds its arrays, and confidences add its `log_odds`.
Result = tuple[list[Any], Prediction]
# Waits for a prediction. It gives each text's result, or an error where that cannot be written.
Pending = Callable[[], list[Result | SentenceError]]


def predict(
    stage: Stage | Ensemble, request: Request, params: Any, batch: Batch | Packed
) -> Prediction:
    """Returns each head's arrays for a batch."""
    packed, rows = (batch, batch.rows) if isinstance(batch, Packed) else (None, batch)
    lengths, (tokens, given), mask = rows
    # Accelerators would round the operands, and give a model other trees than a CPU does.
    with jax.default_matmul_precision(matmul_precision() or "float32"):
        states, scores = stage.scores(params, tokens, lengths, mask)
        found: Prediction = {}
        context = Context(lengths, states, request, found, packed)
        for head in stage.heads:
            found[head.name] = head.predict(scores[head.name], given.get(head.name), context)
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
        self._held: tuple[Any, object] = None, None

    def place(self, params: Any) -> Any:
        return self.devices.replicate(self.stage.for_prediction(params))

    def hold(self, params: Any) -> Any:
        """Returns the weights on the devices, in a form that later calls need not check again."""
        self._held = self.place(params), object()
        return self._held[0]

    def queries(self, texts: Sequence[Text], request: Request) -> list[Example]:
        """Unless asked to, they hold nothing of what is to be predicted."""
        given = {
            head.name: head.given(texts, request)
            for head in self.stage.heads
            if isinstance(head, Constrained)
        }
        check_confidence(self.stage, request)
        return [
            Example(length, (tokens, {name: arrays[index] for name, arrays in given.items()}))
            for index, (length, tokens) in enumerate(self.stage.read(texts))
        ]

    def compile(self, params: Any, queries: Sequence[Example]) -> None:
        """Starts compiling, in threads, what the best trees of these sentences will need."""
        weights, step = self.place(params), self.step(BEST_TREE)
        firsts = (shape.batches[0].batch() for shape in self._shapes(queries, BEST_TREE))
        compile_in_background(step.prepare(weights, first) for first in firsts)

    def __call__(
        self,
        params: Any,
        texts: Sequence[Text],
        request: Request = BEST_TREE,
        queries: Sequence[Example] | None = None,
    ) -> list[Result]:
        """Returns each text's result, or raises the error of the first that has none."""
        results: list[Any] = self.start(params, texts, request, queries)()
        for error in (each for each in results if isinstance(each, SentenceError)):
            raise error
        return results

    def start(
        self,
        params: Any,
        texts: Sequence[Text],
        request: Request,
        queries: Sequence[Example] | None = None,
        *,
        spare: int = 0,
        tokens: int | None = None,
    ) -> Pending:
        """Starts the texts' batches, which run while the caller uses the `spare` cores.

        If memory runs out, it starts again with batches of fewer `tokens`.
        """
        refuse_fork()
        size = tokens or self.batch_tokens

        def smaller(error: OutOfMemoryError) -> Pending:
            with batches_of(size):
                half = batch_tokens(self.stage.units.batch_tokens) // 2
            if half < FEWEST_TOKENS:
                raise error
            return self.start(params, texts, request, queries, tokens=half)

        def finish() -> list[Result | SentenceError]:
            results: list[Any] = [None] * len(texts)
            try:
                with explaining_memory(MEMORY_ADVICE):
                    for members, found in zip(placed, queue, strict=True):
                        own = [(texts[index], asked[index].length) for index in members]
                        layout = *zip(*own, strict=True), *zip(*members.values(), strict=True)
                        written = self._write(layout, found, request)
                        for index, result in zip(members, written, strict=True):
                            results[index] = result
            except OutOfMemoryError as error:
                return smaller(error)()
            self.batch_tokens = tokens or self.batch_tokens
            return results

        try:
            with batches_of(size), explaining_memory(MEMORY_ADVICE):
                asked = self.queries(texts, request) if queries is None else queries
                plan = list(self._shapes(asked, request))
                placed = [planned.members for shape in plan for planned in shape.batches]
                queue = self.run(params, plan, request, spare)
        except OutOfMemoryError as error:
            return smaller(error)
        return finish

    def run(
        self, params: Any, plan: Sequence[Shape], request: Request = BEST_TREE, spare: int = 0
    ) -> Queue:
        """Starts the batches of these shapes, and returns the queue of their arrays."""
        queue = Queue(spare)
        if not plan:
            return queue
        held, id = self._held
        weights = params if params is held else self.place(params)
        name = (id, matmul_precision()) if params is held else None
        step = self.step(request)
        firsts = [shape.batches[0].batch() for shape in plan]
        programs = compiled([step.prepare(weights, first, weights=name) for first in firsts])
        for (batches, is_large), program, first in zip(plan, programs, firsts, strict=True):
            for planned in batches:
                batch = first if planned is batches[0] else planned.batch()
                queue.start(program, weights, batch, alone=is_large)
        return queue

    def _write(self, layout: Any, found: Prediction, request: Request) -> list[Any]:
        """Returns the result or the error of each text in a batch, laid out as `Draft` takes it."""
        results: list[Any] = []
        for rank in range(request.top_k or 1):
            draft = Draft(*layout, request=request, rank=rank)  # type: ignore[misc]
            for head in sorted(self.stage.heads, key=lambda head: head.writes_last):
                if isinstance(head, Revising) and not rank:
                    found = found | {head.name: head.revise(draft, found[head.name])}
                head.write(draft, found[head.name])
            arrays: list[Prediction] = [{}] * len(draft.texts)
            if request.analysis:
                arrays = [own for _, own in draft.by_text(found)]
            if request.confidence:
                arrays = [{"log_odds": own} for own in rate(self.stage, draft, found)]
            for at, (parse, own) in enumerate(zip(draft.finish(), arrays, strict=True)):
                if not rank:
                    results.append(parse if isinstance(parse, SentenceError) else ([parse], own))
                elif not isinstance(parse, SentenceError):
                    results[at][0].append(parse)
        return results

    def _shapes(self, queries: Sequence[Example], request: Request) -> Iterator[Shape]:
        units, demands, trees = self.stage.units, self.stage.demands, request.top_k or 1
        packs = demands.packs and not (request.top_k or request.analysis)
        layout = Layout(
            tokens=batch_tokens(units.batch_tokens),
            few_tokens=units.batch_tokens,
            packed_width=units.packed_width * packs,
            widths=batch_widths(units.widths),
            breaks=demands.breaks,
            cells=lambda width: trees * demands.cells(width),
        )
        return shapes(layout, queries, self.devices.count)

    def _jit(self, request: Request) -> Program:
        step = self.devices.over_rows(functools.partial(predict, self.stage, request))
        shardings = self.devices.everywhere, self.devices.by_row
        options = thorough_options() if self.stage.demands.steps_lstm else {}
        key = "predict", self.stage.identity, request
        return Program(step, key, in_shardings=shardings, compiler_options=options)
