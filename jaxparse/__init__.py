"""Dependency parsing in JAX.

Names load on first use, so that reading and scoring files does not wait for JAX.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jaxparse._errors import JaxparseError
    from jaxparse._model.analysis import Analysis
    from jaxparse._parser import Parser
    from jaxparse._recipes import Recipe
    from jaxparse._runtime.allocator import tune_memory
    from jaxparse._runtime.cache import enable_compilation_cache
    from jaxparse._sharing.entry import share
    from jaxparse._storage.upgrade import upgrade
    from jaxparse._text.reader import Document
    from jaxparse._training.entry import TrainingResult, train
    from jaxparse._training.lockstep import train_in_lockstep
    from jaxparse._version import version

__all__ = [
    "Analysis",
    "Document",
    "JaxparseError",
    "Parser",
    "Recipe",
    "TrainingResult",
    "enable_compilation_cache",
    "share",
    "train",
    "train_in_lockstep",
    "tune_memory",
    "upgrade",
    "version",
]

_HOMES = {
    "Analysis": "_model.analysis",
    "Document": "_text.reader",
    "JaxparseError": "_errors",
    "Parser": "_parser",
    "Recipe": "_recipes",
    "TrainingResult": "_training.entry",
    "enable_compilation_cache": "_runtime.cache",
    "share": "_sharing.entry",
    "train": "_training.entry",
    "train_in_lockstep": "_training.lockstep",
    "tune_memory": "_runtime.allocator",
    "upgrade": "_storage.upgrade",
    "version": "_version",
}
_MODULES = (
    "annotation",
    "decoders",
    "display",
    "evaluation",
    "features",
    "files",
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
