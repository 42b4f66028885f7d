"""The backend of C++ kernels for CPU. Its library is loaded when it is first needed."""

import ctypes
import functools
import importlib.util
import math
import os
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Int

from jaxparse.decoders._queries import Answer, Query
from jaxparse.decoders._scores import TABLES, AnyScores, Parse, PrunedScores, tables

_TARGET = "jaxparse_solve_1"
# The same library holds the network's kernels. A compiled program needs its calls registered.
_NETWORK = (
    "dense",
    "outer",
    "gather",
    "scatter_runs",
    "attention",
    "lstm",
    "lstm_back",
    "mlp",
    "features",
    "squares",
    "update",
)
_TARGETS = (_TARGET, *(f"jaxparse_{name}_1" for name in _NETWORK))
_SETTING = "JAXPARSE_INSTRUCTION_SET"


class Kernels(NamedTuple):
    """The loaded library, or else why it is `missing`."""

    library: Any = None
    instruction_sets: tuple[str, ...] = ()  # Those of this processor, the best last.
    missing: str | None = None

    def use(self, instruction_set: str) -> None:
        """It is no part of a compiled program, so it holds for all calls from now on."""
        if instruction_set not in self.instruction_sets:
            raise ValueError(
                f"{_SETTING} must be one of {', '.join(self.instruction_sets)} on this processor, "
                f"got {instruction_set!r}"
            )
        index = ctypes.c_size_t(self.instruction_sets.index(instruction_set))
        self.library.jaxparse_use_instruction_set(index)

    @property
    def default(self) -> str:
        return os.environ.get(_SETTING) or self.instruction_sets[-1]


@functools.cache
def kernels() -> Kernels:
    installed = importlib.util.find_spec("_jaxparse_kernels")
    if installed is None or not installed.submodule_search_locations:
        return Kernels(missing="jaxparse has not been installed, which is what builds them")
    folder = Path(next(iter(installed.submodule_search_locations)))
    if (note := folder / "unbuilt.txt").exists():
        return Kernels(missing=f"when jaxparse was installed, {note.read_text(encoding='utf-8')}")
    try:
        library = ctypes.CDLL(str(folder / "kernels.so"))
        handlers = {target: library[target] for target in _TARGETS}
    except (OSError, AttributeError) as error:
        return Kernels(missing=f"they do not load ({error}); install jaxparse again")
    library.jaxparse_instruction_sets.restype = ctypes.c_char_p
    loaded = Kernels(library, tuple(library.jaxparse_instruction_sets().decode().split()))
    loaded.use(loaded.default)
    for target, handler in handlers.items():
        jax.ffi.register_ffi_target(target, jax.ffi.pycapsule(handler), platform="cpu")
    return loaded


def refusal(query: Query, scores: AnyScores) -> str | None:
    """Why the kernels cannot answer a query, if they cannot."""
    if missing := kernels().missing:
        return f"there are no kernels, because {missing}"
    if scores.arcs.dtype != np.float32:
        return f"the kernels take float32 or narrower, not {scores.arcs.dtype}"
    if not query.projective and query.trees > query.maximise:
        return "there is no kernel for mst.top_k or mst.sample"
    if any(math.prod(table.shape[1:]) >= 2**31 for table in tables(scores).values()):
        return "the kernels take at most 2**31 entries of a table for each sentence"
    return None


def solve(
    query: Query, scores: AnyScores, lengths: Int[Array, " B"], noise: Array | None
) -> Answer:
    """The call always has the same arguments and results. Those not needed are empty."""
    batch, size, _ = scores.arcs.shape
    absent = np.zeros(0, np.float32)
    given = [tables(scores).get(name, absent) for name in TABLES]
    candidates = scores.candidates if isinstance(scores, PrunedScores) else absent
    results = [
        jax.ShapeDtypeStruct((batch,), np.float32),
        jax.ShapeDtypeStruct((batch, query.trees, size), np.int32),
        jax.ShapeDtypeStruct((batch, query.trees), np.float32),
        jax.ShapeDtypeStruct((batch if query.entropy else 0,), np.float32),
        *(jax.ShapeDtypeStruct(t.shape if query.marginals else (0,), np.float32) for t in given),
    ]
    total, heads, tree_scores, entropy, *marginals = jax.ffi.ffi_call(_TARGET, results)(
        lengths,
        candidates.astype(np.int32),
        absent if noise is None else noise,
        *given,
        projective=bool(query.projective),
        single_root=bool(query.single_root),
        maximise=query.maximise,
    )
    by_name = {name: marginals[TABLES.index(name)] for name in tables(scores)}
    return Answer(
        total,
        Parse(heads, tree_scores) if query.trees else None,
        by_name if query.marginals else None,
        entropy if query.entropy else None,
    )
