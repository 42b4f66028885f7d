"""Any JAX function as a PyTorch operation, with derivatives of every order and with `vmap`."""

import functools
import inspect
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import torch
from jax.tree_util import Partial

_FEW = 10_000
"""Copying this many numbers is quicker than sharing them."""


class JaxCall(torch.autograd.Function):
    """A call of a JAX function on tensors. Each of its transformations is another such call."""

    @staticmethod
    def forward(function: Partial, *tensors: torch.Tensor) -> Any:
        """Returns the structure of the result, and then its leaves."""
        inputs = [_to_array(tensor) for tensor in tensors]
        # Otherwise JAX would narrow float64 silently.
        with jax.enable_x64(any(array.dtype == np.float64 for array in inputs)):
            arrays, structure = jax.tree.flatten(function(*inputs))
            given = {*map(id, inputs), *map(id, jax.tree.leaves(function.args))}
            return structure, *(_to_tensor(array, copy=id(array) in given) for array in arrays)

    @staticmethod
    def setup_context(context: Any, inputs: tuple[Any, ...], outputs: tuple[Any, ...]) -> None:
        context.function, *tensors = inputs
        context.is_real = [torch.is_tensor(each) and each.is_floating_point() for each in outputs]
        context.save_for_backward(*tensors)
        context.save_for_forward(*tensors)

    @staticmethod
    def backward(context: Any, *cotangents: Any) -> Any:
        needed = context.needs_input_grad[1:]
        inputs = context.saved_tensors[: len(needed)]
        real = itertools.compress(cotangents, context.is_real)
        pull_back = Partial(_derivative(needed, reverse=True), context.function)
        _, *gradients = JaxCall.apply(pull_back, *inputs, *real)
        return None, *replaced([None] * len(needed), needed, gradients)

    @staticmethod
    def jvp(context: Any, _: None, *tangents: Any) -> Any:
        inputs = context.saved_tensors
        varied = tuple(tensor.is_floating_point() for tensor in inputs)
        push_forward = Partial(_derivative(varied, reverse=False), context.function)
        real = itertools.compress(map(_or_zeros, tangents, inputs), varied)
        _, *slopes = JaxCall.apply(push_forward, *inputs, *real)
        return tuple(replaced([None] * len(context.is_real), context.is_real, slopes))

    @staticmethod
    def vmap(_: Any, axes: tuple[int | None, ...], function: Partial, *tensors: Any) -> Any:
        outputs = JaxCall.apply(Partial(_mapped(axes[1:]), function), *tensors)
        return outputs, (None, *[0] * len(outputs[1:]))


class JaxCallWithGradients(JaxCall):
    """A call that returns a value for each sentence, and then its gradients for some tensors.

    That leaves the backward pass one product for each of them, and no second call.
    """

    @staticmethod
    def setup_context(context: Any, inputs: tuple[Any, ...], outputs: tuple[Any, ...]) -> None:
        JaxCall.setup_context(context, inputs, outputs)
        context.save_for_backward(*inputs[1:], *outputs[2:])
        value = outputs[1]  # Not saved, so that the caller may change it in place.
        context.value_type = {"size": value.shape, "dtype": value.dtype, "device": value.device}
        context.set_materialize_grads(False)

    @staticmethod
    def backward(context: Any, _: None, *cotangents: Any) -> Any:
        varied, needed = context.function.func.varied, context.needs_input_grad[1:]
        gradients = context.saved_tensors[len(needed) :]
        weights, *later = cotangents
        if weights is None:
            weights = torch.zeros(**context.value_type)
        if needed != varied or any(each is not None for each in later):
            return JaxCall.backward(context, None, weights, *map(_or_zeros, later, gradients))
        products = [
            weights.reshape(weights.shape + (1,) * (g.ndim - weights.ndim)) * g for g in gradients
        ]
        return None, *replaced([None] * len(needed), needed, products)


@dataclass(frozen=True)
class WithGradients:
    """Turns a call's function into that of a `JaxCallWithGradients`."""

    varied: tuple[bool, ...]
    check: Callable[..., None]  # Sees the inputs' values, which `jit` hides from the function.

    def __call__(self, function: Partial, *arrays: Any) -> Any:
        self.check(*function.args, *arrays)
        return _value_and_gradients(self.varied)(function, *arrays)


def _or_zeros(change: torch.Tensor | None, like: torch.Tensor) -> torch.Tensor:
    return torch.zeros_like(like) if change is None else change


# PyTorch asks for this at every call.
JaxCall.forward.__signature__ = inspect.signature(JaxCall.forward)  # type: ignore[attr-defined]


def _to_array(tensor: torch.Tensor) -> np.ndarray | jax.Array:
    """Returns a view, but of 32-bit integers. A NumPy one is quicker to make, if there is one."""
    if tensor.is_cpu and tensor.dtype != torch.bfloat16 and jax.default_backend() == "cpu":
        array = tensor.numpy(force=True)
    elif not (tensor.is_cpu or _has_gpu()):
        raise ValueError(
            f"a tensor is on {tensor.device}, and this JAX has no GPU. Move the tensor with "
            "`.cpu()`, or install the extra `cuda` or `cuda13`, whichever PyTorch was built for"
        )
    else:
        narrowed = tensor.int() if tensor.dtype == torch.int64 else tensor
        return jnp.from_dlpack(narrowed.detach().contiguous())
    return array.astype(np.int32) if array.dtype == np.int64 else array


def _has_gpu() -> bool:
    try:
        return bool(jax.devices("gpu"))
    except RuntimeError:
        return False


def _to_tensor(array: Any, *, copy: bool) -> torch.Tensor:
    """Waits for the array, so that the caller may overwrite its inputs from then on."""
    if array.size <= _FEW and array.dtype in (np.float32, np.int32) and _is_on_cpu(array):
        return torch.from_numpy(np.array(array, np.int64 if array.dtype == np.int32 else None))
    tensor = torch.from_dlpack((jnp.array(array) if copy else array).block_until_ready())
    return tensor if tensor.is_floating_point() else tensor.long()


def _is_on_cpu(array: Any) -> bool:
    return isinstance(array, np.ndarray) or array.device.platform == "cpu"


@functools.cache
def _value_and_gradients(varied: tuple[bool, ...]) -> Callable[..., Any]:
    @jax.jit
    def call(function: Partial, *arrays: jax.Array) -> Any:
        values = itertools.compress(arrays, varied)
        result, pull_back = jax.vjp(lambda *v: function(*replaced(arrays, varied, v)), *values)
        return result, *pull_back(jnp.ones_like(result))

    return call


@functools.cache
def _derivative(varied: tuple[bool, ...], *, reverse: bool) -> Callable[..., Any]:
    """Returns a function of a function, its inputs, and the tangents or cotangents of the reals."""

    @jax.jit
    def differentiate(function: Partial, *arrays: jax.Array) -> Any:
        inputs, changes = arrays[: len(varied)], list(arrays[len(varied) :])

        def real_outputs(*values: jax.Array) -> list[jax.Array]:
            outputs = jax.tree.leaves(function(*replaced(inputs, varied, values)))
            return [each for each in outputs if jnp.issubdtype(each.dtype, jnp.floating)]

        values = list(itertools.compress(inputs, varied))
        if reverse:
            return jax.vjp(real_outputs, *values)[1](changes)
        return jax.jvp(real_outputs, values, changes)[1]

    return differentiate


@functools.cache
def _mapped(axes: tuple[int | None, ...]) -> Callable[..., Any]:
    return jax.jit(lambda function, *arrays: jax.vmap(function, axes)(*arrays))


def replaced(values: Sequence[Any], where: Sequence[bool], new: Sequence[Any]) -> list[Any]:
    """Returns the values with the new ones, in order, in the places that `where` marks."""
    rest = iter(new)
    return [next(rest) if is_new else old for old, is_new in zip(values, where, strict=True)]
