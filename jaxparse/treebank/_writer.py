"""Sentences and other text to files, whole or not at all."""

import gzip
import os
import re
import secrets
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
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
    if os.fspath(destination) == "-":
        _write_standard_output(texts)
        return
    with _open(os.fspath(destination)) as file:
        if Path(destination).suffix.lower() == ".gz":
            # No name and no time in the header: the same sentences give the same bytes.
            with gzip.GzipFile("", "wb", compresslevel=6, fileobj=file, mtime=0) as compressed:
                compressed.writelines(map(str.encode, texts))
        else:
            file.writelines(map(str.encode, texts))


def _write_standard_output(texts: Iterable[str]) -> None:
    # Bytes bypass the locale's encoding and line endings. A notebook's output takes only text.
    binary = getattr(sys.stdout, "buffer", None)
    sys.stdout.flush()
    for text in texts:
        if binary is None:
            sys.stdout.write(text)
        else:
            binary.write(text.encode())
    sys.stdout.flush()


def _open(name: str) -> AbstractContextManager[BinaryIO]:
    path = Path(name)
    try:
        if name.endswith(("/", os.sep)):
            raise IsADirectoryError("the name is a directory's")
        try:
            existing = path.stat()
        except FileNotFoundError:
            existing = None
        if existing and (descriptor := _named_descriptor(path)) is not None:
            return os.fdopen(os.dup(descriptor), "wb")  # reopening would undo a shell's >>
        if existing and not stat.S_ISREG(existing.st_mode):
            return path.open("wb")
        if existing and not os.access(path, os.W_OK):
            raise PermissionError("the file is read-only")
        target = path.resolve()
        temporary = target.with_name(f".jaxparse-{secrets.token_hex(8)}.part")
        return _replacing(target, existing, temporary, temporary.open("xb"))
    except FileNotFoundError as error:
        raise TreebankError(f"{name}: cannot write it: its directory does not exist") from error
    except OSError as error:
        raise TreebankError(f"{name}: cannot write it: {error.strerror or error}") from error


def _named_descriptor(path: Path) -> int | None:
    """The open file descriptor that a path such as /dev/stdout or /dev/fd/3 stands for."""
    while True:
        path = path.parent.resolve() / path.name
        if found := re.fullmatch(rf"(?:/dev|/proc/{os.getpid()})/fd/([0-9]+)", path.as_posix()):
            return int(found[1])
        if not path.is_symlink():
            return None
        path = path.parent / path.readlink()


@contextmanager
def _replacing(
    target: Path, existing: os.stat_result | None, temporary: Path, file: BinaryIO
) -> Iterator[BinaryIO]:
    try:
        with file:
            if existing:
                if hasattr(os, "chown"):
                    with suppress(OSError):  # allowed within one's own groups, and for root
                        os.chown(temporary, -1, existing.st_gid)
                        os.chown(temporary, existing.st_uid, -1)
                with suppress(OSError):  # some file systems have no modes
                    temporary.chmod(stat.S_IMODE(existing.st_mode))
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)
