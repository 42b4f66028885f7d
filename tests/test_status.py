import logging
import queue
import sys
from logging.handlers import QueueHandler

import pytest

from jaxparse import _status
from jaxparse._cli.messages import say, say_what_is_happening
from jaxparse._status import LOGGER, doing, progress


@pytest.fixture
def logged(monkeypatch):
    """What reaches the logger, after the command line has said it."""
    records = queue.Queue()
    monkeypatch.setattr(LOGGER, "handlers", [])
    monkeypatch.setattr(LOGGER, "propagate", True)
    say_what_is_happening()
    LOGGER.addHandler(QueueHandler(records))
    yield records
    LOGGER.setLevel(logging.NOTSET)


def test_long_work_is_named_while_it_goes_on_and_short_work_is_not(logged, monkeypatch, capsys):
    monkeypatch.setattr(_status, "PATIENCE", 60)
    with doing("blinking"):
        pass
    monkeypatch.setattr(_status, "PATIENCE", 0)
    with doing("waiting at 100%"):
        logged.get(timeout=60)
    assert capsys.readouterr().err == "jaxparse: waiting at 100%\n"


def test_a_log_gets_whole_lines_of_progress_and_none_for_short_work(monkeypatch, capsys):
    monkeypatch.setattr(_status, "LOG_EVERY", 600)
    for letter in progress("ab", "spelling"):
        say(letter)
    assert capsys.readouterr().err == "jaxparse: a\njaxparse: b\n"
    monkeypatch.setattr(_status, "LOG_EVERY", 0)
    list(progress("abc", "spelling"))
    lines = capsys.readouterr().err.split("\n")
    assert [line.partition(" [")[0] for line in lines[-3:]] == [
        "spelling:  67% 2/3",
        "spelling: 100% 3/3",
        "",
    ]


def test_a_terminal_gets_a_bar_that_is_erased(monkeypatch, capsys):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setattr(_status, "PATIENCE", 0)
    list(progress("abc", "spelling"))
    shown = capsys.readouterr().err
    assert shown.startswith("\rspelling:")
    assert "\n" not in shown
