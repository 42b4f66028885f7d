"""The grid with real training."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import jaxparse
from experiments._papers import study as paper
from experiments._running.datasets import sample_treebank
from experiments._running.records import read_records
from jaxparse import evaluation, treebank


@pytest.mark.as_users
def test_one_run_leaves_a_checkpoint_that_gives_its_recorded_score(run_grid, out, records):
    result = run_grid("--recipes sparse-fo --epochs 1 --set encoder.hash_bits=16")
    assert result.status == 0, result.stderr
    [record] = records()
    assert record.training.sentences == 150
    assert record.test.uas > 50
    assert record.dev.uas == pytest.approx(record.training.epochs[0]["dev_uas"])
    assert f"{record.test.uas:.2f}" in result.stdout
    assert (out / "report" / "figure2.png").read_bytes().startswith(b"\x89PNG")

    gold = list(treebank.read(sample_treebank("en_sample").test[0]))
    [checkpoint] = (out / "checkpoints").iterdir()
    [predictions] = (out / "predictions").iterdir()
    assert jaxparse.Parser.load(checkpoint).parse(gold) == list(treebank.read(predictions))
    assert evaluation.score(gold, treebank.read(predictions)).las == record.test.las


def start_grid(folder, *arguments):
    return subprocess.Popen(
        [sys.executable, "-m", "experiments.grid", *arguments],
        cwd=folder,
        env=os.environ
        | {"PYTHONPATH": os.pathsep.join([str(Path(__file__).parents[2]), *sys.path])},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


@pytest.mark.slow
@pytest.mark.usefixtures("_ctrl_c")
@pytest.mark.parametrize("delay", [1, 3, 6])
def test_ctrl_c_during_training_exits_cleanly(tmp_path, offline, delay):
    with start_grid(tmp_path, "--recipes", "sparse-fo", "--epochs", "10000") as grid:
        next(line for line in grid.stderr if "training on" in line)
        time.sleep(delay)
        grid.send_signal(signal.SIGINT)
        _, stderr = grid.communicate()
    assert grid.returncode == 130, stderr
    assert "Traceback" not in stderr


@pytest.mark.slow
@pytest.mark.as_users
def test_the_command_with_no_arguments_trains_the_six_systems(tmp_path, offline):
    with start_grid(tmp_path) as grid:
        stdout, stderr = grid.communicate()
    assert grid.returncode == 0, stderr
    assert "sample figures" in stdout
    records = read_records(tmp_path / "runs" / "grid" / "records").values()
    uas = {record.configuration.recipe["name"]: record.test.uas for record in records}
    assert set(uas) == set(paper.SYSTEMS)
    assert min(uas.values()) > 50
    assert (tmp_path / "runs" / "grid" / "report" / "figure4.png").exists()
