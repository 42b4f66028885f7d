"""Messages for the user, which leave standard output to the results."""

import sys
from contextlib import suppress

from tqdm import tqdm


def say(message: str) -> None:
    with suppress(OSError):  # After a hang-up there is no terminal.
        tqdm.write(f"jaxparse: {message}", file=sys.stderr)
