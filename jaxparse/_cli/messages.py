"""Messages for the user, which leave standard output to the results."""

import logging
import sys
from contextlib import suppress

from tqdm import tqdm

from jaxparse._status import LOGGER


def say(message: str) -> None:
    with suppress(OSError):  # After a hang-up there is no terminal.
        tqdm.write(f"jaxparse: {message}", file=sys.stderr)


def say_what_is_happening() -> None:
    LOGGER.addHandler(_Say())
    LOGGER.setLevel(logging.INFO)
    LOGGER.propagate = False


class _Say(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())
