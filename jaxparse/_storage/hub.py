"""Models on the Hugging Face hub, addressed as `hf://owner/name` or `hf://owner/name@revision`."""

import contextlib
import importlib.util
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from jaxparse._errors import CheckpointError
from jaxparse._model.pretrained.sources import Hub
from jaxparse._storage.disk import temporary_folder
from jaxparse._storage.manifest import MANIFEST

CARD = "README.md"
# The files in a model's folders of weights, and no others.
_WEIGHTS = f"weights-{'[0-9a-f]' * 16}/*"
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
        raise CheckpointError(f"{address} needs the extra hub: pip install 'jaxparse[hub]'")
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
        is_public = api.repo_exists(name) and not api.repo_info(name).private
        is_taken = any(api.file_exists(name, file, revision=branch) for file in (MANIFEST, CARD))
    if is_public and not public:
        raise CheckpointError(
            f"{address} is a public repository; choose another name, or publish the model with "
            "--public (public=True in Python)"
        )
    if is_taken and not overwrite:
        raise already_there(address)
    with temporary_folder() as folder:
        yield folder
        with _blaming(address):
            api.create_repo(name, private=not public, exist_ok=True)
            if branch and not api.revision_exists(name, branch):
                api.create_branch(name, branch=branch)
            api.upload_folder(
                repo_id=name,
                folder_path=folder,
                revision=branch,
                delete_patterns=_WEIGHTS,
                commit_message="Upload a jaxparse model",
            )


@contextlib.contextmanager
def _blaming(address: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The hub's HTTP and transfer libraries share no base class.
        status = getattr(getattr(error, "response", None), "status_code", None)
        cause = "the hub refused it" if status else "the transfer failed"
        if status in (401, 403):
            cause = "that needs an HF_TOKEN that may write there"
        raise CheckpointError(f"cannot upload to {address}: {cause}: {error}") from error


def already_there(destination: str) -> CheckpointError:
    return CheckpointError(
        f"{destination} is taken; choose another name, or replace what is there with --force "
        "(overwrite=True in Python)"
    )
