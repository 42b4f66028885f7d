import contextlib
import json

import pytest

from experiments.benchmark import _accelerator, _command, _first_losses
from experiments.benchmark._workloads import Workload


def run(folder):
    status = _command.main(
        ["--only", "accelerator", "--trial", "--rounds", "1", "--out", str(folder)]
    )
    [record] = folder.glob("*.json")
    findings = json.loads(record.read_text())["sections"]["accelerator"]
    return status, {finding["what"]: finding for finding in findings}


def test_wrong_results_and_errors_are_recorded_and_fail_the_run(monkeypatch, tmp_path, capsys):
    def crash(*arguments):
        raise RuntimeError("out of memory\nat some length")

    ours = Workload.ours
    monkeypatch.setattr(Workload, "ours", lambda self, backend="": ours(self))
    monkeypatch.setitem(_accelerator._REFERENCES, "first-order decode", lambda _: ([0] * 13, 0.0))
    on_cpu = contextlib.nullcontext(lambda: {"sparse-so": [2.0, 1.0]})
    monkeypatch.setattr(_first_losses, "on_cpu", lambda names: on_cpu)
    monkeypatch.setattr(_first_losses, "first_losses", lambda *_: [2.0, float("nan")])
    monkeypatch.setattr(_accelerator, "_check_lockstep", crash)
    monkeypatch.setattr(_accelerator, "_time_decoder", crash)
    monkeypatch.setattr(_accelerator, "_time_parser", crash)
    status, findings = run(tmp_path)
    assert status == 1
    assert [finding["failed"] for finding in findings.values()] == [True] * 5
    assert findings["time default"]["result"] == "RuntimeError: out of memory"
    assert "failed: first-order decode, first losses of sparse-so" in capsys.readouterr().err


@pytest.mark.slow
def test_a_trial_passes_on_cpu(tmp_path):
    status, findings = run(tmp_path)
    assert status == 0
    assert findings["first losses of sparse-so"]["figures"]["error"] < 1e-4
    assert findings["first losses in lockstep"]["figures"]["error"] < 1e-4
    assert findings["parsing with default"]["figures"]["sentences_per_second"] > 0
