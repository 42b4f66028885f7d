"""The folder of a training run: who may write to it, what it holds, and saving into it."""

import contextlib
import functools
import os
import re
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import filelock
import jax

from jaxparse._checkpoint.arrays import read_arrays, seal, write_arrays
from jaxparse._checkpoint.disk import cause
from jaxparse._checkpoint.manifest import (
    ARRAY_FOLDER,
    MANIFEST,
    PARTIAL,
    Arrays,
    Manifest,
    Run,
    read_manifest,
)
from jaxparse._devices import from_first_host, is_first_host, largest_of_hosts
from jaxparse._errors import CheckpointError
from jaxparse._recipes import differences
from jaxparse._systems import Params, System

LOCK = ".lock"


class RunFolder:
    """Every host makes the same calls, and the first one writes all but the arrays."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._weights: Arrays | None = None

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """The operating system holds the lock, so it ends with the process, however that ends."""
        lock = filelock.FileLock(self.directory / LOCK, blocking=False, fallback_to_soft=False)

        def acquire() -> None:
            if not os.access(self.directory, os.W_OK):
                raise CheckpointError(f"{self.directory}: this folder cannot be written to")
            try:
                lock.acquire()
            except filelock.Timeout:
                raise CheckpointError(
                    f"{self.directory}: another process is training into this folder"
                ) from None

        make = functools.partial(self.directory.mkdir, parents=True, exist_ok=True)
        self._on_first_host(make, "cannot make this folder")
        self._on_first_host(acquire, "cannot lock this folder")
        try:
            if any(largest_of_hosts(not (self.directory / LOCK).exists() and not is_first_host())):
                raise CheckpointError(f"{self.directory}: the hosts must share this folder")
            yield
        finally:
            lock.release()

    def earlier_run(self, system: System, data: str) -> Manifest | None:
        """What the same training has left here. Any other model is refused."""
        if not (self.directory / MANIFEST).exists():
            return None
        manifest = read_manifest(self.directory)
        changed = differences(manifest.recipe, system.recipe)
        if "pretrained.fingerprint" not in changed:  # The same encoder may have moved.
            changed = [
                key for key in changed if key not in ("pretrained.name", "pretrained.revision")
            ]
        if changed:
            difference = f"other settings ({', '.join(changed[:4])}{', ...' * (len(changed) > 4)})"
        elif manifest.run is None or manifest.run.data != data:
            difference = "other data"
        else:
            self._weights = manifest.arrays
            return manifest
        raise CheckpointError(
            f"{self.directory} already holds a model, trained with {difference}; choose another "
            "folder, or replace it with --force (overwrite=True in Python)"
        )

    def read_state(self, arrays: Arrays, shapes: Any) -> Any:
        leaves, structure = jax.tree.flatten(shapes)
        return jax.tree.unflatten(structure, read_arrays(self.directory, arrays, leaves))

    def save(self, system: System, run: Run, weights: Params | None, state: Any) -> None:
        """Without `weights` those saved last stay, and without `state` the run is finished."""
        written: dict[str, str] = {}

        def commit() -> None:
            sealed = {kind: seal(self.directory / name) for kind, name in written.items()}
            best = sealed.get("weights", self._weights)
            assert best is not None
            Manifest(
                recipe=system.recipe,
                weights=best.folder,
                checksums=best.checksums,
                run=run.model_copy(update={"state": sealed.get("state")}),
                vocabularies={name: dict(counts) for name, counts in system.vocabularies.items()},
            ).write(self.directory)
            self._weights = best

        try:
            for kind, tree in [("weights", weights), ("state", jax.tree.leaves(state))]:
                if tree:
                    written[kind] = write_arrays(self.directory, kind, tree)
            self._on_first_host(commit, "cannot write the checkpoint")
        except CheckpointError:
            raise
        except (OSError, ValueError) as error:  # TensorStore reports a full disk as a ValueError.
            raise CheckpointError(
                f"{self.directory}: cannot write the checkpoint: {cause(error)}"
            ) from error
        finally:
            self.prune()

    def prune(self) -> None:
        """Remove the arrays that the manifest does not name, those of killed writes included."""
        if not is_first_host():
            return
        kept = set()
        if (self.directory / MANIFEST).exists():
            try:
                manifest = read_manifest(self.directory)
            except CheckpointError:
                return
            kept = {
                manifest.weights,
                manifest.run and manifest.run.state and manifest.run.state.folder,
            }
        for path in self.directory.iterdir():
            if re.fullmatch(rf"{ARRAY_FOLDER}(\.orbax.*)?", path.name) and path.name not in kept:
                shutil.rmtree(path, ignore_errors=True)
        with contextlib.suppress(OSError):
            (self.directory / PARTIAL).unlink()

    def _on_first_host(self, action: Callable[[], None], failure: str) -> None:
        """If the action fails, all hosts raise its error."""
        message = ""
        try:
            if is_first_host():
                action()
        except CheckpointError as error:
            message = str(error)
        except OSError as error:
            message = f"{self.directory}: {failure}: {cause(error)}"
        if message := from_first_host(message):
            raise CheckpointError(message)
