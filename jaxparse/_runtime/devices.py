"""Data parallelism: weights are copied to every device, and a batch's rows are split among them."""

import functools
import os
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxparse._errors import JaxparseError

Tree = TypeVar("Tree")
AXIS = "sentences"


@functools.cache
def _first_process() -> int:
    return os.getpid()


def refuse_fork() -> None:
    """Call before using JAX, whose threads a fork leaves behind, so that it would wait for ever."""
    if _first_process() != os.getpid():
        raise JaxparseError(
            "this process was forked from one that had already loaded or trained a parser, and JAX "
            'cannot run in it. Start workers with multiprocessing.get_context("spawn"), and pass '
            "them the parser or its folder"
        )


class Devices:
    """Those of all hosts for training, or those of this one for parsing."""

    def __init__(self, devices: Sequence[Any]) -> None:
        self.count = len(devices)
        self.mesh = Mesh(np.array(devices), (AXIS,))
        self.everywhere = NamedSharding(self.mesh, PartitionSpec())
        self.by_row = NamedSharding(self.mesh, PartitionSpec(AXIS))

    def replicate(self, tree: Tree) -> Tree:
        """Every host must pass the same values."""
        return jax.tree.map(functools.partial(_place, self.everywhere), tree)

    def shard(self, batch: Tree) -> Tree:
        """Every host must pass the same batch, and takes its own rows from it."""
        return jax.tree.map(functools.partial(_place, self.by_row), batch)

    def over_rows(self, function: Callable[[Any, Any], Any], *, summed: bool = False) -> Any:
        """`function(weights, rows)` on each device's rows, with the results stacked or summed.

        Each device runs the whole function alone, so the decoders' loops never wait for another.
        """

        def on_device(weights: Any, rows: Any) -> Any:
            result = function(weights, rows)
            return jax.lax.psum(result, AXIS) if summed and self.count > 1 else result

        whole, split = PartitionSpec(), PartitionSpec(AXIS)
        return jax.shard_map(
            on_device,
            mesh=self.mesh,
            in_specs=(whole, split),
            out_specs=whole if summed else split,
            check_vma=False,
        )


def _place(sharding: NamedSharding, array: Any) -> jax.Array:
    if isinstance(array, jax.Array) and array.sharding == sharding:
        return array
    if sharding.is_fully_addressable:
        return jax.device_put(_local_copy(array), sharding)
    # For several hosts, device_put would first send all values around to compare them.
    values = np.asarray(_local_copy(array))
    return jax.make_array_from_callback(values.shape, sharding, values.__getitem__)


def _local_copy(array: Any) -> Any:
    """One of this host's copies of a replicated array."""
    return array.addressable_data(0) if isinstance(array, jax.Array) else array


def fetch(scalar: jax.Array) -> float:
    return float(jax.device_get(_local_copy(scalar)))


def is_first_host() -> bool:
    """Whether this is the process that writes logs and manifests."""
    return jax.process_index() == 0


def from_first_host(text: str) -> str:
    """The first host's text, on every host. All of them must call this at the same point."""
    if jax.process_count() == 1:
        return text
    padded = np.frombuffer(text.encode(errors="replace")[:4096].ljust(4096, b"\0"), np.uint8)
    received = np.asarray(multihost_utils.broadcast_one_to_all(padded), np.uint8)
    return received.tobytes().rstrip(b"\0").decode(errors="replace")


def largest_of_hosts(*numbers: int) -> list[int]:
    """Each number's maximum over the hosts. All of them must call this at the same point."""
    if jax.process_count() == 1:
        return list(numbers)
    return multihost_utils.process_allgather(np.array(numbers, np.int32)).max(axis=0).tolist()
