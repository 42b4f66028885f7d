import json
import platform
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

from experiments._running.environment import describe_environment, process_peak_memory


def test_environment_names_versions_and_devices():
    environment = describe_environment()
    assert environment["python"] == platform.python_version()
    assert environment["libraries"]["jax"] == jax.__version__
    assert len(environment["devices"]) == jax.device_count()
    assert environment["cores"] >= 1
    assert environment["cpu"]


def test_environment_is_json_that_does_not_identify_the_machine(monkeypatch):
    uname = platform.uname()._replace(node="private-host")
    monkeypatch.setattr(platform, "uname", lambda: uname)
    text = json.dumps(describe_environment())
    assert json.loads(text) == describe_environment()
    for private in ("private-host", str(Path.home()), sys.prefix):
        assert private not in text


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no getrusage")
def test_peak_memory_is_in_bytes():
    block = np.ones(30_000_000, np.uint8)
    assert block.nbytes < process_peak_memory() < describe_environment()["memory_bytes"]
