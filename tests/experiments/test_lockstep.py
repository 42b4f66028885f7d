"""Which runs of a grid train in lockstep, and what they leave."""

import jax
import pytest

import jaxparse
from experiments._running.records import read_records


@pytest.fixture
def groups(trainer, monkeypatch):
    """The recipes and the sizes of the runs in each lockstep."""
    found, train_in_lockstep = [], jaxparse.train_in_lockstep

    def watched(jobs):
        trainer.take()
        train_in_lockstep(jobs)
        found.append([(call.recipe.name, len(call.train)) for call in trainer.take()])

    monkeypatch.setitem(vars(jaxparse), "train_in_lockstep", watched)
    return found


@pytest.mark.parametrize(
    ("backend", "flags", "whole", "halves"),
    [("cpu", "", [], []), ("gpu", "", [2], [4]), ("cpu", "--lockstep 3", [2], [3])],
)
def test_an_accelerator_trains_a_systems_seeds_and_samples_in_lockstep(
    run_grid, groups, data, records, monkeypatch, backend, flags, whole, halves
):
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    grid = "--recipes lstm1-fo sparse-fo --seeds 2 --sizes 1 0.5 --samples 2"
    assert run_grid("--data", data, grid, flags).status == 0
    assert groups == [
        [(name, sentences)] * count
        for sentences, counts in [(40, whole), (20, halves)]
        for count in counts
        for name in ("lstm1-fo", "sparse-fo")
    ]
    assert len(records()) == 12


def test_failures_in_lockstep_are_reported_and_tried_again(run_grid, trainer, data, records):
    grid = "--data", data, "--recipes lstm1-fo sparse-fo --folds 2 --lockstep 2"
    trainer.errors["lstm1-fo"] = jaxparse.JaxparseError("diverged")
    result = run_grid(*grid)
    assert (result.status, len(records())) == (1, 2)
    assert "[2/4] Failed: lstm1-fo on toy, fold 1: diverged" in result.stderr
    trainer.errors.clear()
    assert (run_grid(*grid).status, len(records())) == (0, 4)


@pytest.mark.slow
@pytest.mark.usefixtures("no_drawing")
def test_records_made_in_lockstep_are_those_made_alone(run_grid, out):
    grid = "--recipes sparse-fo --epochs 2 --set encoder.hash_bits=16 --sizes 0.1 --samples 2"
    assert run_grid(grid, "--lockstep 2").status == 0
    shared = read_records(out / "records")
    assert "Skipping 2 of 2 runs" in run_grid(grid).stderr
    assert run_grid(grid, "--force").status == 0
    alone = read_records(out / "records")
    assert shared.keys() == alone.keys()
    for path, record in shared.items():
        ours, theirs = record.training, alone[path].training
        assert (ours.lockstep, theirs.lockstep) == (2, 1)
        expected = [epoch["loss"] for epoch in theirs.epochs]
        assert [epoch["loss"] for epoch in ours.epochs] == pytest.approx(expected, rel=1e-4)
        assert record.test.uas == pytest.approx(alone[path].test.uas, abs=0.5)
