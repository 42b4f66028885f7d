"""The states that an encoder's frozen layers give many sentences."""

import collections
import functools
import itertools
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxparse._model.pretrained.packing import NARROWEST, PieceBatch, pack
from jaxparse._model.pretrained.pooling import Pooled, Window, pool, windows_of
from jaxparse._model.pretrained.quantising import quantised
from jaxparse._model.pretrained.storage import store
from jaxparse._model.pretrained.weights import Weights
from jaxparse._runtime.hardware import batch_for, batch_tokens, cores, is_out_of_memory
from jaxparse._runtime.programs import Job, Program, thorough_options
from jaxparse._status import doing, progress
from jaxparse.decoders import kernels
from jaxparse.nn import (
    Layout,
    LowerStates,
    PieceEncoder,
    Subwords,
    matmul_precision,
)

# On a CPU: enough for efficient products, yet little to waste on a single sentence.
SLOTS = 512
# One batch cannot keep many cores busy, so up to this many run side by side.
MOST_THREADS = 4


class Extractor:
    """Looks up embeddings on the host, and runs the layers and pools pieces on the devices.

    So the embedding table, most of a multilingual model, is never loaded.
    """

    def __init__(
        self, weights: Weights, model: PieceEncoder, int8: bool, slots: int | None
    ) -> None:
        self._weights, self._model, self._slots = weights, model, slots
        self._is_whole = len(model.layers) == model.config.layers
        key = ("pieces", model.config, model.groups, model.layers)
        self._program = Program(self._encode, key, compiler_options=thorough_options())
        is_cpu = jax.default_backend() == "cpu"
        self._has_kernels = is_cpu and not kernels().missing
        with doing("loading the encoder's weights"):
            variables = {"params": weights.encoder(model.layers)}
            if int8 and self._has_kernels:  # Without them it is slower than floats.
                variables = quantised(model, variables["params"], weights.embeddings.mapped())
            self._copies = [jax.device_put(variables, device) for device in jax.local_devices()]

    def __call__(self, sentences: Sequence[Subwords]) -> list[LowerStates]:
        """Returns each sentence's states, which have `vectors` only if there are layers above."""
        groups, hidden = self._model.groups, self._model.config.hidden
        pooled = [len(each.spans) * groups for each in sentences]
        vectors = [0 if self._is_whole else 2 + len(each.ids) for each in sentences]
        stored = self._store(sentences, np.add(pooled, vectors).tolist())
        return [
            LowerStates(rows[:count].reshape(-1, groups, hidden), rows[count:], sentence.spans)
            for sentence, rows, count in zip(sentences, stored, pooled, strict=True)
        ]

    def _store(self, sentences: Sequence[Subwords], rows: list[int]) -> list[np.ndarray]:
        """Extracts and stores the states, halving the batch size whenever memory runs out."""
        pieces = sum(2 + len(each.ids) for each in sentences)
        while True:
            slots = self._slots or batch_for(pieces, batch_tokens(SLOTS), SLOTS)
            try:
                return store(self._extract(sentences, slots), rows, (self._model.config.hidden,))
            except Exception as error:
                if slots <= NARROWEST or not is_out_of_memory(error):
                    raise
            self._slots = slots // 2

    def _encode(
        self, variables: Any, vectors: Float[Array, "slots embedding"], layout: Layout
    ) -> Float[Array, "slots kept hidden"]:
        """Returns the groups' states, and then the last layer's if another layer will read them."""
        with jax.default_matmul_precision(matmul_precision() or "float32"):  # As in prediction.
            states: Any = self._model.apply(variables, vectors, layout)
        return states[0] if self._is_whole else jnp.hstack([states[0], states[1][:, None]])

    def _extract(
        self, sentences: Sequence[Subwords], size: int
    ) -> Iterator[tuple[int, np.ndarray]]:
        cuts = [windows_of(self._model.config, sentence) for sentence in sentences]
        owners = [(index, nth) for index, (own, _) in enumerate(cuts) for nth in range(len(own))]
        arrived: dict[int, dict[int, Pooled]] = collections.defaultdict(dict)
        results = self._run([window for own, _ in cuts for window in own], size)
        for window, pooled in progress(results, "encoding", total=len(owners), unit=" sentences"):
            index, nth = owners[window]
            arrived[index][nth], (own, best) = pooled, cuts[index]
            if len(arrived[index]) == len(own):
                parts = [each for _, each in sorted(arrived.pop(index).items())]
                rows = functools.reduce(np.add, (part.tokens for part in parts))
                rows = rows.reshape(-1, rows.shape[-1])
                if not self._is_whole:
                    slots = np.concatenate([part.slots for part in parts])
                    rows = np.concatenate([rows, slots[[0, -1, *best], 0]])
                yield index, rows

    def _run(self, windows: Sequence[Window], slots: int) -> Iterator[tuple[int, Pooled]]:
        """Yields each window's index and states, in any order."""
        table = self._weights.embeddings.mapped()

        def encode(job: Job, variables: Any, vectors: np.ndarray, batch: PieceBatch) -> Any:
            states = job()(variables, vectors, batch.layout)
            pooled = pool(states, [windows[index] for index in batch.members], self._model.groups)
            return zip(batch.members, pooled, strict=True)

        workers = max(len(self._copies), min(cores(), MOST_THREADS))
        batches = pack([len(window.ids) for window in windows], slots, mixed=self._has_kernels)
        pending: collections.deque[Future[Any]] = collections.deque()
        threads = ThreadPoolExecutor(workers)
        try:
            for batch, variables in zip(batches, itertools.cycle(self._copies)):
                ids = np.concatenate([windows[index].ids for index in batch.members])
                vectors = np.zeros((batch.slots, table.shape[1]), np.float32)
                vectors[: len(ids)] = table[ids]
                job = self._program.prepare(variables, vectors, batch.layout)
                pending.append(threads.submit(encode, job, variables, vectors, batch))
                if len(pending) > 2 * workers:
                    yield from pending.popleft().result()
            while pending:
                yield from pending.popleft().result()
        finally:
            threads.shutdown(wait=False, cancel_futures=True)  # Ctrl-C must not have to wait.
