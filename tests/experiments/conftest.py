import socket
from types import SimpleNamespace

import pytest

import jaxparse
from experiments import grid
from experiments._reporting import charts
from experiments._running import runner
from experiments._running.records import read_records
from tests.experiments.fakes import Trainer, write_treebank


@pytest.fixture
def offline(tmp_path, monkeypatch):
    """Point downloads at a loopback port that refuses connections, and use an empty cache."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("JAXPARSE_UD_URL", f"http://127.0.0.1:{closed.getsockname()[1]}")
        monkeypatch.setenv("JAXPARSE_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield


@pytest.fixture
def no_drawing(monkeypatch):
    monkeypatch.setattr(charts, "draw", lambda chart, variants: None)
    monkeypatch.setattr(charts, "as_png", lambda figure: b"")


@pytest.fixture
def trainer(monkeypatch, no_drawing):
    """Replace training and drawing, which leaves the grid's own logic and takes no time."""
    stand_in = Trainer()
    monkeypatch.setitem(vars(jaxparse), "train", stand_in)
    monkeypatch.setattr(runner, "_release_memory", lambda: None)
    return stand_in


@pytest.fixture
def data(tmp_path):
    return write_treebank(tmp_path / "toy")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def run_grid(out, offline, capsys):
    def run(*arguments):
        words = [w for a in arguments for w in (a.split() if isinstance(a, str) else [str(a)])]
        status = grid.main(["--out", str(out), *words])
        printed = capsys.readouterr()
        return SimpleNamespace(status=status, stdout=printed.out, stderr=printed.err)

    return run


@pytest.fixture
def records(out):
    return lambda: list(read_records(out / "records").values())
