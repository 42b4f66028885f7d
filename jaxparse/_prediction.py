"""The one path from sentences to parsed sentences, for dev scores and for users alike."""

import collections
import functools
from collections.abc import Callable, Iterator, Sequence

import jax

from jaxparse._batching import fill_buckets, length, stack
from jaxparse._devices import Devices
from jaxparse._systems.protocol import Batch, Example, Params, Request, System
from jaxparse.treebank import MAX_WORDS, Sentence

# A device's share of a batch has a shape that follows from a sentence's own length, so neither
# its neighbours nor the number of devices can change its tree, not even by rounding.
WIDTHS = (16, 32, 48, 64, 128, 256, 512, MAX_WORDS)
# Budgets for that share.
TOKENS = 512
CELLS = 2**20
# The devices work on so many batches while the host writes out an earlier one.
IN_FLIGHT = 8

BEST_TREE = Request()


class Predictor:
    """A system's prediction step on this host's devices, compiled once per batch shape."""

    def __init__(self, system: System) -> None:
        self.system = system
        self.devices = Devices(jax.local_devices())
        self.step = functools.cache(self._compile)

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

        def collect(members: list[int], predictions: Batch) -> None:
            arrays, structure = jax.tree.flatten(jax.device_get(predictions))
            for row, index in enumerate(members):
                prediction = jax.tree.unflatten(structure, [array[row] for array in arrays])
                parses[index] = system.annotate(sentences[index], prediction, request)

        pending: collections.deque[tuple[list[int], Batch]] = collections.deque()
        for members, batch in self._batches(examples, request):
            pending.append((members, self.step(request)(params, self.devices.deal(batch))))
            if len(pending) > IN_FLIGHT:
                collect(*pending.popleft())
        while pending:
            collect(*pending.popleft())
        return parses

    def _compile(self, request: Request) -> Callable[[Params, Batch], Batch]:
        predict = functools.partial(self.system.predict, request=request)
        return jax.jit(self.devices.over_rows(predict))

    def _batches(
        self, examples: Sequence[Example], request: Request
    ) -> Iterator[tuple[list[int], Batch]]:
        buckets = fill_buckets(map(length, examples), WIDTHS + self.system.breaks)
        # All at once, so that a sentence that is too costly is refused before any work is done.
        batch_sizes = {width: self._rows(width, request) for width in buckets}
        for width, members in buckets.items():
            rows = batch_sizes[width] * self.devices.count
            for start in range(0, len(members), rows):
                chunk = members[start : start + rows]
                yield chunk, stack([examples[index] for index in chunk], rows, width)

    def _rows(self, width: int, request: Request) -> int:
        """The largest power of two within the budgets, since that suits vector units."""
        cost = self.system.cost(width) * (request.top_k or 1)
        affordable = max(1, min(TOKENS // width, CELLS // cost))
        return 1 << (affordable.bit_length() - 1)
