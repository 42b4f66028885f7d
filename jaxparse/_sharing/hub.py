"""Models on the Hugging Face hub, addressed as `hf://owner/name` or `hf://owner/name@revision`."""

import contextlib
import importlib.util
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from jaxparse._checkpoint.manifest import MANIFEST
from jaxparse._errors import CheckpointError
from jaxparse._pretrained.sources import Hub

CARD = "README.md"
# `Path` drops one of the two slashes.
_SCHEME = re.compile(r"hf://?")
_ADDRESS = re.compile(rf"{_SCHEME.pattern}(\w[\w.-]*/\w[\w.-]*)(?:@(\w[\w-]*([./][\w-]+)*))?/?")


def is_address(name: str) -> bool:
    return bool(_SCHEME.match(name))


def split_address(address: str) -> tuple[str, str | None]:
    """The repository and the revision."""
    if not (found := _ADDRESS.fullmatch(address)):
        raise CheckpointError(f"{address}: expected hf://owner/name or hf://owner/name@revision")
    if not importlib.util.find_spec("huggingface_hub"):
        raise CheckpointError(f"{address} needs the extra hub: pip install '.[hub]'")
    return found[1], found[2]


class Repository(Hub):
    kind, index = "model", MANIFEST

    @classmethod
    def at(cls, address: str) -> Self:
        return cls(*split_address(address), offline=False)


@contextlib.contextmanager
def pushing(address: str, *, public: bool, overwrite: bool) -> Iterator[Path]:
    """A new folder, which is uploaded when the context ends. An earlier model's weights go."""
    name, branch = split_address(address)
    from huggingface_hub import HfApi

    api = HfApi()
    with _blaming(address):
        is_taken = any(api.file_exists(name, file, revision=branch) for file in (MANIFEST, CARD))
    if is_taken and not overwrite:
        raise already_there(address)
    with tempfile.TemporaryDirectory(prefix="jaxparse-") as folder:
        yield Path(folder)
        with _blaming(address):
            api.create_repo(name, private=not public, exist_ok=True)
            api.upload_folder(
                repo_id=name,
                folder_path=folder,
                revision=branch,
                ignore_patterns=".*",
                delete_patterns="weights-*",
                commit_message="Upload a jaxparse model",
            )


@contextlib.contextmanager
def _blaming(address: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The hub's HTTP and transfer libraries share no base class.
        raise CheckpointError(
            f"cannot upload to {address}, which needs the network and an HF_TOKEN that may write "
            f"there: {error}"
        ) from error


def already_there(destination: str) -> CheckpointError:
    return CheckpointError(
        f"{destination} is taken; choose another name, or replace what is there with --force "
        "(overwrite=True in Python)"
    )
