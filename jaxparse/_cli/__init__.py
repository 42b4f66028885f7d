"""The command line: argument parsing and printing, nothing else."""

import os
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

import tyro

from jaxparse._cli import parsing, scoring, show, training
from jaxparse._cli.allocator import reuse_freed_memory
from jaxparse._cli.hosts import has_joined_hosts
from jaxparse._errors import JaxparseError

COMMANDS = (training.train, parsing.parse, parsing.evaluate, scoring.score, show.show)
# A shell's status for a process that a signal ended.
INTERRUPTED, TERMINATED = 128 + signal.SIGINT, 128 + signal.SIGTERM


def main() -> NoReturn:
    reuse_freed_memory()
    signal.signal(signal.SIGTERM, _terminate)
    status = run(sys.argv[1:])
    # An interrupted compilation goes on in a thread, and can crash the interpreter's shutdown.
    # After an error, that shutdown would wait for the other hosts, which wait for this one.
    if status in (INTERRUPTED, TERMINATED) or (status and has_joined_hosts()):
        os._exit(status)
    sys.exit(status)


def run(arguments: Sequence[str]) -> int:
    """Run one command, and return the exit status."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _say(f"warning: {message}")
            tyro.extras.subcommand_cli_from_dict(
                {command.__name__: command for command in COMMANDS},
                args=arguments,
                prog="jaxparse",
                description="Train, run and score dependency parsers, and draw their trees.",
                config=(tyro.conf.FlagCreatePairsOff, tyro.conf.DisallowNone),
            )
    except BrokenPipeError:
        # The reader has left, as `head` does. Python's last flush must not complain again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (JaxparseError, OSError) as error:
        _say(f"error: {error}")
        return 1
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and "RESOURCE_EXHAUSTED" not in str(error):
            raise
        _say("error: out of memory; lower decoder.exact_up_to, or training.batch_size for train")
        return 1
    except KeyboardInterrupt as interrupt:
        _say("interrupted")
        return TERMINATED if interrupt.args == (signal.SIGTERM,) else INTERRUPTED
    return 0


def _terminate(number: int, _: object) -> NoReturn:
    """Unwind as for Ctrl-C, so that no partial file is left."""
    raise KeyboardInterrupt(number)


def _say(message: str) -> None:
    print(f"jaxparse: {message}", file=sys.stderr)
