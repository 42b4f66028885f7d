"""Sentences and other text to files, whole or not at all."""

import gzip
import os
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from jaxparse.treebank._errors import TreebankError
from jaxparse.treebank._sentence import Sentence


def write(sentences: Iterable[Sentence], destination: str | os.PathLike[str]) -> None:
    """Stream sentences to a path, or to standard output for `-`, as CoNLL-U in UTF-8 with LF.

    A file is replaced only once every sentence is written, so it may be the file that `sentences`
    is still reading. A name ending in `.gz` is compressed.

    Raises:
        TreebankError: If the destination cannot be opened, before any sentence is asked for.
    """
    write_text((sentence.to_conllu() for sentence in sentences), destination)


def write_text(texts: Iterable[str], destination: str | os.PathLike[str]) -> None:
    """Stream pieces of any text, with all the guarantees of `write`."""
    name = os.fspath(destination)
    if name == "-" and not hasattr(sys.stdout, "buffer"):  # A notebook's output takes only text.
        sys.stdout.writelines(texts)
        return
    with ExitStack() as stack:
        try:
            file: BinaryIO | gzip.GzipFile = stack.enter_context(_open(name))
        except FileNotFoundError as error:
            raise TreebankError(f"{name}: cannot write it: its directory does not exist") from error
        except OSError as error:
            raise TreebankError(f"{name}: cannot write it: {error.strerror or error}") from error
        if name.lower().endswith(".gz"):
            # No name and no time in the header: the same sentences give the same bytes.
            file = stack.enter_context(gzip.GzipFile("", "wb", 6, file, mtime=0))
        file.writelines(map(str.encode, texts))


@contextmanager
def _open(name: str) -> Iterator[BinaryIO]:
    path = Path(name)
    if name == "-":  # Bytes bypass the locale's encoding and line endings.
        sys.stdout.flush()
        yield sys.stdout.buffer
        sys.stdout.flush()
    elif path.exists() and (descriptor := _descriptor(path)):
        with os.fdopen(os.dup(descriptor), "wb") as file:  # Reopening would undo a shell's >>.
            yield file
    else:
        target = Path(os.path.realpath(path))
        # Pipes and devices are written directly, and `open` says what is wrong with the rest.
        is_special = name.endswith(os.sep) or (os.path.lexists(target) and not target.is_file())
        with open(name, "wb") if is_special else _replacing(target) as file:  # noqa: PTH123
            yield file


def _descriptor(path: Path) -> int | None:
    """The open file that a path such as /dev/fd/3 stands for, or a link such as /dev/stdout."""
    if path.parent.resolve() == Path("/dev/fd").resolve():
        return int(path.name)
    return _descriptor(path.parent / path.readlink()) if path.is_symlink() else None


@contextmanager
def _replacing(target: Path) -> Iterator[BinaryIO]:
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError("the file is read-only")
    with tempfile.TemporaryDirectory(prefix=".jaxparse-", dir=target.parent) as folder:
        with (staged := Path(folder, target.name)).open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        with suppress(OSError):  # The target may be new, or another user's.
            shutil.copymode(target, staged)
            shutil.chown(staged, group=target.stat().st_gid)
            shutil.chown(staged, user=target.stat().st_uid)
        staged.replace(target)
