"""The one path from sentences to parsed sentences, for dev scores and for users alike."""

from collections.abc import Sequence

import jax

from jaxparse._batching import fill_buckets, length, stack
from jaxparse._systems import Params, System
from jaxparse.treebank import MAX_WORDS, Sentence

# A batch's shape follows from a sentence's own length, so its neighbours cannot change its tree,
# not even by rounding.
WIDTHS = (16, 32, 48, 64, 128, 256, 512, MAX_WORDS)
# Budgets for one batch.
TOKENS = 512
CELLS = 2**20


class Predictor:
    """A system's prediction step, compiled once per batch shape."""

    def __init__(self, system: System) -> None:
        self.system = system
        self._predict = jax.jit(system.predict)

    def __call__(self, params: Params, sentences: Sequence[Sentence]) -> list[Sentence]:
        system, parsed = self.system, list(sentences)
        examples = system.inputs(sentences)
        buckets = fill_buckets(map(length, examples), WIDTHS + system.breaks)
        batch_sizes = {width: self._rows(width) for width in buckets}

        # All batches are dispatched before any is fetched, so that the device never waits.
        pending = []
        for width, members in buckets.items():
            rows = batch_sizes[width]
            for start in range(0, len(members), rows):
                chunk = members[start : start + rows]
                batch = stack([examples[index] for index in chunk], rows, width)
                pending.append((chunk, self._predict(params, batch)))

        for chunk, predictions in pending:
            arrays, structure = jax.tree.flatten(jax.device_get(predictions))
            for row, index in enumerate(chunk):
                prediction = jax.tree.unflatten(structure, [array[row] for array in arrays])
                parsed[index] = system.annotate(sentences[index], prediction)
        return parsed

    def _rows(self, width: int) -> int:
        """The largest power of two within the budgets, since that suits vector units."""
        affordable = max(1, min(TOKENS // width, CELLS // self.system.cost(width)))
        return 1 << (affordable.bit_length() - 1)
