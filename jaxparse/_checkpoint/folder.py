"""The folder of a checkpoint: who may write to it, what it holds, and saving into it."""

import contextlib
import functools
import os
import re
import secrets
import shutil
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import filelock
import jax

from jaxparse._checkpoint.arrays import read_arrays, seal, write_arrays
from jaxparse._checkpoint.disk import cause
from jaxparse._checkpoint.loading import read_manifest
from jaxparse._checkpoint.manifest import (
    ARRAY_FOLDER,
    MANIFEST,
    PARTIAL,
    Arrays,
    Manifest,
    Model,
    Run,
    StoredVocabulary,
)
from jaxparse._errors import CheckpointError
from jaxparse._recipes import Recipe, differences
from jaxparse._runtime.devices import from_first_host, is_first_host, largest_of_hosts
from jaxparse._stages import Params, Stage

LOCK = ".lock"


class Folder:
    """Every host makes the same calls, and the first one writes all but the arrays."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        # Those of each stage, as last saved.
        self._weights: list[Arrays] = []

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

    def manifest(self) -> Manifest | None:
        return read_manifest(self.directory) if (self.directory / MANIFEST).exists() else None

    def has_other_data(self, data: str) -> bool:
        manifest = self.manifest()
        return bool(manifest and manifest.run and manifest.run.data != data)

    def earlier_run(self, recipe: Recipe, data: str) -> Manifest | None:
        """What the same training has left here. Any other model is refused."""
        if (manifest := self.manifest()) is None:
            return None
        changed = differences(manifest.recipe, recipe)
        if "pretrained.fingerprint" not in changed:  # The same encoder may have moved.
            changed = [
                key for key in changed if key not in ("pretrained.name", "pretrained.revision")
            ]
        if changed:
            difference = f"other settings ({', '.join(changed[:4])}{', ...' * (len(changed) > 4)})"
        elif manifest.run is None or manifest.run.data != data:
            difference = "other data"
        else:
            self._weights = [models[0].weights for models in manifest.stages]
            return manifest
        raise CheckpointError(
            f"{self.directory} already holds a model, trained with {difference}; choose another "
            "folder, or replace it with --force (overwrite=True in Python)"
        )

    def read_state(self, arrays: Arrays, shapes: Any) -> Any:
        leaves, structure = jax.tree.flatten(shapes)
        return jax.tree.unflatten(structure, read_arrays(self.directory, arrays, leaves))

    def save(
        self,
        stages: Sequence[Sequence[tuple[Stage, Params | None]]],
        run: Run | None = None,
        state: Any = None,
        recipe: Recipe | None = None,
    ) -> None:
        """Weights of None stand for those saved last, and without `state` a run is finished.

        `recipe` is that of the whole parser, whose last stages may be yet to come.
        """
        recipe = _as_stored(recipe or stages[-1][0][0].recipe)

        def describe(index: int, stage: Stage, weights: Path | None) -> Model:
            arrays = seal(weights) if weights else self._weights[index]
            own, vocabularies = _as_stored(stage.recipe), stage.vocabularies.items()
            return Model(
                recipe=None if own == recipe else own,
                weights=arrays,
                vocabularies={name: StoredVocabulary.of(dict(v)) for name, v in vocabularies},
                calibration={name: list(each) for name, each in stage.calibration.items()},
            )

        def commit() -> None:
            models = [[describe(i, *each) for each in members] for i, members in enumerate(written)]
            progress = run and run.model_copy(update={"state": state_folder and seal(state_folder)})
            Manifest(recipe=recipe, run=progress, stages=models).write(self.directory)
            self._weights = [members[0].weights for members in models]

        try:
            written = [[(s, self._write("weights", w)) for s, w in members] for members in stages]
            state_folder = self._write("state", jax.tree.leaves(state))
            self._on_first_host(commit, "cannot write the checkpoint")
        finally:
            self.prune()

    def _write(self, kind: str, tree: Any) -> Path | None:
        if not tree:
            return None
        folder = self.directory / from_first_host(f"{kind}-{secrets.token_hex(8)}")
        try:
            write_arrays(folder, tree)
        except (OSError, ValueError) as error:  # TensorStore reports a full disk as a ValueError.
            raise CheckpointError(
                f"{folder}: cannot write the checkpoint: {cause(error)}"
            ) from error
        return folder

    def prune(self) -> None:
        """Remove the arrays that the manifest does not name, those of killed writes included."""
        if not is_first_host():
            return
        try:
            kept = manifest.folders if (manifest := self.manifest()) else set()
        except CheckpointError:
            return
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
            message = f"{error.filename or self.directory}: {failure}: {cause(error)}"
        if message := from_first_host(message):
            raise CheckpointError(message)


def _as_stored(recipe: Recipe) -> Recipe:
    """Without the choices for one machine, which may not suit the next."""
    return recipe.override({"decoder.backend": "auto", "pretrained.batch_pieces": None})
