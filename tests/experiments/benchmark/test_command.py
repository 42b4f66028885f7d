import json
import subprocess
import sys
from pathlib import Path

import pytest

from experiments.benchmark import _command, _peers, _speed
from experiments.benchmark._section import DisagreementError, Report
from experiments.benchmark._workloads import Workload


def counting(settings):
    table = [["what", "value"], ["rounds", str(settings.rounds)]]
    return Report("Counting", table, "A note.", [{"rounds": settings.rounds}])


def disagreeing(settings):
    raise DisagreementError("the trees differ")


@pytest.fixture
def run(monkeypatch, tmp_path, capsys):
    """Run the command with two toy sections added and no peer installed."""
    monkeypatch.setitem(_command.SECTIONS, "counting", counting)
    monkeypatch.setitem(_command.SECTIONS, "disagreeing", disagreeing)
    monkeypatch.setattr(_peers, "import_failure", lambda name: "not installed")

    def run(arguments, out=tmp_path):
        return _command.main([*arguments.split(), "--out", str(out)]), *capsys.readouterr()

    return run


def read_record(folder):
    [path] = folder.glob("*.json")
    return json.loads(path.read_text())


def test_prints_and_records_the_chosen_sections(run, tmp_path):
    status, printed, _ = run("--only counting --rounds 7")
    assert status == 0
    assert "## Counting" in printed
    assert "| rounds |       7 |" in printed
    record = read_record(tmp_path)
    assert record["sections"] == {"counting": [{"rounds": 7}]}
    assert record["environment"]["libraries"]["jax"]
    [page] = tmp_path.glob("*.md")
    assert page.read_text().strip() == printed.strip()


def test_without_peers_it_names_the_extra_and_measures_jaxparse(run, tmp_path, monkeypatch):
    monkeypatch.setattr(_speed, "WORKLOADS", [Workload("non-projective", "decode", 64, 40)])
    status, printed, _ = run("--only speed --trial --rounds 1")
    assert status == 0
    assert "SuPar (not installed)" in printed
    assert "[benchmark]" in printed
    assert "This is a trial" in printed
    [figures] = read_record(tmp_path)["sections"]["speed"]
    assert list(figures["seconds"]) == ["jaxparse", "jaxparse, scan"]
    assert f" {figures['sentences']} x {figures['words']} |" in printed


def test_a_disagreement_fails_the_run_and_keeps_earlier_sections(run, tmp_path):
    status, _, errors = run("--only counting disagreeing")
    assert status == 1
    assert "error: the trees differ" in errors
    assert list(read_record(tmp_path)["sections"]) == ["counting"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [("--only sped", "any of speed, "), ("--only counting --rounds 0", "at least 1")],
)
def test_bad_options_are_refused(run, tmp_path, arguments, message):
    status, _, errors = run(arguments)
    assert status == 1
    assert message in errors
    assert not list(tmp_path.iterdir())


def test_an_unusable_folder_is_refused_before_measuring(run, tmp_path):
    (tmp_path / "file").write_text("kept")
    status, printed, errors = run("--only counting", out=tmp_path / "file")
    assert (status, printed) == (1, "")
    assert "cannot write to --out" in errors
    assert (tmp_path / "file").read_text() == "kept"


@pytest.mark.slow
def test_a_trial_of_every_section(tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")  # It times nothing that matters.
    command = ["-m", "experiments.benchmark", "--trial", "--rounds", "1"]
    root = Path(__file__).parents[3]
    subprocess.run([sys.executable, *command, "--out", tmp_path], cwd=root, check=True)
    sections = read_record(tmp_path)["sections"]
    assert list(sections) == list(_command.SECTIONS)
    assert {"lstm2-fo", "lstm2-so"} <= {row["step"] for row in sections["training"]}
