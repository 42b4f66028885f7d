"""The decoders and the losses on PyTorch tensors, with gradients.

The functions have the signatures of those in `jaxparse.decoders` and `jaxparse.losses`. `Scores`
and `PrunedScores` may hold tensors, and a `torch.Generator` may stand for a random key.
"""

import functools
import inspect
import itertools
import os
import sys
from collections.abc import Callable, Sequence
from types import ModuleType, SimpleNamespace
from typing import Any

import jax
import jax.numpy as jnp
import torch
from jax.tree_util import Partial

import jaxparse.losses
from jaxparse import decoders
from jaxparse.decoders import LabelledParse, Parse, PrunedScores, Scores
from jaxparse.interop._autograd import JaxCall, JaxCallWithGradients, WithGradients, replaced

__all__ = [
    "LabelledParse",
    "Parse",
    "PrunedScores",
    "Scores",
    "constrain",
    "eisner",
    "labelled_decode",
    "labelled_marginals",
    "losses",
    "mst",
    "prune",
    "tree_score",
]

_OPTIONS = ("k", "iterations", "decoder", "single_root", "backend")


# These give one value for each sentence, so a backward pass only scales its gradient.
_VALUES = {
    *("log_partition", "entropy", "cross_entropy", "kl_divergence", "tree_score"),
    *("crf", "labelled_crf", "margin", "head_selection"),
}


@functools.cache
def _of_leaves(
    function: Callable[..., Any], structure: Any, is_tensor: tuple[bool, ...], **options: Any
) -> tuple[Callable[..., Any], Callable[..., None]]:
    """Returns a function of the tensors' arrays, and its check of their lengths.

    They are cached, so that `jit` knows them again.
    """
    first = next(iter(inspect.signature(function).parameters))

    def call(others: Sequence[Any], *arrays: Any) -> Any:
        named = structure.unflatten(replaced(others, is_tensor, arrays))
        if (words := named.pop("key_data", None)) is not None:
            named["key"] = jax.random.wrap_key_data(words.astype(jnp.uint32), impl="threefry2x32")
        return function(**named, **options)

    def check(others: Sequence[Any], *arrays: Any) -> None:
        named = structure.unflatten(replaced(others, is_tensor, arrays))
        if first == "arcs_by_label":
            decoders.check_labelled(named[first], named.get("lengths"))
        else:
            decoders.check_lengths(named.get("lengths"), decoders.check_scores(named[first]))

    return call, check


@functools.cache
def _leave_memory_to_torch() -> None:
    """Unless JAX has started, it then takes what it needs, and not three quarters of a GPU."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def _run(function: Callable[..., Any], named: dict[str, Any]) -> Any:
    _leave_memory_to_torch()
    options = {name: named.pop(name) for name in _OPTIONS if name in named}
    if (decoder := options.get("decoder")) is eisner or decoder is mst:
        options["decoder"] = decoders.eisner if decoder is eisner else decoders.mst
    if isinstance(named.get("key"), torch.Generator):
        generator = named.pop("key")
        named["key_data"] = torch.randint(2**32, (2,), generator=generator, device=generator.device)
    leaves, structure = jax.tree.flatten(named)
    is_tensor = tuple(isinstance(leaf, torch.Tensor) for leaf in leaves)
    flat, check = _of_leaves(function, structure, is_tensor, **options)
    tensors = list(itertools.compress(leaves, is_tensor))
    call = Partial(flat, replaced(leaves, is_tensor, [None] * len(tensors)))
    varied = tuple(tensor.requires_grad for tensor in tensors)
    if function.__name__ in _VALUES and any(varied) and torch.is_grad_enabled():
        return JaxCallWithGradients.apply(Partial(WithGradients(varied, check), call), *tensors)[1]
    result, *outputs = JaxCall.apply(call, *tensors)
    return result.unflatten(outputs)


def _on_tensors(function: Callable[..., Any]) -> Callable[..., Any]:
    signature = inspect.signature(function)

    @functools.wraps(function, assigned=("__name__", "__qualname__"))
    def call(*args: Any, **kwargs: Any) -> Any:
        # `torch.compile` must not trace into JAX.
        run = torch.compiler.disable(_run) if "torch._dynamo" in sys.modules else _run
        return run(function, signature.bind(*args, **kwargs).arguments)

    call.__doc__ = f"`{function.__module__}.{function.__name__}` on tensors."
    return call


def _namespace(module: ModuleType) -> SimpleNamespace:
    return SimpleNamespace(**{name: _on_tensors(getattr(module, name)) for name in module.__all__})


eisner, mst = _namespace(decoders.eisner), _namespace(decoders.mst)
losses = _namespace(jaxparse.losses)
tree_score = _on_tensors(decoders.tree_score)
constrain = _on_tensors(decoders.constrain)
prune = _on_tensors(decoders.prune)
labelled_decode = _on_tensors(decoders.labelled_decode)
labelled_marginals = _on_tensors(decoders.labelled_marginals)
