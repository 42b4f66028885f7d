"""The seam between the decoders' functions and the two backends that answer their queries.

A backend is a module with `solve(query, scores, lengths, noise)`. The scans answer every query.
The kernels say in `refusal` which ones they do not.

Only when a program is lowered is it known where it will run. So a query that the kernels could
answer is staged as one primitive, which becomes a kernel call on CPU, and the scans elsewhere.
Unlike `lax.platform_dependent` it does not trace the scans in vain, and it can tell an export.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, get_args

import jax
import jax.extend.core
import jax.numpy as jnp
import numpy as np
from jax.interpreters import ad, batching, mlir
from jaxtyping import Array, Int

from jaxparse.decoders import _native, _scan
from jaxparse.decoders._queries import Answer, Backend, Query
from jaxparse.decoders._scores import AnyScores, Parse, tables


def available_backends() -> tuple[str, ...]:
    """`("native", "scan")`, or `("scan",)` if this installation has no CPU kernels."""
    return ("scan",) if _native.kernels().missing else ("native", "scan")


def solve(
    query: Query, scores: AnyScores, lengths: Int[Array, " B"], noise: Array | None = None
) -> Answer:
    """Answer a query by its backend. `noise[B, trees, ...]` is the randomness of its samples."""
    if query.backend not in get_args(Backend):
        raise ValueError(f"backend must be 'auto', 'native' or 'scan', got {query.backend!r}")
    if query.backend == "scan":
        return _scan.solve(query, scores, lengths, noise)
    if (refusal := _native.refusal(query, scores)) is None:
        return _bind(query, scores, lengths, noise)
    if query.backend == "native":
        raise ValueError(f"backend='native' cannot serve this call: {refusal}. Use backend='auto'")
    return _scan.solve(query, scores, lengths, noise)


_solve_p = jax.extend.core.Primitive("jaxparse_solve")
_solve_p.multiple_results = True


def _bind(query: Query, scores: AnyScores, *others: Array | None) -> Answer:
    arrays, inputs = jax.tree.flatten((scores, *others))
    results = iter(_solve_p.bind(*arrays, query=query, inputs=inputs))
    return Answer(
        next(results),
        Parse(next(results), next(results)) if query.trees else None,
        {name: next(results) for name in sorted(tables(scores))} if query.marginals else None,
        next(results) if query.entropy else None,
    )


def _on_arrays(backend: Any, query: Query, inputs: Any) -> Callable[..., list[Array]]:
    return lambda *arrays: jax.tree.leaves(backend.solve(query, *inputs.unflatten(arrays)))


@_solve_p.def_impl
def _run_eagerly(*arrays: Array, **parameters: Any) -> Sequence[Array]:
    with jax.disable_jit(False):
        return jax.jit(functools.partial(_solve_p.bind, **parameters))(*arrays)


@_solve_p.def_abstract_eval
def _result_types(*types: Any, query: Query, inputs: Any) -> Sequence[Any]:
    results = jax.make_jaxpr(_on_arrays(_native, query, inputs))(*types).out_avals
    return [result.update(manual_axis_type=types[0].manual_axis_type) for result in results]


def _lower(context: Any, *arrays: Any, query: Query, inputs: Any, on_cpu: bool) -> Any:
    if query.backend == "native" and not on_cpu:
        raise ValueError("backend='native' runs on CPU only. Use backend='auto'")
    # An exported program has to run where jaxparse is not installed.
    portable = query.backend == "auto" and context.module_context.lowering_parameters.for_export
    backend = _native if on_cpu and not portable else _scan
    return mlir.lower_fun(_on_arrays(backend, query, inputs))(context, *arrays)


def _differentiate(
    primals: Sequence[Array], tangents: Sequence[Any], *, query: Query, inputs: Any
) -> tuple[Any, Any]:
    """The derivatives of marginals and entropy. That of the total is a query of its own."""
    tangents = [
        ad.instantiate_zeros(tangent)
        if jnp.issubdtype(primal.dtype, jnp.floating)
        else np.zeros(primal.shape, jax.dtypes.float0)
        for primal, tangent in zip(primals, tangents, strict=True)
    ]
    return jax.jvp(_on_arrays(_scan, query, inputs), list(primals), tangents)


def _vectorise(
    arrays: Sequence[Array], axes: Sequence[int | None], *, query: Query, inputs: Any
) -> tuple[list[Array], list[int | None]]:
    """A mapped axis makes more sentences or, if only the noise has it, more samples of each."""
    size = next(a.shape[axis] for a, axis in zip(arrays, axes, strict=True) if axis is not None)
    scores, lengths, noise = inputs.unflatten(arrays)
    if noise is not None and all(axis is None for axis in axes[:-1]):
        noise = jax.lax.collapse(jnp.moveaxis(noise, axes[-1] or 0, 1), 1, 3)
        more = query._replace(trees=size * query.trees)
        total, *parses = jax.tree.leaves(_bind(more, scores, lengths, noise))
        unfolded = [r.reshape(len(r), size, query.trees, *r.shape[2:]) for r in parses]
        return [total, *unfolded], [None, 1, 1]
    mapped = [
        jax.lax.broadcast(array, [size]) if axis is None else jnp.moveaxis(array, axis, 0)
        for array, axis in zip(arrays, axes, strict=True)
    ]
    merged = [jax.lax.collapse(array, 0, 2) for array in mapped]
    results = _solve_p.bind(*merged, query=query, inputs=inputs)
    return [r.reshape(*mapped[0].shape[:2], *r.shape[1:]) for r in results], [0] * len(results)


mlir.register_lowering(_solve_p, functools.partial(_lower, on_cpu=False))
mlir.register_lowering(_solve_p, functools.partial(_lower, on_cpu=True), platform="cpu")
ad.primitive_jvps[_solve_p] = _differentiate
batching.primitive_batchers[_solve_p] = _vectorise
