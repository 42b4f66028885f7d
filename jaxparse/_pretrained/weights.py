"""Safetensors files to the parameters of `nn._transformer`, one tensor in memory at a time."""

import json
import math
import re
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxparse._errors import JaxparseError
from jaxparse._pretrained.config import Settings
from jaxparse._pretrained.sources import Source, read_json, reading

DTYPES = {"F64": np.float64, "F32": np.float32, "F16": np.float16, "BF16": jnp.bfloat16}


class Tensor(NamedTuple):
    """Where a tensor lies on disk. safetensors' own readers would hold a table in memory twice."""

    path: Path
    offset: int
    dtype: str
    shape: tuple[int, ...]

    def read(self) -> np.ndarray:
        with reading(self.path):
            count, dtype = math.prod(self.shape), DTYPES[self.dtype]
            values = np.fromfile(self.path, dtype, count, offset=self.offset)
            return values.reshape(self.shape).astype(np.float32, copy=False)

    def rows(self, indices: np.ndarray) -> np.ndarray:
        """`read()[indices]`, without reading the rest."""
        with reading(self.path):
            table = np.memmap(self.path, DTYPES[self.dtype], "r", self.offset, self.shape)
        return np.asarray(table[indices], np.float32)


class Weights:
    """An encoder's tensors, found and checked against its settings, but not yet read."""

    def __init__(self, source: Source, settings: Settings) -> None:
        self.files = _find_files(source)
        self._name, self._first_position = source.name, settings.first_position
        self._stored = dict(item for path in self.files for item in _list_tensors(path).items())

        def table(kind: str, rows: int) -> Tensor:
            return self._tensor(f"embeddings.{kind}_embeddings.weight", rows, settings.hidden_size)

        self.embeddings = table("word", settings.vocab_size)
        self._positions = table("position", settings.max_position_embeddings)
        self._types = table("token_type", settings.type_vocab_size)
        self._input_norm = self._norm("embeddings", settings.hidden_size)
        self._layers = [
            self._layer(f"encoder.layer.{index}", settings.hidden_size, settings.intermediate_size)
            for index in range(settings.num_hidden_layers)
        ]

    def encoder(self) -> dict[str, Any]:
        """The parameters of a `PieceEncoder`."""
        return {
            # All text is of the first type, so that embedding is a constant.
            "positions": self._positions.read()[self._first_position :] + self._types.read()[:1],
            "norm": {name: tensor.read() for name, tensor in self._input_norm.items()},
            "layers": jax.tree.map(_stack, *self._layers, is_leaf=lambda x: isinstance(x, Tensor)),
        }

    def _layer(self, prefix: str, hidden: int, intermediate: int) -> dict[str, dict[str, Tensor]]:
        return {
            "query": self._dense(f"{prefix}.attention.self.query", hidden, hidden),
            "key": self._dense(f"{prefix}.attention.self.key", hidden, hidden),
            "value": self._dense(f"{prefix}.attention.self.value", hidden, hidden),
            "merge": self._dense(f"{prefix}.attention.output.dense", hidden, hidden),
            "attention_norm": self._norm(f"{prefix}.attention.output", hidden),
            "expand": self._dense(f"{prefix}.intermediate.dense", hidden, intermediate),
            "contract": self._dense(f"{prefix}.output.dense", intermediate, hidden),
            "output_norm": self._norm(f"{prefix}.output", hidden),
        }

    def _dense(self, prefix: str, inputs: int, outputs: int) -> dict[str, Tensor]:
        return {
            "kernel": self._tensor(f"{prefix}.weight", outputs, inputs),
            "bias": self._tensor(f"{prefix}.bias", outputs),
        }

    def _norm(self, prefix: str, size: int) -> dict[str, Tensor]:
        return {
            "scale": self._tensor(f"{prefix}.LayerNorm.weight", size),
            "bias": self._tensor(f"{prefix}.LayerNorm.bias", size),
        }

    def _tensor(self, name: str, *shape: int) -> Tensor:
        if (tensor := self._stored.get(name)) is None:
            raise JaxparseError(f"the weights of the encoder {self._name} lack {name}")
        if tensor.shape != shape:
            raise JaxparseError(
                f"the weights of the encoder {self._name} do not fit its config.json: "
                f"expected {name} of shape {shape}, got {tensor.shape}"
            )
        if tensor.dtype not in DTYPES:
            raise JaxparseError(
                f"the encoder {self._name} stores {name} as {tensor.dtype}; "
                f"the supported types are {', '.join(DTYPES)}"
            )
        return tensor


def _find_files(source: Source) -> list[Path]:
    if single := source.find("model.safetensors"):
        return [single]
    if index := source.find("model.safetensors.index.json"):
        with reading(index):
            shards = sorted(set(read_json(index)["weight_map"].values()))
            if any(Path(shard).name != shard for shard in shards):
                raise ValueError("it names a file in another folder")
        return [source.require(shard) for shard in shards]
    raise JaxparseError(
        f"the encoder {source.name} has no model.safetensors, and other formats are not read. "
        "`save_pretrained` of the transformers library converts a model into such a folder"
    )


def _list_tensors(path: Path) -> dict[str, Tensor]:
    from safetensors import safe_open

    # The library checks the header against the file, but does not tell the offsets.
    with reading(path), safe_open(path, "numpy") as checked, path.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        entries = {_plain_name(name): header[name] for name in checked.keys()}  # noqa: SIM118
        return {
            name: Tensor(path, file.tell() + at["data_offsets"][0], at["dtype"], tuple(at["shape"]))
            for name, at in entries.items()
        }


def _plain_name(name: str) -> str:
    """Without the prefix that a task's head adds, and with today's names for LayerNorm."""
    name = re.sub(r"^(bert|roberta)\.", "", name)
    return name.replace("Norm.gamma", "Norm.weight").replace("Norm.beta", "Norm.bias")


def _stack(*tensors: Tensor) -> np.ndarray:
    """One parameter of all layers. Matrices are stored as [outputs, inputs], Flax's transpose."""
    stacked = np.empty((len(tensors), *tensors[0].shape[::-1]), np.float32)
    for layer, tensor in zip(stacked, tensors, strict=True):
        layer[...] = tensor.read().T
    return stacked
