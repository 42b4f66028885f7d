"""Fetching a pinned Universal Dependencies treebank into the cache."""

import hashlib
import os
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from jaxparse.treebank._errors import TreebankError, quote
from jaxparse.treebank._layout import Treebank
from jaxparse.treebank._releases import PINNED, SPLITS, TAGS

_BASE_URL = "https://raw.githubusercontent.com/UniversalDependencies"
_TIMEOUT_SECONDS = (4, 20)  # to connect, and between two pieces of the answer


class _File(NamedTuple):
    url: str
    path: Path
    blob_id: str


def download_treebank(
    name: str,
    *,
    release: str | None = None,
    cache: str | os.PathLike[str] | None = None,
    base_url: str | None = None,
) -> Treebank:
    """A UD treebank from the cache, downloading the files that are missing or damaged.

    Every call checks each file against the git blob id of the released one.

    Args:
        name: `cs_cac`, `en_ewt`, `he_htb`, `ru_gsd`, `sv_talbanken` or `zh_gsd`.
        release: `2.0`, `2.5` or `2.16`. By default 2.5, and 2.16 for `en_ewt`.
        cache: The cache directory. By default `$JAXPARSE_CACHE`, or the user's cache directory.
        base_url: Where `<repository>/<tag>/<file>` is served. By default `$JAXPARSE_UD_URL`, or
            GitHub.

    Raises:
        TreebankError: If a file cannot be had. It says what to download and where to put it.
    """
    if name not in PINNED:
        raise TreebankError(
            f"no download is known for {quote(name)}, only for {', '.join(PINNED)}; get other "
            "treebanks from https://universaldependencies.org and give their directory with --data"
        )
    pinned = PINNED[name]
    release = pinned.default_release if release is None else str(release)
    if release not in pinned.blob_ids:
        raise TreebankError(
            f"no download is known for release {quote(release)} of {name}, "
            f"only for {', '.join(pinned.blob_ids)}"
        )
    base_url = base_url or os.environ.get("JAXPARSE_UD_URL") or _BASE_URL
    address = f"{base_url.rstrip('/')}/{pinned.repository}/{TAGS[release]}"
    folder = cache_directory(cache) / "ud" / release / pinned.repository
    prefix = pinned.name_in_2_0 if release == "2.0" else name
    file_names = [f"{prefix}-ud-{split}.conllu" for split in SPLITS]
    files = [
        _File(f"{address}/{file_name}", folder / file_name, blob_id)
        for file_name, blob_id in zip(file_names, pinned.blob_ids[release], strict=True)
    ]
    missing = [file for file in files if _blob_id(file.path) != file.blob_id]
    for index, file in enumerate(missing):
        try:
            _fetch(file)
        except (OSError, ValueError) as error:  # requests raises both kinds
            raise TreebankError(
                f"{name}: cannot download UD {release}: {_cause(error)}.\n"
                + _instructions(missing[index:], folder)
            ) from error
    return Treebank(name, *((file.path,) for file in files))


def cache_directory(cache: str | os.PathLike[str] | None = None) -> Path:
    import platformdirs

    chosen = cache or os.environ.get("JAXPARSE_CACHE") or platformdirs.user_cache_dir("jaxparse")
    return Path(chosen).expanduser().absolute()


def _blob_id(path: Path) -> str | None:
    """The id that git gives a file's content, or None if it cannot be read."""
    try:
        digest = hashlib.sha1(b"blob %d\0" % path.stat().st_size)
        with path.open("rb") as file:
            return hashlib.file_digest(file, lambda: digest).hexdigest()
    except OSError:
        return None


def _fetch(file: _File) -> None:
    """Put a file in place only once it is whole and verified, so that runs can share a cache."""
    import pooch  # slow to import, and only downloads need it

    file.path.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:

        def close_later(response: Any, **_: Any) -> None:
            stack.callback(response.close)  # pooch leaves the socket open after an HTTP error

        download = pooch.HTTPDownloader(
            progressbar=sys.stderr.isatty(),
            timeout=_TIMEOUT_SECONDS,
            hooks={"response": close_later},
        )
        staging = tempfile.TemporaryDirectory(prefix=".download-", dir=file.path.parent)
        staged = Path(stack.enter_context(staging), file.path.name)
        download(file.url, staged, None)
        if (found := _blob_id(staged)) != file.blob_id:
            raise ValueError(
                f"the server's {file.path.name} is not the released file "
                f"(its git blob id is {found}, not {file.blob_id})"
            )
        staged.replace(file.path)


def _cause(error: BaseException) -> str:
    """The innermost reason, such as `Connection refused`, without the layers wrapped round it."""
    while inner := error.__cause__ or (not error.__suppress_context__ and error.__context__):
        error = inner
    return str(error)


def _instructions(missing: list[_File], folder: Path) -> str:
    lines = ["Download", *(f"  {file.url}" for file in missing), "into", f"  {folder}"]
    lines.append("and run again, or set JAXPARSE_UD_URL to the address of a mirror.")
    lines += [
        f"The {file.path.name} that is there now is not the released file (git blob id "
        f"{file.blob_id}); to use other files, give their directory with --data."
        for file in missing
        if _blob_id(file.path)
    ]
    return "\n".join(lines)
