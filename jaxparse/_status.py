"""What long work is doing and how far it has come, for a terminal and for a log file alike."""

import contextlib
import functools
import logging
import sys
import threading
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from tqdm import tqdm

Item = TypeVar("Item")

LOGGER = logging.getLogger("jaxparse")
# In seconds: shorter work passes without a word, and a log gets a line of progress so often.
PATIENCE, LOG_EVERY = 1.0, 10.0


@contextlib.contextmanager
def doing(activity: str) -> Iterator[None]:
    """Logs the activity if it takes long, and only the first time that it does."""
    timer = threading.Timer(PATIENCE, _log_once, [activity])
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


@functools.cache
def _log_once(activity: str) -> None:
    LOGGER.info(activity)


def progress(items: Iterable[Item] | None, title: str, **options: Any) -> "tqdm[Item]":
    """The items, with a bar on a terminal and else a line now and then. `options` are tqdm's."""
    if sys.stderr.isatty():
        return tqdm(items, title, leave=False, delay=PATIENCE, **options)
    rarely = {"delay": LOG_EVERY, "mininterval": LOG_EVERY, "miniters": 1}
    return _Lines(items, title, leave=False, ncols=0, **rarely, **options)


class _Lines(tqdm):
    """It takes no part in erasing and redrawing, which tqdm does round other messages."""

    def refresh(self, nolock: bool = False, lock_args: Any = None) -> None:
        if not nolock:
            print(self, file=self.fp, flush=True)

    def clear(self, nolock: bool = False) -> None: ...

    def display(self, msg: str | None = None, pos: int | None = None) -> None: ...
