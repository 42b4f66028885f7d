"""Windows, padding, groups and gradients of `TokenEncoder`, and the features that equal it."""

import errno
import functools
import mmap
import os

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from jaxparse._errors import JaxparseError
from jaxparse._model.pretrained import Encoder, storage
from jaxparse._model.pretrained.features import Extractor
from jaxparse._model.pretrained.packing import pack
from jaxparse._runtime.hardware import batches_of
from jaxparse.decoders import available_backends
from jaxparse.nn._dropout import SEEDS
from jaxparse.nn._transformer import Subwords, TokenEncoder
from tests.pretrained.tiny import HIDDEN, LAYERS, write_tiny_encoder

WINDOW = 8


@pytest.fixture(scope="module")
def narrow(tmp_path_factory):
    return Encoder.open(write_tiny_encoder(tmp_path_factory.mktemp("narrow"), window=WINDOW))


@functools.partial(jax.jit, static_argnums=0)
def apply(model, params, subwords):
    return model.apply({"params": params}, subwords, training=False)


def run(encoder, subwords, groups=2):
    model = TokenEncoder(encoder.config, groups)
    return np.asarray(apply(model, encoder.weights(), subwords))


def features(encoder, sentences, **options):
    return [each.groups for each in encoder.frozen_states(sentences, groups=2, **options)]


def piecewise(ids):
    """A sentence whose every piece is a token."""
    spans = [(0, 0), *((index, index + 1) for index in range(len(ids)))]
    return Subwords(np.array(ids, np.int32), np.array(spans, np.int32))


def random_ids(count):
    return np.random.default_rng(count).integers(6, 100, count)


def padded(sentences, width):
    def pad(*arrays):
        return np.stack(
            [np.pad(x, [(0, width - len(x))] + [(0, 0)] * (x.ndim - 1)) for x in arrays]
        )

    return jax.tree.map(pad, *sentences)


def test_a_long_sentence_is_read_in_overlapping_windows(narrow):
    ids = random_ids(23)
    states = run(narrow, piecewise(ids))[1:]
    for start, pieces in [
        (0, range(7)),
        (6, range(7, 13)),
        (12, range(13, 19)),
        (15, range(19, 23)),
    ]:
        alone = run(narrow, piecewise(ids[start : start + WINDOW]))[1:]
        np.testing.assert_allclose(states[pieces], alone[np.array(pieces) - start], atol=1e-5)


def test_padding_changes_nothing(narrow):
    sentences = [piecewise(random_ids(count)) for count in (0, 3, 8, 9, 23)]
    batch = run(narrow, jax.tree.map(lambda x: x[None], padded(sentences, 40)))[0]
    for sentence, row in zip(sentences, batch, strict=True):
        np.testing.assert_allclose(row[: len(sentence.spans)], run(narrow, sentence), atol=1e-5)
        assert not row[0].any()
        assert not row[len(sentence.spans) :].any()


def test_groups_and_tokens_are_means_of_layers_and_pieces(narrow):
    ids = random_ids(8)
    states = run(narrow, piecewise(ids), groups=LAYERS)[1:]
    groups = np.stack([states[:, :2].mean(axis=1), states[:, 2], states[:, 3]], axis=1)
    pooled = run(narrow, Subwords(ids, np.array([[0, 0], [0, 3], [2, 8]])), groups=3)
    expected = [groups[:3].mean(axis=0), groups[2:].mean(axis=0)]
    np.testing.assert_allclose(pooled[1:], expected, atol=1e-5)


def test_more_groups_than_layers_are_refused(narrow):
    with pytest.raises(ValueError, match="expected 1 to 4 groups of layers, got 5"):
        run(narrow, piecewise([7]), groups=5)


def test_the_weights_are_the_parameters_of_the_module(narrow):
    init = functools.partial(TokenEncoder(narrow.config, 2).init, training=False)
    params = jax.eval_shape(init, jax.random.key(0), piecewise([7]))["params"]
    describe = functools.partial(jax.tree.map, lambda x: (x.shape, x.dtype))
    assert describe(params) == describe(narrow.weights())


def test_training_drops_out_and_reaches_every_parameter_despite_empty_rows(narrow):
    model = TokenEncoder(narrow.config, 2)
    batch = padded([piecewise(random_ids(12)), piecewise([])], 16)

    @jax.jit
    @jax.value_and_grad
    def loss(params, key):
        return jnp.sin(model.apply({"params": params}, batch, training=True, rngs=key)).sum()

    (first, gradients), (second, _) = (
        loss(narrow.weights(), {"dropout": jax.random.key(seed)}) for seed in (0, 1)
    )
    assert first != second
    # Softmax ignores a constant, which is all that the keys' bias adds.
    assert np.isfinite(gradients["encoder"]["layers"]["key"].pop("bias")).all()
    assert all(np.isfinite(x).all() and x.any() for x in jax.tree.leaves(gradients))


def test_a_sentences_dropout_follows_from_its_own_seed(narrow):
    model, batch = TokenEncoder(narrow.config, 2), padded([piecewise(random_ids(12))] * 3, 16)
    variables = {"params": narrow.weights(), SEEDS: {"sentences": np.uint32([5, 6, 5])}}
    first, other, same = jax.jit(functools.partial(model.apply, training=True))(variables, batch)
    np.testing.assert_allclose(first, same, atol=1e-5)
    assert np.abs(first - other).max() > 0.1


def test_features_equal_the_module_and_are_the_same_in_any_company(narrow):
    sentences = narrow.subwords([["och"] * count + ["tidningar"] for count in (20, 0, 20, 1)])
    sentences += [piecewise(random_ids(5)[::step]) for step in (1, -1, 2) * 30] + [piecewise([])]
    found, expected = features(narrow, sentences), run(narrow, padded(sentences, 40))
    for sentence, actual, row in zip(sentences, found, expected, strict=True):
        assert actual.dtype == np.float16
        np.testing.assert_allclose(actual, row[: len(sentence.spans)], rtol=1e-3, atol=1e-4)
        np.testing.assert_array_equal(actual, features(narrow, [sentence])[0])
    assert features(narrow, []) == []
    with batches_of(1):
        np.testing.assert_allclose(features(narrow, sentences)[0], found[0], rtol=1e-3, atol=1e-4)


@pytest.mark.skipif("native" not in available_backends(), reason="int8 needs the kernels")
def test_int8_is_close_despite_a_huge_unit_and_the_same_in_any_company(tmp_path):
    path = write_tiny_encoder(tmp_path, window=WINDOW) / "model.safetensors"
    tensors = load_file(path)
    # As in XLM-R, one unit dwarfs the rest. The biases after it take it away again.
    tensors["bert.embeddings.LayerNorm.bias"][0] += 100
    tensors["bert.encoder.layer.0.attention.output.dense.bias"][0] -= 100
    for part in ("query", "key", "value"):
        name = f"bert.encoder.layer.0.attention.self.{part}"
        tensors[f"{name}.bias"] -= 100 * tensors[f"{name}.weight"][:, 0]
    save_file(tensors, path)
    encoder = Encoder.open(tmp_path)
    sentences = [piecewise(random_ids(count)) for count in (8, 3, 20)]
    exact, rough = (features(encoder, sentences, int8=int8) for int8 in (False, True))
    expected, found = (np.concatenate([x[1:] for x in xs], dtype=float) for xs in (exact, rough))
    error = np.linalg.norm(found - expected) / np.linalg.norm(expected - expected.mean(axis=0))
    assert 1e-3 < error < 0.04
    np.testing.assert_array_equal(features(encoder, sentences[1:2], int8=True)[0], rough[1])


def test_tokens_may_share_pieces_outnumber_them_and_span_windows(narrow):
    spans = [(0, 0), (0, 19), *((at // 8, at // 8 + 1 + at % 2) for at in range(150))]
    sentence = Subwords(random_ids(20).astype(np.int32), np.array(spans, np.int32))
    [found] = features(narrow, [sentence], slots=32)
    np.testing.assert_allclose(found, run(narrow, padded([sentence], 152))[0], rtol=1e-3, atol=1e-4)


def test_batches_are_halved_until_they_fit_in_memory(narrow, monkeypatch):
    sentences, sizes, run = [piecewise(random_ids(20))] * 9, [], Extractor._run
    expected = features(narrow, sentences)

    def run_within(most):
        def limited(self, windows, slots):
            sizes.append(slots)
            if slots > most:
                raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: no room")
            return run(self, windows, slots)

        monkeypatch.setattr(Extractor, "_run", limited)

    run_within(32)
    for _ in range(2):
        np.testing.assert_allclose(features(narrow, sentences, slots=128), expected, atol=2e-3)
    assert sizes == [128, 64, 32, 32]
    run_within(0)
    with pytest.raises(RuntimeError, match="no room"):
        features(narrow, sentences, slots=128)


@pytest.mark.parametrize(("mixed", "shapes"), [(False, 3), (True, 1)])
def test_batches_hold_every_window_once_in_few_shapes_with_little_padding(mixed, shapes):
    lengths = np.random.default_rng(0).gamma(3, 9, 2000).astype(int) + 2
    batches = list(pack(lengths.tolist(), 512, mixed=mixed))
    assert sorted(index for batch in batches for index in batch.members) == list(range(2000))
    for members, slots, layout in batches:
        assert np.trim_zeros(layout.lengths, "b").tolist() == lengths[members].tolist()
        assert layout.lengths.sum() <= slots
        assert layout.lengths.max() <= layout.width
    assert len({(b.slots, b.layout.width, len(b.layout.lengths)) for b in batches}) == shapes
    assert 512 * len(batches) < 1.1 * lengths.sum()


def test_the_lowest_layers_are_those_of_the_whole_encoder(tmp_path, narrow):
    lowest = Encoder.open(write_tiny_encoder(tmp_path, window=WINDOW), layers=2)
    sentence = piecewise(random_ids(8))
    expected = run(narrow, sentence, groups=LAYERS)[:, :2]
    np.testing.assert_allclose(features(lowest, [sentence])[0], expected, rtol=1e-3, atol=1e-4)
    assert lowest.fingerprint == narrow.fingerprint


def test_top_layers_go_on_from_the_stored_states_of_the_lower_ones(narrow):
    sentences = narrow.subwords([["Hon", "läser", "xyz"], []])
    lower = narrow.frozen_states(sentences, groups=2, frozen=1)
    found = apply(TokenEncoder(narrow.config, 2, frozen=1), narrow.weights(1), padded(lower, 12))
    np.testing.assert_allclose(found, run(narrow, padded(sentences, 12)), atol=5e-3)


def test_rematerialising_keeps_less_for_the_same_gradients(narrow):
    def backward(rematerialize):
        model = TokenEncoder(narrow.config, 2, rematerialize=rematerialize)

        def loss(params):
            batch, rngs = padded([piecewise(random_ids(40))], 41), {"dropout": jax.random.key(0)}
            return jnp.sin(model.apply({"params": params}, batch, training=True, rngs=rngs)).sum()

        kept = jax.eval_shape(lambda params: jax.vjp(loss, params)[1], narrow.weights())
        return sum(x.size for x in jax.tree.leaves(kept)), jax.jit(jax.grad(loss))(narrow.weights())

    (more, expected), (less, found) = backward(False), backward(True)
    assert less < more / 3
    jax.tree.map(functools.partial(np.testing.assert_allclose, atol=1e-4), found, expected)


@pytest.fixture
def on_disk(monkeypatch, tmp_path):
    monkeypatch.setattr(storage, "MOST_BYTES_IN_MEMORY", 0)
    monkeypatch.setattr(storage, "_temporary_folder", lambda: str(tmp_path))
    return tmp_path


def test_large_results_are_views_of_a_nameless_file(on_disk):
    arrays = [np.full((length, 2, HIDDEN), length) for length in (3, 1, 2)]
    stored = storage.store(reversed(list(enumerate(arrays))), [3, 1, 2], (2, HIDDEN))
    for actual, expected in zip(stored, arrays, strict=True):
        np.testing.assert_array_equal(actual, expected)
        assert isinstance(actual.base.base.obj, mmap.mmap)
    assert not list(on_disk.iterdir())


def test_a_full_disk_is_reported(on_disk, monkeypatch):
    with pytest.raises(JaxparseError, match=r"No space left.*TMPDIR"):
        storage.store([], [2**60], (1,))

    def fill(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(storage, "_write", fill)
    with pytest.raises(JaxparseError, match=r"No space left.*TMPDIR"):
        storage.store([], [1], (1,))
