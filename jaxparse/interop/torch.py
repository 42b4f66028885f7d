"""The decoders on PyTorch tensors, with gradients.

`eisner`, `mst`, `tree_score`, `constrain` and `prune` have the signatures of those in
`jaxparse.decoders`. `Scores` and `PrunedScores` may hold tensors, and a `torch.Generator` may stand
for a random key. Contiguous scores and the results cross by DLPack, without a copy.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from types import ModuleType, SimpleNamespace
from typing import Any

import jax
import jax.numpy as jnp
import torch
from jax.tree_util import Partial

from jaxparse import decoders
from jaxparse.decoders import Parse, PrunedScores, Scores

__all__ = ["Parse", "PrunedScores", "Scores", "constrain", "eisner", "mst", "prune", "tree_score"]

_OPTIONS = ("k", "single_root", "backend")


class _Call(torch.autograd.Function):
    """A JAX function of arrays. Its backward pass is another, so derivatives go to any order."""

    @staticmethod
    def forward(context: Any, function: Partial, *tensors: torch.Tensor) -> Any:
        """The structure of the result, and then its leaves."""
        context.function = function
        context.save_for_backward(*tensors)
        # Otherwise JAX would narrow float64 silently.
        with jax.enable_x64(any(tensor.dtype == torch.float64 for tensor in tensors)):
            arrays, structure = jax.tree.flatten(function(*map(_to_array, tensors)))
        # The caller may overwrite its tensors as soon as this returns.
        results = map(torch.from_dlpack, jax.block_until_ready(arrays))
        return structure, *(each if each.is_floating_point() else each.long() for each in results)

    @staticmethod
    def backward(context: Any, *cotangents: torch.Tensor | None) -> Any:
        inputs, needed = context.saved_tensors, context.needs_input_grad[1:]
        real = [each for each in cotangents if each is not None and each.is_floating_point()]
        _, *gradients = _Call.apply(Partial(_pullback(needed), context.function), *inputs, *real)
        return None, *_replaced([None] * len(needed), needed, gradients)


def _to_array(tensor: torch.Tensor) -> jax.Array:
    narrowed = tensor.int() if tensor.dtype == torch.int64 else tensor  # Slower in JAX.
    return jnp.from_dlpack(narrowed.detach().contiguous())


@functools.cache
def _pullback(needed: tuple[bool, ...]) -> Callable[..., Any]:
    """From a function, its inputs and its real outputs' cotangents to the needed gradients."""

    @jax.jit
    def pull_back(function: Partial, *arrays: jax.Array) -> Any:
        inputs, cotangents = arrays[: len(needed)], list(arrays[len(needed) :])

        def real_outputs(*varied: jax.Array) -> list[jax.Array]:
            outputs = jax.tree.leaves(function(*_replaced(inputs, needed, varied)))
            return [each for each in outputs if jnp.issubdtype(each.dtype, jnp.floating)]

        return jax.vjp(real_outputs, *itertools.compress(inputs, needed))[1](cotangents)

    return pull_back


@functools.cache
def _of_leaves(
    function: Callable[..., Any], structure: Any, is_tensor: tuple[bool, ...], **options: Any
) -> Callable[..., Any]:
    """Cached, so that `jit` knows it again."""

    def call(others: Sequence[Any], *arrays: jax.Array) -> Any:
        args, kwargs = structure.unflatten(_replaced(others, is_tensor, arrays))
        return function(*args, **kwargs, **options)

    return call


def _replaced(values: Sequence[Any], where: Sequence[bool], new: Sequence[Any]) -> list[Any]:
    rest = iter(new)
    return [next(rest) if is_new else old for old, is_new in zip(values, where, strict=True)]


def _key(generator: torch.Generator) -> jax.Array:
    words = torch.randint(2**32, (2,), generator=generator, device=generator.device)
    return jax.random.wrap_key_data(jnp.array(words.tolist(), jnp.uint32), impl="threefry2x32")


def _on_tensors(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function, assigned=("__name__", "__qualname__"))
    def call(*args: Any, **kwargs: Any) -> Any:
        options = {name: kwargs.pop(name) for name in _OPTIONS if name in kwargs}
        leaves, structure = jax.tree.flatten((args, kwargs))
        leaves = [_key(leaf) if isinstance(leaf, torch.Generator) else leaf for leaf in leaves]
        flat = _of_leaves(function, structure, tuple(map(torch.is_tensor, leaves)), **options)
        others = [None if torch.is_tensor(leaf) else leaf for leaf in leaves]
        result, *outputs = _Call.apply(Partial(flat, others), *filter(torch.is_tensor, leaves))
        return result.unflatten(outputs)

    call.__doc__ = f"`{function.__module__}.{function.__name__}` on tensors."
    return call


def _namespace(module: ModuleType) -> SimpleNamespace:
    return SimpleNamespace(**{name: _on_tensors(getattr(module, name)) for name in module.__all__})


eisner, mst = _namespace(decoders.eisner), _namespace(decoders.mst)
tree_score = _on_tensors(decoders.tree_score)
constrain = _on_tensors(decoders.constrain)
prune = _on_tensors(decoders.prune)
