"""Ctrl-C, SIGTERM and SIGHUP, held back until the run has been saved."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from typing import Any

HELD = [each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGHUP")]


class HeldSignal:
    """`number` is that of the signal that has come, or 0."""

    def __init__(self) -> None:
        self.number = 0
        self._handlers: dict[int, Any] = {}

    @contextlib.contextmanager
    def holding(self) -> Iterator[None]:
        # Only the main thread gets signals. One that is ignored, as under nohup, stays so.
        if threading.current_thread() is threading.main_thread():
            for number in HELD:
                if signal.getsignal(number) not in (signal.SIG_IGN, None):
                    self._handlers[number] = signal.signal(number, self._hold)
        try:
            yield
        finally:
            self._restore()
        if self.number:
            self.release(self.number)

    def release(self, number: int) -> None:
        """Let the signal do what it would have done."""
        self._restore()
        self.number = 0
        signal.raise_signal(number)

    def _hold(self, number: int, _: object) -> None:
        if self.number == number == signal.SIGINT:  # A second Ctrl-C means now.
            self.release(number)
        self.number = number

    def _restore(self) -> None:
        while self._handlers:
            signal.signal(*self._handlers.popitem())
