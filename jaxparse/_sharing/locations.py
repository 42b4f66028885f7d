"""Where a model may be: in a folder, in an archive or on the hub. Each is read as a folder."""

import contextlib
import os
import re
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath

from jaxparse._checkpoint.arrays import MARKER
from jaxparse._checkpoint.disk import cause
from jaxparse._checkpoint.loading import read_manifest
from jaxparse._checkpoint.manifest import MANIFEST
from jaxparse._errors import CheckpointError
from jaxparse._sharing import hub
from jaxparse.treebank._archive import ARCHIVE_ERRORS
from jaxparse.treebank._writer import replacing

Location = str | os.PathLike[str]

# Orbax has compressed the weights already, so a real model comes nowhere near this.
MOST_EXPANSION = 100
_PLAIN_PATH = re.compile(r"\w[\w.-]*(/\w[\w.-]*)*", re.ASCII)


@contextlib.contextmanager
def opened(location: Location) -> Iterator[Path]:
    """A folder that holds the model for as long as the context lasts."""
    name, path = os.fspath(location), Path(location)
    if hub.is_address(name):
        repository = hub.Repository.at(name)
        folder = repository.require(MANIFEST).parent
        _fetch_weights(folder, repository.require)
        yield folder
    elif path.is_file() or is_archive(path):
        with tempfile.TemporaryDirectory(prefix="jaxparse-") as temporary:
            try:
                _unpack(path, Path(temporary))
                yield Path(temporary)
            except CheckpointError as error:
                raise CheckpointError(str(error).replace(temporary, name)) from None
    else:
        yield path


@contextlib.contextmanager
def packing(archive: Path, *, overwrite: bool) -> Iterator[Path]:
    """A new folder, whose files become the archive when the context ends."""
    if archive.exists() and not overwrite:
        raise hub.already_there(str(archive))
    with tempfile.TemporaryDirectory(prefix="jaxparse-") as temporary:
        yield (folder := Path(temporary))
        try:
            archive.parent.mkdir(parents=True, exist_ok=True)
            with replacing(archive.resolve()) as file, zipfile.ZipFile(file, "w") as files:
                for path in sorted(filter(Path.is_file, folder.rglob("[!.]*"))):
                    files.write(path, path.relative_to(folder), zipfile.ZIP_DEFLATED, 1)
        except OSError as error:
            raise CheckpointError(f"{archive}: cannot write it: {cause(error)}") from None


def is_archive(location: Location) -> bool:
    return Path(location).suffix.lower() == ".zip" and not Path(location).is_dir()


def _fetch_weights(folder: Path, fetch: Callable[[str], object]) -> None:
    """Only what the manifest names is fetched, and no name may lead out of the folder."""
    weights = [model.weights for stage in read_manifest(folder).stages for model in stage]
    for arrays in weights:
        for name in arrays.checksums.keys() - {MARKER}:
            if not _PLAIN_PATH.fullmatch(name):
                raise CheckpointError(f"{folder / MANIFEST} names a file outside it: {name!r}")
            fetch(f"{arrays.folder}/{name}")


def _unpack(archive: Path, folder: Path) -> None:
    """The model may lie in a folder of the archive, as when its own folder was zipped."""
    try:
        with zipfile.ZipFile(archive) as files:
            # Windows PowerShell separates folders with backslashes.
            members = {PurePosixPath(m.filename.replace("\\", "/")): m for m in files.infolist()}
            tops = [path.parent for path in members if path.name == MANIFEST]
            if len(tops) != 1:
                raise CheckpointError(f"{archive} should hold one {MANIFEST}, and has {len(tops)}")
            size = sum(member.file_size for member in members.values())
            if size > MOST_EXPANSION * archive.stat().st_size:
                raise CheckpointError(
                    f"{archive} would unpack to more than {MOST_EXPANSION} times its size"
                )

            def extract(name: str) -> None:
                if member := members.get(tops[0] / name):  # Loading names what is missing.
                    (folder / name).parent.mkdir(parents=True, exist_ok=True)
                    with files.open(member) as source, (folder / name).open("wb") as target:
                        shutil.copyfileobj(source, target)

            extract(MANIFEST)
            _fetch_weights(folder, extract)
    except FileNotFoundError:
        raise CheckpointError(f"{archive} is not a checkpoint: no such file") from None
    except (*ARCHIVE_ERRORS, RuntimeError) as error:  # A password or an unknown compression.
        raise CheckpointError(
            f"{archive} is not a checkpoint: it is neither a folder nor a whole ZIP archive "
            f"({error})"
        ) from None
