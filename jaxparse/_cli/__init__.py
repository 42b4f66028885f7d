"""The command line: argument parsing and printing, nothing else."""

import gc
import os
import pkgutil
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

import tyro

import jaxparse
from jaxparse._cli.hosts import has_joined_hosts
from jaxparse._cli.messages import say, say_what_is_happening
from jaxparse._errors import JaxparseError
from jaxparse._runtime.allocator import tune_memory

# Each command's module, which is imported only if the command is run or listed.
COMMANDS = {
    "train": "training",
    "parse": "parsing",
    "evaluate": "parsing",
    "select": "selecting",
    "score": "scoring",
    "show": "show",
    "serve": "serve",
    "share": "share",
    "info": "info",
}
# SIGHUP comes when the terminal closes. Windows lacks it.
ENDING_SIGNALS = (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM))


def main() -> NoReturn:
    tune_memory()
    say_what_is_happening()
    for number in ENDING_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, _terminate)
    status = run(sys.argv[1:])
    try:
        print(end="", flush=True)
    except OSError:  # The reader has left or the disk is full, and shutdown would complain again.
        os._exit(status or 1)
    # An interrupted compilation goes on in a thread, and can crash the interpreter's shutdown.
    # After an error, that shutdown would wait for the other hosts, which wait for this one.
    if status > 128 or (status and has_joined_hosts()):
        os._exit(status)
    gc.freeze()  # or shutdown would search all of JAX for garbage, several times
    sys.exit(status)


def run(arguments: Sequence[str]) -> int:
    """Run one command, and return the exit status."""
    if list(arguments) == ["--version"]:
        print(f"jaxparse {jaxparse.version()}")
        return 0
    names = [name for name in arguments[:1] if name in COMMANDS] or COMMANDS
    commands = {name: pkgutil.resolve_name(f"{__name__}.{COMMANDS[name]}:{name}") for name in names}
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
            tyro.extras.subcommand_cli_from_dict(
                commands,
                args=arguments,
                prog="jaxparse",
                description="Train, run and score dependency parsers, and draw their trees.",
                config=(tyro.conf.FlagCreatePairsOff, tyro.conf.DisallowNone),
            )
    except BrokenPipeError:  # The reader has left, as `head` does.
        return 141
    except JaxparseError as error:
        say(f"error: {error}")
        return 1
    except OSError as error:
        say(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}")
        return 1
    except MemoryError:
        say("error: out of memory")
        return 1
    except KeyboardInterrupt as interrupt:
        say("interrupted")
        # A shell's status for a process that a signal ended.
        return 128 + next((n for n in ENDING_SIGNALS if n in interrupt.args), signal.SIGINT)
    return 0


def _terminate(number: int, _: object) -> NoReturn:
    """Unwind as for Ctrl-C, so that no partial file is left."""
    raise KeyboardInterrupt(number)
