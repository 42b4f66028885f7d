"""A frozen encoder's features for many sentences, in batches of few shapes."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float, Int
from tqdm import tqdm

from jaxparse._pretrained.storage import store
from jaxparse._pretrained.weights import Weights
from jaxparse.nn._transformer import PieceEncoder, Subwords, TransformerConfig

# Enough for efficient products, yet little to waste on a single sentence.
SLOTS_PER_BATCH = 512


class Extractor:
    """Looks up embeddings and pools pieces on the host, and runs the layers on the devices.

    So the embedding table, most of a multilingual model, is never loaded, and the number of a
    sentence's tokens has no part in the shape of its batch.
    """

    def __init__(self, config: TransformerConfig, weights: Weights) -> None:
        self._config, self._weights = config, weights

    def __call__(
        self, sentences: Sequence[Subwords], groups: int, dtype: np.dtype
    ) -> list[np.ndarray]:
        lengths = [len(sentence.spans) for sentence in sentences]
        results = self._extract(sentences, PieceEncoder(self._config, groups, dtype))
        return store(results, lengths, (groups, self._config.hidden))

    def release(self) -> None:
        """Free the devices' copies of the weights, until they are needed again."""
        vars(self).pop("_copies", None)

    @functools.cached_property
    def _copies(self) -> list[Any]:
        weights = self._weights.encoder()
        return [jax.device_put(weights, device) for device in jax.local_devices()]

    def _extract(
        self, sentences: Sequence[Subwords], model: PieceEncoder
    ) -> Iterator[tuple[int, np.ndarray]]:
        total = sum(len(sentence.ids) for sentence in sentences)
        with tqdm(
            None, "encoding", total, leave=False, unit=" pieces", disable=None, delay=2
        ) as bar:
            batches = _batches(self._config, sentences)
            # One batch for each device, all under way before the first is fetched.
            while turn := list(itertools.islice(batches, jax.local_device_count())):
                results = [
                    _encode(model, params, *self._embed([sentences[i] for i in indices], *shape))
                    for params, (indices, shape) in zip(self._copies, turn, strict=False)
                ]
                for (indices, _), states in zip(turn, map(np.asarray, results), strict=True):
                    for row, index in enumerate(indices):
                        yield index, _pool(states[row], np.asarray(sentences[index].spans))
                        bar.update(len(sentences[index].ids))

    def _embed(
        self, sentences: Sequence[Subwords], rows: int, width: int
    ) -> tuple[np.ndarray, np.ndarray]:
        ids, lengths = np.zeros((rows, 2 + width), np.int32), np.zeros(rows, np.int32)
        ids[:, :2] = self._config.delimiters
        for row, sentence in enumerate(sentences):
            lengths[row] = len(sentence.ids)
            ids[row, 2 : 2 + lengths[row]] = sentence.ids - 1
        return self._weights.embeddings.rows(ids), lengths


@functools.partial(jax.jit, static_argnums=0)
def _encode(
    model: PieceEncoder,
    params: Any,
    vectors: Float[Array, "batch 2+T hidden"],
    lengths: Int[Array, " batch"],
) -> Any:
    return model.apply({"params": params}, vectors, lengths, training=False)


def _batches(
    config: TransformerConfig, sentences: Sequence[Subwords]
) -> Iterator[tuple[list[int], tuple[int, int]]]:
    buckets = defaultdict(list)
    for index, sentence in enumerate(sentences):
        buckets[batch_shape(config, len(sentence.ids))].append(index)
    for (rows, width), indices in buckets.items():
        for start in range(0, len(indices), rows):
            yield indices[start : start + rows], (rows, width)


def batch_shape(config: TransformerConfig, pieces: int) -> tuple[int, int]:
    """Rows and width. They follow from a sentence's own length, since shapes affect rounding."""
    windows = _round_up(config.windows(pieces), least_step=1)
    size = min(_round_up(pieces + 2, least_step=8) - 2, config.window)
    rows = max(1, round(SLOTS_PER_BATCH / (windows * (size + 2))))
    return rows, size + (windows - 1) * config.stride


def _round_up(count: int, least_step: int) -> int:
    """To one of four sizes per doubling.

    >>> [_round_up(count, least_step=8) for count in (3, 33, 64, 65, 129)]
    [8, 40, 64, 80, 160]
    """
    step = max(least_step, 2 ** count.bit_length() // 8)
    return count + -count % step


def _pool(
    states: Float[np.ndarray, "T groups hidden"], spans: Int[np.ndarray, "N 2"]
) -> Float[np.ndarray, "N groups hidden"]:
    pooled = np.zeros((len(spans), *states.shape[1:]), np.float32)
    for token, (start, end) in enumerate(spans.tolist()):
        if start < end:
            pooled[token] = states[start:end].sum(axis=0) / (end - start)
    return pooled
