"""Functions that take turns in one thread, each with a clock that counts only its own time.

They are greenlets, so that a run can pause in the middle of the ordinary training loop.
"""

import contextvars
import time
from collections.abc import Callable
from typing import Any

from greenlet import getcurrent, greenlet


class Turn(greenlet):
    """A function that runs until it asks for something. `outcome` is its result or its error."""

    def __init__(self, name: str, function: Callable[[], Any]) -> None:
        super().__init__()
        self.name, self._function = name, function
        self.gr_context = contextvars.copy_context()
        self.request: Any = None
        self.outcome: Any = None
        self.seconds = self.resumed_at = 0.0

    def run(self, _: None) -> None:
        try:
            self.outcome = self._function()
        except Exception as error:
            self.outcome = error

    def ask(self, request: Any) -> Any:
        """Pauses the function, and returns the answer that resumes it. An error is raised."""
        assert self.parent is not None
        answer = self.parent.switch(request)
        if isinstance(answer, Exception):
            raise answer
        return answer

    def resume(self, answer: Any = None) -> None:
        """Runs the function up to its next `request`, which is None if it has ended."""
        self.resumed_at = time.perf_counter()
        self.request = self.switch(answer)
        self.seconds += time.perf_counter() - self.resumed_at


def current_turn() -> Turn | None:
    return turn if isinstance(turn := getcurrent(), Turn) else None


def clock() -> float:
    """Returns seconds, as `time.perf_counter` does, less those that other turns have taken."""
    turn, now = current_turn(), time.perf_counter()
    return now if turn is None else turn.seconds + now - turn.resumed_at
