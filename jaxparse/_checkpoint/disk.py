"""Making writes last, and saying why one failed."""

import contextlib
import os
import re
from pathlib import Path


def flush(path: Path) -> None:
    """Put a file, or a folder's entries, beyond the reach of a power cut."""
    # Windows cannot open a folder, and some network file systems cannot sync one.
    with contextlib.suppress(OSError) if path.is_dir() else contextlib.nullcontext():
        descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def cause(error: Exception) -> str:
    """The operating system's words, without the pages of context that TensorStore adds."""
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    found = re.search(r"(?:os_error_code='|OS error )(\d+)", str(error))
    return os.strerror(int(found[1])) if found else str(error)[:300]
