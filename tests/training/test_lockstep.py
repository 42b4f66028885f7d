"""Runs that take their steps in one program train as they do alone."""

import functools
import signal
from types import SimpleNamespace

import jax
import numpy as np
import pytest

import jaxparse
from jaxparse import JaxparseError, Parser
from jaxparse._training import lockstep, shared_step, turns
from jaxparse._training.fitting import make_batches
from jaxparse._training.loop import Loop
from jaxparse._training.shared_step import Replicate, SharedStep, steps_of_all
from jaxparse._training.step import Trainer
from jaxparse._training.turns import current_turn
from tests.pipeline.toy import tiny_pipeline, toy
from tests.stages.exporting import assert_lowers
from tests.support import chinese, dropout, new_stage, sample, tiny, weights

SENTENCES, DEV = sample("train", longest=9), sample("dev")[:4]
SMALL = "training.batch_size=3", "training.steps_per_dispatch=2", "training.buckets=2"
RECIPE = tiny(
    "lstm1-fo", *SMALL, "encoder.dropout=0.2", "embeddings.word_dropout=1", "training.epochs=4"
).override({"training": {"decay": 0.5, "decay_patience": 1, "patience": 2}})
# Two seeds of one sample, and a smaller sample with other words, tags, labels and lengths.
RUNS = {"a": (0, SENTENCES[:14]), "b": (1, SENTENCES[:14]), "c": (0, SENTENCES[14:21])}


def job(seed, sentences, recipe=RECIPE, dev=None, **options):
    seeded = recipe.override({"training.seed": seed})
    return functools.partial(jaxparse.train, seeded, sentences, dev, **options)


def jobs(out=None, **options):
    return {name: job(*run, out=out and out / name, **options) for name, run in RUNS.items()}


def losses(result):
    if isinstance(result, Exception):
        raise result
    return [epoch.loss for epoch in result.summary.epochs]


def assert_same(found, expected, rtol=1e-5):
    np.testing.assert_allclose(losses(found), losses(expected), rtol=rtol)
    for ours, theirs in zip(weights(found.parser), weights(expected.parser), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=2e-3)


@pytest.fixture(scope="module", autouse=True)
def _trace_once():
    programs = {}

    def program(function, key, **options):
        return programs.setdefault(key, make(function, key, **options))

    with pytest.MonkeyPatch.context() as patch:
        make = shared_step.Program
        patch.setattr(shared_step, "Program", program)
        yield


@pytest.fixture(scope="module")
def unbroken():
    return jaxparse.train_in_lockstep(jobs())


def test_seeds_and_samples_have_the_losses_and_weights_that_they_have_alone(unbroken):
    assert len(unbroken["c"].parser.labels) < len(unbroken["a"].parser.labels)
    for name in "bc":
        alone = job(*RUNS[name], RECIPE.override(["training.steps_per_dispatch=1"]))()
        assert_same(unbroken[name], alone)
        assert (unbroken[name].summary.lockstep, alone.summary.lockstep) == (3, 1)
    assert losses(unbroken["a"]) != losses(unbroken["b"])


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_every_run_before_it_acts(unbroken, tmp_path, monkeypatch, capsys, number):
    step, calls, saved = SharedStep.__call__, iter(range(99)), []

    def interrupted(*given):
        if next(calls) == 3:
            signal.raise_signal(number)
        return step(*given)

    def handler(*_):
        saved.extend(Parser.load(tmp_path / name) for name in RUNS)
        if number == signal.SIGINT:  # After the other signal, the runs go on.
            raise KeyboardInterrupt

    monkeypatch.setattr(SharedStep, "__call__", interrupted)
    before = signal.signal(number, handler)
    try:
        if number == signal.SIGINT:
            with pytest.raises(KeyboardInterrupt):
                jaxparse.train_in_lockstep(jobs(tmp_path))
        results = jaxparse.train_in_lockstep(jobs(tmp_path))
        assert signal.getsignal(number) is handler
    finally:
        signal.signal(number, before)
    assert len(saved) == len(RUNS)
    for name, result in results.items():
        assert_same(result, unbroken[name])
    log = capsys.readouterr().err
    assert ("b   resuming in epoch 2, after 2 of its" in log) == (number == signal.SIGINT)


def test_runs_that_diverge_or_never_start_leave_the_others_whole(unbroken, monkeypatch):
    end_epoch = Loop._end_epoch

    def spoiled(loop):
        if current_turn().name == "a":
            params = jax.tree.map(lambda array: array * np.nan, loop.state.params)
            loop.state = loop.state._replace(params=params)
        return end_epoch(loop)

    monkeypatch.setattr(Loop, "_end_epoch", spoiled)
    results = jaxparse.train_in_lockstep({"empty": job(0, []), **jobs()})
    for name, cause in [("empty", "found no sentences"), ("a", "epoch 2 diverged")]:
        with pytest.raises(JaxparseError, match=cause):
            losses(results[name])
    for name in "bc":
        assert_same(results[name], unbroken[name])


def test_each_run_decays_its_rate_and_stops_by_its_own_dev_scores(unbroken, monkeypatch):
    scores = {"a": iter([1, 2, 3, 4]), "b": iter([3, 2, 1]), "c": iter([1, 2, 3, 4])}
    monkeypatch.setattr("jaxparse._training.early_stopping.FEWEST_STALLED_STEPS", 0)
    for name, stand_in in [
        ("measure", lambda *_: {"uas": next(scores[current_turn().name]), "las": 0}),
        ("compile", lambda *_: None),
        ("calibrate", lambda *_: {}),
    ]:
        monkeypatch.setattr(f"jaxparse._training.dev.DevSet.{name}", stand_in)
    results = jaxparse.train_in_lockstep(jobs(dev=DEV))
    *before, decayed = losses(results["b"])
    assert before == pytest.approx(losses(unbroken["b"])[:2])
    assert decayed != pytest.approx(losses(unbroken["b"])[2], rel=1e-4)
    assert results["b"].summary.best_epoch == 1
    for name in "ac":
        assert_same(results[name], unbroken[name])


def test_a_run_is_charged_its_share_of_the_steps_and_none_of_the_others_work(monkeypatch):
    spent = []

    def step(shared, asked):
        spent.append(10)
        return {index: each.state for index, each in asked.items()}

    monkeypatch.setattr(lockstep, "_step", step)
    for module in (lockstep, turns):
        monkeypatch.setattr(module, "time", SimpleNamespace(perf_counter=lambda: sum(spent)))
    busy = job(*RUNS["a"], on_epoch=lambda _: spent.append(100))
    results = jaxparse.train_in_lockstep({"a": busy, "b": job(*RUNS["b"])}).values()
    # An epoch has three dispatches.
    assert {epoch.seconds for result in results for epoch in result.summary.epochs} == {15}
    assert [result.seconds for result in results] == [460, 60]


def test_a_program_that_is_too_large_fails_its_runs_with_advice(monkeypatch):
    def exhausted(*_):
        raise RuntimeError("RESOURCE_EXHAUSTED")

    monkeypatch.setattr(SharedStep, "__call__", exhausted)
    errors = jaxparse.train_in_lockstep({name: job(*RUNS[name]) for name in "ab"}).values()
    assert list(map(str, errors)) == ["out of memory; train fewer runs in lockstep"] * 2


@pytest.mark.parametrize(
    "name",
    [
        "lstm1-fo",
        *(pytest.param(name, marks=pytest.mark.slow) for name in ("lstm2-so", "sparse-so")),
    ],
)
def test_the_shared_step_is_batched_and_lowers_for_accelerators(name):
    replicates, batches = [], {}
    for index, (_, sentences) in enumerate(RUNS.values()):
        stage, _ = new_stage(tiny(name, "training.steps_per_dispatch=16"), sentences)
        trainer, (own, _) = Trainer(stage), make_batches(stage, stage.training_set(sentences))
        replicates.append(Replicate(stage, trainer.state_shapes(), own.shapes(trainer.rows)))
        batches[index] = list(own.shuffled(0, devices=trainer.rows))

    def loops(count):
        shared = SharedStep(replicates[:count])
        [given] = shared.dispatches({0: batches[0]})
        step = functools.partial(steps_of_all, shared.stage, shared.devices)
        program = assert_lowers(step, [each.state for each in replicates[:count]], given)
        return program.count("stablehlo.while")

    assert loops(3) == loops(1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "settings", "shares_samples"),
    [
        ("sparse-fo", [], True),
        ("sparse-so", [], True),
        # The longer sentences are pruned, and the shorter ones must not be.
        ("lstm2-so", ["decoder.exact_up_to=6", "decoder.candidates=2"], True),
        ("default", [*dropout(0.2), "training.micro_batches=2"], True),
        ("lstm2-transition", [], False),
        ("char-pointer", [], False),
        ("char-kurita", [], False),
    ],
)
def test_every_family_has_the_losses_that_it_has_alone(name, settings, shares_samples):
    recipe = tiny(name, *SMALL, "training.min_batches=1", *settings)
    sentences = chinese("train") if recipe.units == "characters" else SENTENCES
    runs = [(0, sentences[:14]), (1, sentences[:14])]
    if shares_samples:
        runs[1] = (1, sentences[8:] if name == "default" else sentences[14:21])
    results = jaxparse.train_in_lockstep({str(i): job(*run, recipe) for i, run in enumerate(runs)})
    alone = job(*runs[1], recipe.override(["training.steps_per_dispatch=1"]))()
    np.testing.assert_allclose(losses(results["1"]), losses(alone), rtol=1e-4)
    assert results["1"].summary.lockstep == 2


@pytest.mark.slow
def test_pipelines_share_each_stage_that_they_can():
    recipe, (first, second) = tiny_pipeline("training.epochs=1"), (toy(20), toy(12, seed=1))
    runs = {"a": (0, first), "b": (1, first), "c": (1, second)}
    results = jaxparse.train_in_lockstep({name: job(*run, recipe) for name, run in runs.items()})
    assert [result.summary.lockstep for result in results.values()] == [2, 2, 1]
    np.testing.assert_allclose(losses(results["b"]), losses(job(1, first, recipe)()), rtol=1e-4)
