"""The other libraries, each called the fastest way that its public interface offers.

Converting scores to a peer's layout, and its answer back, happens outside the timed call.
SuPar's and torch-struct's charts find their answers by autograd, so only SuPar's `mst` can run
under `no_grad`.
"""

import functools
import importlib
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from importlib import metadata
from typing import Any

import jax
import numpy as np

from experiments.benchmark._workloads import Workload

SUPAR, TORCH_STRUCT, UFAL = "SuPar", "torch-struct", "ufal.chu_liu_edmonds"

INSTALL_HINT = "Install the benchmark extra: pip install 'jaxparse[benchmark]'"


@dataclass(frozen=True)
class Contender:
    """`run` is timed. `answer` turns its result into heads or marginals in jaxparse's layout."""

    run: Callable[[], Any]
    answer: Callable[[Any], np.ndarray]


def contenders(workload: Workload) -> dict[str, Contender]:
    """The installed peers that can do `workload`."""
    return {
        name: peer.prepare(workload)
        for name, peer in _PEERS.items()
        if workload.operation in peer.operations and import_failure(name) is None
    }


@functools.cache
def import_failure(name: str) -> str | None:
    """Why a peer cannot be used, or None if it can."""
    try:
        with warnings.catch_warnings(action="ignore"):
            importlib.import_module(_PEERS[name].module)
    except (ImportError, OSError) as error:
        return str(error)
    return None


def missing_peers() -> dict[str, str]:
    return {name: failure for name in _PEERS if (failure := import_failure(name)) is not None}


def describe_peers() -> dict[str, Any]:
    """The installed peers' versions, and where PyTorch runs."""
    present = [name for name in _PEERS if import_failure(name) is None]
    description: dict[str, Any] = {name: metadata.version(name) for name in present}
    if {SUPAR, TORCH_STRUCT} & set(present):
        import torch

        description |= {
            "torch": str(torch.__version__),
            "torch device": torch_device(),
            "torch threads": torch.get_num_threads(),
        }
    return description


def torch_device() -> str:
    import torch

    return "cuda" if jax.default_backend() == "gpu" and torch.cuda.is_available() else "cpu"


def _tensor(array: np.ndarray) -> Any:
    import torch

    return torch.from_numpy(np.ascontiguousarray(array)).to(torch_device())


def _finished(tensor: Any) -> Any:
    """Wait for a tensor, and let go of the graph behind it."""
    if tensor.is_cuda:
        import torch

        torch.cuda.synchronize()
    return tensor.detach()


def supar_distribution(workload: Workload) -> Any:
    from supar.structs import Dependency2oCRF, DependencyCRF, MatrixTree

    # PyTorch deprecates the way that SuPar indexes, which no user of it can change.
    warnings.filterwarnings("ignore", "Using a non-tuple sequence", module="supar")
    others = {"non-projective": MatrixTree, "sibling": Dependency2oCRF}
    return others.get(workload.model, DependencyCRF)


def _supar(workload: Workload) -> Contender:
    tables = workload.tables()
    scores = _tensor(tables["arcs"].mT)  # [dependent, head]
    lengths = _tensor(workload.lengths.astype(np.int64))
    distribution = supar_distribution(workload)
    if workload.model == "sibling":
        scores = scores, _tensor(tables["siblings"].transpose(0, 3, 1, 2))

    if workload.function == "marginals":
        return Contender(
            lambda: _finished(distribution(scores, lengths).marginals),
            lambda marginals: marginals.cpu().numpy().mT,
        )
    return Contender(
        lambda: _finished(distribution(scores, lengths).argmax),
        lambda heads: _with_root(heads.cpu().numpy()[:, 1:]),
    )


def _torch_struct(workload: Workload) -> Contender:
    from torch_struct import DependencyCRF

    class Unvalidated(DependencyCRF):
        """PyTorch otherwise warns at every call that the class declares no constraints."""

        _validate_args = False

    # The root has no position: its arcs are on the diagonal.
    arcs, word = workload.tables()["arcs"], np.arange(workload.words)
    between_words = arcs[:, 1:, 1:].copy()
    between_words[:, word, word] = arcs[:, 0, 1:]
    scores = _tensor(between_words).requires_grad_()  # or its in-place masking fails
    lengths = _tensor(workload.lengths.astype(np.int64))
    attribute = "argmax" if workload.function == "decode" else "marginals"

    def answer(parts: Any) -> np.ndarray:
        table = np.zeros_like(arcs)
        table[:, 1:, 1:] = parts.cpu().numpy()
        table[:, 0, 1:] = table[:, word + 1, word + 1]
        table[:, word + 1, word + 1] = 0
        return _with_root(table.argmax(axis=1)[:, 1:]) if attribute == "argmax" else table

    return Contender(
        lambda: _finished(getattr(Unvalidated(scores, lengths, multiroot=False), attribute)), answer
    )


def _ufal(workload: Workload) -> Contender:
    from ufal.chu_liu_edmonds import chu_liu_edmonds

    # It allows many roots. In its float64, a penalty on root arcs leaves one at no loss.
    matrices = np.ascontiguousarray(workload.tables()["arcs"].mT, np.float64)
    matrices[:, :, 0] -= 1 + workload.words * np.ptp(matrices)
    trimmed = [m[: n + 1, : n + 1].copy() for m, n in zip(matrices, workload.lengths, strict=True)]
    return Contender(
        lambda: [chu_liu_edmonds(matrix)[0] for matrix in trimmed],
        lambda trees: np.array(
            [[-1, *t[1:], *[-1] * (workload.words + 1 - len(t))] for t in trees]
        ),
    )


def _with_root(heads_of_words: np.ndarray) -> np.ndarray:
    return np.pad(heads_of_words, ((0, 0), (1, 0)), constant_values=-1)


@dataclass(frozen=True)
class _Peer:
    module: str
    prepare: Callable[[Workload], Contender]
    operations: tuple[str, ...]


_FIRST_ORDER = ("first-order decode", "first-order marginals")
_NON_PROJECTIVE = ("non-projective decode", "non-projective marginals")
_SIBLING = ("sibling decode", "sibling marginals")
_PEERS = {
    SUPAR: _Peer("supar.structs", _supar, (*_FIRST_ORDER, *_NON_PROJECTIVE, *_SIBLING)),
    TORCH_STRUCT: _Peer("torch_struct", _torch_struct, _FIRST_ORDER),
    UFAL: _Peer("ufal.chu_liu_edmonds", _ufal, ("non-projective decode",)),
}
