import itertools
import threading
import time
from types import SimpleNamespace

import jax
import pytest

import jaxparse
from jaxparse._runtime.prediction import BEST_TREE, MOST_THREADS, Predictor
from jaxparse._stages import new_stage
from tests.support import params_of, predictor_of, sample, tagged, tiny


def trees(sentences):
    return [(sentence.heads, sentence.labels) for sentence in sentences]


def test_pruning_follows_a_sentences_own_length():
    stage, _ = new_stage(tiny("sparse-so", "decoder.exact_up_to=10"), sample("train"))
    sentences = sample("train")
    predictor = Predictor(stage)
    buckets = predictor.buckets(predictor.queries(sentences, BEST_TREE), BEST_TREE)
    pruned = {
        len(sentences[index]): stage.heads[0].search.is_pruned(bucket.width)
        for bucket in buckets
        for index in bucket.members
    }
    assert pruned == {len(s): len(s) > 10 for s in sentences}


def test_many_batches_come_back_in_order_and_compile_nothing_more(trained, caplog):
    sentences = sample("test")
    expected = trees(trained.parser.parse(sentences))
    with caplog.at_level("DEBUG", logger="jax._src.compiler"):
        assert trees(trained.parser.parse(sentences * 60)) == expected * 60
        assert not caplog.records
        jax.jit(lambda x: x + 1)(0)
        assert caplog.records


def watched(parser, run):
    """The parser, with `run` in place of its compiled programs."""
    predictor = Predictor(predictor_of(parser).stage)
    lowered = SimpleNamespace(compile=lambda: run)
    predictor.step = lambda request: SimpleNamespace(lower=lambda *_: lowered)
    return jaxparse.Parser([(predictor, params_of(parser))])


def test_an_error_neither_waits_for_a_running_batch_nor_starts_the_rest(trained):
    release, calls, finished = threading.Event(), itertools.count(), []

    def run(params, batch):
        if 1 in batch.lengths:
            raise MemoryError
        next(calls)
        finished.append(release.wait(timeout=20))

    sentences = [tagged(["a"]), *[tagged(["a", "b"])] * 2000]
    with pytest.raises(jaxparse.JaxparseError, match="out of memory; lower decoder"):
        watched(trained.parser, run).parse(sentences)
    assert not finished
    release.set()
    assert next(calls) <= MOST_THREADS


def test_batches_over_the_budget_run_one_at_a_time(trained, monkeypatch):
    monkeypatch.setattr("jaxparse._runtime.prediction.CELLS", 1)
    monkeypatch.setattr("jaxparse._runtime.prediction._cores", lambda: 4)
    monkeypatch.setattr(Predictor, "_write", lambda _, s, *__: [s])
    running, were_alone = threading.Lock(), []

    def run(params, batch):
        were_alone.append(alone := running.acquire(blocking=False))
        time.sleep(0.01)
        if alone:
            running.release()

    watched(trained.parser, run).parse(sample("test")[:6])
    assert were_alone == [True] * 6
