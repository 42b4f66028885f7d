"""Encoders by name: ours, those of a user's file, and those of installed packages. No JAX."""

import dataclasses
import importlib
import importlib.metadata
import importlib.util
import os
import sys
import traceback
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import TypeVar

from jaxparse._errors import JaxparseError

ENTRY_POINTS = "jaxparse.encoders"
OURS = ("lstm", "sparse", "attention")

Module = TypeVar("Module", bound=type)

_encoders: dict[str, type] = {}


def register_encoder(name: str) -> Callable[[Module], Module]:
    """A class decorator that makes a Flax module available to recipes, as `encoder.kind=NAME`.

    The module is called as `module(x, mask, train=...)`, with `x[batch, N, E]` and
    `mask[batch, N]`, and returns states `[batch, N, D]`. Its fields are its settings.
    """
    if not (isinstance(name, str) and name):
        raise JaxparseError('register_encoder takes a name, as in @register_encoder("conv")')

    def register(module: Module) -> Module:
        if name in OURS and not module.__module__.startswith("jaxparse."):
            raise JaxparseError(f"the encoder name {name!r} is taken by jaxparse; choose another")
        if not (dataclasses.is_dataclass(module) and hasattr(module, "apply")):
            raise JaxparseError(f"the encoder {name!r} must be a subclass of flax.linen.Module")
        if "kind" in module.__dataclass_fields__:
            raise JaxparseError(f"rename the field 'kind' of {name!r}: encoder.kind is its name")
        _encoders[name] = module
        return module

    return register


def find_encoder(name: str) -> type:
    if name in OURS:
        importlib.import_module("jaxparse.nn")
    if name not in _encoders:
        for entry in importlib.metadata.entry_points(group=ENTRY_POINTS, name=name):
            if isinstance(found := entry.load(), type):
                register_encoder(name)(found)
    if name not in _encoders:
        installed = importlib.metadata.entry_points(group=ENTRY_POINTS).names
        known = " or ".join(map(repr, dict.fromkeys([*OURS, *_encoders, *installed])))
        raise JaxparseError(
            f"the encoder {name!r} is not registered. Choose {known}, or import the code that has "
            f"@jaxparse.nn.register_encoder({name!r}), which commands take as --code FILE"
        )
    return _encoders[name]


def import_code(path: str | os.PathLike[str]) -> None:
    """Run a Python file once, so that the encoders in it are registered. This is `--code FILE`."""
    file = Path(path).resolve()
    name = f"jaxparse_code:{file}"
    if name in sys.modules:
        return
    if not file.is_file():
        raise JaxparseError(f"{path}: no such file")
    loader = SourceFileLoader(name, str(file))
    spec = importlib.util.spec_from_loader(name, loader)
    assert spec is not None
    sys.modules[name] = importlib.util.module_from_spec(spec)
    sys.path.append(str(file.parent))  # It may import its neighbours, as a script does.
    try:
        loader.exec_module(sys.modules[name])
    except Exception as error:
        del sys.modules[name]
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f":{frame.lineno}" for frame in frames if frame.filename == str(file)]
        place = f"{path}{''.join(lines[-1:])}"
        raise JaxparseError(f"{place}: {type(error).__name__}: {error}") from error
