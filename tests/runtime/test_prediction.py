import itertools
import os
from types import SimpleNamespace

import jax
import numpy as np
import pytest

import jaxparse
from jaxparse._model.heads.base import Request
from jaxparse._model.prediction import BEST_TREE, Predictor
from jaxparse._runtime.dispatch import Queue
from jaxparse._runtime.hardware import batch_tokens, batches_of
from jaxparse.decoders import available_backends
from jaxparse.features._batches import Example
from jaxparse.features._packing import SLOTS, Packed, fill_rows, pack
from tests.support import (
    new_stage,
    params_of,
    parser_of,
    predictor_of,
    sample,
    tagged,
    tiny,
    untrained,
)


def trees(sentences):
    return [(sentence.heads, sentence.labels) for sentence in sentences]


def test_pruning_follows_a_sentences_own_length():
    stage, _ = new_stage(tiny("sparse-so", "decoder.exact_up_to=10"), sample("train"))
    sentences = sample("train")
    predictor = Predictor(stage)
    pruned = {
        len(sentences[index]): stage.heads[0].search.is_pruned(batch().mask.shape[1] - 1)
        for shape in predictor._shapes(predictor.queries(sentences, BEST_TREE), BEST_TREE)
        for members, batch in shape.batches
        for index in members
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
    predictor.step = lambda request: SimpleNamespace(prepare=lambda *_, **__: lambda: run)
    return parser_of((predictor, params_of(parser)))


class Late:
    """A result that notes when it is waited for."""

    def __init__(self, events, name):
        self.events, self.name = events, name
        events.append(f"start {name}")

    def block_until_ready(self):
        self.events.append(f"wait {self.name}")
        return self


def test_few_batches_wait_in_the_queue_and_a_large_one_runs_alone(monkeypatch):
    monkeypatch.setattr("jaxparse._runtime.dispatch.IN_FLIGHT", 2)
    monkeypatch.setattr("jaxparse._runtime.dispatch.cores", lambda: 2)
    queue, events = Queue(), []
    for name in "abcde":
        queue.start(Late, events, name, alone=name == "d")
    assert [each.item().name for each in queue] == list("abcde")
    assert ", ".join(events) == (
        "start a, start b, wait a, start c, wait b, wait c, start d, wait d, start e, wait e"
    )


def test_batches_over_the_budget_run_alone(trained, monkeypatch):
    monkeypatch.setattr("jaxparse._model.units.Units.packed_width", 0)
    monkeypatch.setattr("jaxparse._runtime.shapes.CELLS_A_TOKEN", 0)
    monkeypatch.setattr(Predictor, "_write", lambda _, batch, *__: [([s], {}) for s in batch[0]])
    events = []
    watched(trained.parser, lambda *_: Late(events, "")).parse(sample("test")[:6])
    assert events == ["start ", "wait "] * 6


@pytest.mark.parametrize("seed", range(5))
def test_packed_rows_hold_each_sentence_once_and_give_it_back(seed):
    rng = np.random.default_rng(seed)
    lengths = dict(enumerate(rng.choice([1, 1, 2, 5, 20, 62, 63], 40).tolist()))
    rows = fill_rows(lengths, 63)
    assert sorted(itertools.chain(*rows)) == list(lengths)
    examples = {i: Example(n, rng.integers(1, 99, n + 1, np.int32)) for i, n in lengths.items()}
    packed = pack([[examples[i] for i in row] for row in rows], 40, 63)
    values, arcs = packed.rows.arrays, rng.random((40, 64, 64), np.float32)
    split, blocks = np.asarray(packed.split(values)), np.asarray(packed.split_arcs(arcs))
    for at, row in enumerate(rows):
        for slot, index in enumerate(row):
            start, size = packed.starts[at, slot], lengths[index] + 1
            own, block = slice(start, start + size), blocks[at * SLOTS + slot, :size, :size]
            assert start == 0 or not packed.rows.mask[at, start - 1]
            np.testing.assert_equal(split[at * SLOTS + slot, :size], examples[index].arrays)
            np.testing.assert_equal(block, arcs[at, own, own])
    joined, _ = packed.join(packed.split(values))
    np.testing.assert_equal(np.where(packed.rows.mask, joined, 0), values)


@pytest.mark.skipif("native" not in available_backends(), reason="only the kernels pack")
def test_packing_changes_no_column_and_neighbours_change_no_bit(monkeypatch):
    recipe = tiny("default", "tagger.columns=xpos,feats,lemmas")
    predictor, params = untrained(recipe, sample("train"))._stages[0]
    request = Request(confidence=True, keep_annotated=True)
    texts = [
        tagged(s.forms, ["_"] * len(s), [s.heads[0], *"_" * (len(s) - 1)])
        for s in sample("test", longest=24)
    ]
    [shape] = predictor._shapes(predictor.queries(texts, request), request)
    assert isinstance(shape.batches[0].batch(), Packed)

    def parse(texts):
        """Without the confidences as text, and with the log-odds as computed."""
        results = predictor(params, texts, request)
        labels = [found["log_odds"]["label"].tolist() for _, found in results]
        heads = [found["log_odds"]["head"] for _, found in results]
        return [s.without_ratings() for [s], _ in results], labels, np.concatenate(heads)

    parsed, labels, confidences = parse(texts)
    alone = [parse([text]) for text in texts]
    assert [own for _, [own], _ in alone] == labels
    # A batch of one row may sum the marginals in another order.
    np.testing.assert_allclose(np.concatenate([each[2] for each in alone]), confidences, atol=1e-6)
    monkeypatch.setattr("jaxparse._model.units.Units.packed_width", 0)
    monkeypatch.setattr("jaxparse._model.units.Units.widths", (24,))
    padded, _, padded_confidences = parse(texts)
    assert padded == parsed
    np.testing.assert_allclose(padded_confidences, confidences, atol=1e-3, rtol=1e-3)


def failing_above(tokens, parser, sizes):
    """The parser on a device with room for batches of so many tokens."""
    step = predictor_of(parser).step(BEST_TREE)

    def run(params, batch):
        sizes.append(getattr(batch, "rows", batch).mask.size // jax.local_device_count())
        if sizes[-1] > tokens:
            raise RuntimeError("RESOURCE_EXHAUSTED: Out of memory while trying to allocate")
        return step(params, batch)

    return watched(parser, run)


def test_batches_are_halved_until_they_fit_and_then_stay_so(trained):
    sentences, sizes = sample("test", longest=8) * 20, []
    parser = failing_above(600, trained.parser, sizes)
    predictor_of(parser).batch_tokens = 4096
    assert trees(parser.parse(sentences)) == trees(trained.parser.parse(sentences))
    assert (sizes[0] >= 4096, predictor_of(parser).batch_tokens) == (True, 512)


def test_a_sentence_that_never_fits_is_an_error_and_slows_no_later_call(trained):
    parser = failing_above(0, trained.parser, [])
    with pytest.raises(jaxparse.JaxparseError, match="out of memory; lower decoder"):
        parser.parse(sample("test")[:1])
    assert predictor_of(parser).batch_tokens is None


@pytest.mark.parametrize(("gigabytes", "tokens"), [(None, 300), (6, 4096), (80, 16384)])
def test_an_accelerators_memory_sizes_its_batches(monkeypatch, gigabytes, tokens):
    device = SimpleNamespace(memory_stats=lambda: gigabytes and {"bytes_limit": gigabytes * 10**9})
    monkeypatch.setattr(jax, "local_devices", lambda: [device])
    assert batch_tokens(on_cpu=300) == tokens


def test_an_accelerator_has_few_widths_and_a_small_batch_for_few_sentences(monkeypatch):
    predictor = Predictor(new_stage(tiny("sparse-fo"), sample("train"))[0])
    predictor.devices.count = 1
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")

    def shapes(lengths):
        queries = [Example(length, np.zeros(length + 1)) for length in lengths]
        with batches_of(2**14):
            planned = list(predictor._shapes(queries, BEST_TREE))
        return [shape.batches[0].batch().mask.shape for shape in planned]

    assert (shapes([5]), shapes([5] * 65)) == ([(64, 17)], [(1024, 17)])
    assert [size - 1 for _, size in shapes(range(1, 1025))] == [2**n for n in range(4, 11)]


def test_the_flag_sets_the_size_of_batches(trained, run, monkeypatch):
    sizes = []
    monkeypatch.setattr(
        "jaxparse._model.prediction.shapes", lambda *_: sizes.append(batch_tokens(1)) or ()
    )
    assert run("parse", trained.folder, os.devnull, "--batch-tokens 2048").status == 0
    assert set(sizes) == {2048}
    assert "from 1 to" in run("parse", trained.folder, os.devnull, "--batch-tokens 0").err
