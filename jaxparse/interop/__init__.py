"""jaxparse inside other libraries. Each module needs the extra of its own name."""

import importlib
from types import ModuleType

__all__ = ["pandas", "spacy", "torch"]


def __getattr__(name: str) -> ModuleType:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f"{__name__}.{name}")
