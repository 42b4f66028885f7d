"""Dependency parsing in JAX.

Names load on first use, so that reading and scoring files does not wait for JAX.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jaxparse._allocator import tune_memory
    from jaxparse._analysis import Analysis
    from jaxparse._compilation import enable_compilation_cache
    from jaxparse._errors import JaxparseError
    from jaxparse._parser import Parser
    from jaxparse._recipes import Recipe
    from jaxparse._sharing.entry import share
    from jaxparse._training.entry import TrainingResult, train

__all__ = [
    "Analysis",
    "JaxparseError",
    "Parser",
    "Recipe",
    "TrainingResult",
    "enable_compilation_cache",
    "share",
    "train",
    "tune_memory",
]

_HOMES = {
    "Analysis": "_analysis",
    "JaxparseError": "_errors",
    "Parser": "_parser",
    "Recipe": "_recipes",
    "TrainingResult": "_training.entry",
    "enable_compilation_cache": "_compilation",
    "share": "_sharing.entry",
    "train": "_training.entry",
    "tune_memory": "_allocator",
}
_MODULES = (
    "annotation",
    "decoders",
    "display",
    "evaluation",
    "features",
    "interop",
    "losses",
    "nn",
    "treebank",
)


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
