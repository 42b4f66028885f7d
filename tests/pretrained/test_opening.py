"""Folders in every layout, a stand-in for the hub, and what is refused."""

import hashlib
import json
import shutil
import subprocess
import sys
import zlib
from types import SimpleNamespace
from unittest.mock import Mock

import huggingface_hub
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from huggingface_hub import constants, errors
from safetensors.numpy import load_file, save_file

from jaxparse._errors import JaxparseError
from jaxparse._model.pretrained import Encoder
from jaxparse._model.pretrained import encoder as opening
from jaxparse._runtime.cache import Store
from tests.pretrained.tiny import write_tiny_encoder

NAME, COMMIT = "someone/tiny", "c0" * 20


@pytest.fixture
def model(tmp_path):
    return write_tiny_encoder(tmp_path / "model")


def edit(path, **fields):
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


def rewrite(model, change):
    path = model / "model.safetensors"
    save_file(change({name: x.copy() for name, x in load_file(path).items()}), path)


def use_vocab_txt(model):
    vocabulary = json.loads((model / "tokenizer.json").read_bytes())["model"]["vocab"]
    lines = "".join(f"{piece}\n" for piece in sorted(vocabulary, key=vocabulary.get))
    (model / "vocab.txt").write_text(lines, encoding="utf-8")
    (model / "tokenizer.json").unlink()


def ids(model, *words):
    return Encoder.open(model).subwords([words])[0].ids.tolist()


def test_shards_with_old_names_and_no_prefix(model):
    expected, files = Encoder.open(model).weights(), {}
    for index, (name, tensor) in enumerate(load_file(model / "model.safetensors").items()):
        name = name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta")
        files.setdefault(f"{index % 2}.safetensors", {})[name.removeprefix("bert.")] = tensor
    for file, tensors in files.items():
        save_file(tensors, model / file)
    index = {"weight_map": {name: file for file in files for name in files[file]}}
    (model / "model.safetensors.index.json").write_text(json.dumps(index))
    (model / "model.safetensors").unlink()
    jax.tree.map(np.testing.assert_array_equal, Encoder.open(model).weights(), expected)


@pytest.mark.parametrize("dtype", [np.float16, jnp.bfloat16])
def test_half_precision_files(model, dtype):
    def read():
        encoder = Encoder.open(model)
        return encoder.weights(), encoder.frozen_states(encoder.subwords([["Hon"]]), groups=1)

    rewrite(model, lambda tensors: jax.tree.map(lambda x: x.astype(dtype), tensors))
    half = read()
    rewrite(model, lambda tensors: jax.tree.map(lambda x: x.astype(np.float32), tensors))
    jax.tree.map(np.testing.assert_array_equal, half, read())


def test_vocab_txt_follows_the_tokenizer_config(model):
    cased, uncased = ids(model, "Hon", "我们", "[SEP]"), ids(model, "hon", "laser")
    use_vocab_txt(model)
    assert ids(model, "Hon", "läser") == uncased
    fingerprint = Encoder.open(model).fingerprint
    (model / "tokenizer_config.json").write_text('{"do_lower_case": false}')
    assert ids(model, "Hon", "我们", "[SEP]") == cased
    assert Encoder.open(model).fingerprint != fingerprint
    edit(model / "tokenizer_config.json", tokenizer_class="BertJapaneseTokenizer")
    with pytest.raises(JaxparseError, match="BertJapaneseTokenizer"):
        Encoder.open(model)


def test_a_tokenizer_class_that_only_the_config_names_is_checked(model):
    use_vocab_txt(model)
    edit(model / "config.json", tokenizer_class="BertJapaneseTokenizer")
    with pytest.raises(JaxparseError, match="BertJapaneseTokenizer"):
        Encoder.open(model)


@pytest.mark.parametrize(
    ("files", "strip_accents", "expected"),
    [
        ({"do_lower_case": False}, False, ["på", "här"]),
        ({"do_lower_case": False}, True, ["pa", "har"]),
        ({"do_lower_case": False, "strip_accents": False}, True, ["på", "här"]),
        ({"do_lower_case": True}, False, ["pa", "har"]),
    ],
)
def test_matching_the_case_keeps_accents(model, files, strip_accents, expected):
    use_vocab_txt(model)
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "på", "här", "pa", "har"]
    (model / "vocab.txt").write_text("\n".join(pieces), encoding="utf-8")
    (model / "tokenizer_config.json").write_text(json.dumps(files))
    encoder = Encoder.open(model, match_case=True, strip_accents=strip_accents)
    assert [pieces[i - 1] for i in encoder.subwords([["På", "här"]])[0].ids] == expected


def test_text_is_put_in_lower_case_only_for_a_vocabulary_without_capitals(model):
    def matched(*words):
        return Encoder.open(model, match_case=True).subwords([words])[0].ids.tolist()

    assert matched("JAX") == ids(model, "JAX") != ids(model, "jax")
    description = json.loads((model / "tokenizer.json").read_bytes())["model"]
    kept = {p: i for p, i in description["vocab"].items() if i < 5 or p == p.lower()}
    edit(model / "tokenizer.json", model=description | {"vocab": kept})
    assert ids(model, "JAX") == [kept["[UNK]"] + 1]
    assert matched("JAX", "我") == ids(model, "jax", "我")
    assert Encoder.open(model, match_case=True).fingerprint == Encoder.open(model).fingerprint


def test_large_weights_are_read_for_the_fingerprint_only_when_they_have_changed(
    model, tmp_path_factory, monkeypatch
):
    expected, read = Encoder.open(model).fingerprint, Mock(wraps=opening._read_crc)
    store = Store(tmp_path_factory.mktemp("cache"), 2**20)
    monkeypatch.setattr(opening, "active_store", lambda: store)
    monkeypatch.setattr(opening, "LARGE_FILE", 5000)
    monkeypatch.setattr(opening, "_read_crc", read)
    assert [Encoder.open(model).fingerprint for _ in range(2)] == [expected] * 2
    assert [call.args[0].name for call in read.call_args_list].count("model.safetensors") == 1
    rewrite(model, lambda tensors: jax.tree.map(np.negative, tensors))
    assert Encoder.open(model).fingerprint != expected


@pytest.mark.parametrize("file", ["config.json", "tokenizer.json", "model.safetensors"])
def test_a_change_to_any_file_makes_a_different_encoder(model, file):
    fingerprint = Encoder.open(model).fingerprint
    assert Encoder.open(model, fingerprint=fingerprint).revision is None
    content = (model / file).read_bytes()
    changed = content + b" " if file.endswith("json") else content[:-1] + bytes([content[-1] ^ 1])
    (model / file).write_bytes(changed)
    with pytest.raises(JaxparseError, match="different encoder"):
        Encoder.open(model, fingerprint=fingerprint)


def test_the_fingerprint_that_checkpoints_record_keeps_its_definition(model):
    tokenizer = (model / "tokenizer.json").read_bytes() + b"[false, null, true]"
    parts = [hashlib.sha256(tokenizer).digest()]
    for file in ("config.json", "model.safetensors"):
        parts.append(zlib.crc32((model / file).read_bytes()).to_bytes(4, "big"))
    assert Encoder.open(model).fingerprint == hashlib.sha256(b"".join(parts)).hexdigest()[:32]


@pytest.mark.parametrize("file", ["config.json", "tokenizer.json", "model.safetensors"])
def test_truncated_and_missing_files(model, file):
    content = (model / file).read_bytes()
    for size in (len(content) - 9, 0):
        (model / file).write_bytes(content[:size])
        with pytest.raises(JaxparseError, match=f"{file} is damaged"):
            Encoder.open(model)
    (model / file).unlink()
    with pytest.raises(JaxparseError, match=f"has (no|neither) {file}"):
        Encoder.open(model)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"model_type": "deberta-v2"}, "architecture 'deberta-v2'"),
        ({"hidden_act": "relu"}, "hidden_act is 'relu'"),
        ({"position_embedding_type": "relative_key"}, "position_embedding_type is 'relative_key'"),
        ({"is_decoder": True}, "is_decoder is True"),
        ({"hidden_size": "big"}, "hidden_size is 'big'"),
        ({"num_attention_heads": 3}, "does not divide"),
        ({"num_hidden_layers": 5}, "lack encoder.layer.4"),
        ({"intermediate_size": 8}, r"of shape \(8, 16\), got \(24, 16\)"),
        ({"vocab_size": 9}, "but its model only 9"),
    ],
)
def test_unsupported_configurations(model, fields, message):
    edit(model / "config.json", **fields)
    with pytest.raises(JaxparseError, match=message):
        Encoder.open(model)


def test_a_missing_folder(tmp_path):
    with pytest.raises(JaxparseError, match="no such folder"):
        Encoder.open(tmp_path / "absent")


def test_without_the_extra():
    code = (
        "import sys; sys.modules.update(dict.fromkeys("
        "['huggingface_hub', 'safetensors', 'tokenizers', 'torch', 'transformers']));"
        "from jaxparse._model.pretrained import Encoder; Encoder.open('.')"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "JaxparseError: pretrained encoders need" in result.stderr
    assert "jaxparse[pretrained]" in result.stderr


@pytest.fixture
def hub(model, tmp_path, monkeypatch):
    """Serves `model` as NAME. Downloads are pretended, and the cache is read by the real client."""
    stored = tmp_path / "cache" / "models--someone--tiny"
    state = SimpleNamespace(requests=[], error=None)

    def download(name, filename, *, revision):
        state.requests.append(filename)
        if state.error:
            raise state.error
        if not (model / filename).exists():
            raise errors.EntryNotFoundError(filename)
        for folder in (stored / "refs", stored / "snapshots" / COMMIT):
            folder.mkdir(parents=True, exist_ok=True)
        (stored / "refs" / "main").write_text(COMMIT)
        return shutil.copy(model / filename, stored / "snapshots" / COMMIT)

    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(stored.parent))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    return state


def test_a_cached_revision_needs_no_network_and_equals_a_folder(hub, model):
    fingerprint = Encoder.open(model).fingerprint
    assert Encoder.open(NAME, revision=COMMIT, fingerprint=fingerprint).revision == COMMIT
    hub.requests.clear()
    assert Encoder.open(NAME, revision=COMMIT).fingerprint == fingerprint
    assert hub.requests == []


def test_without_a_network_only_cached_models_open(hub):
    offline = hub.error = errors.LocalEntryNotFoundError("offline")
    with pytest.raises(JaxparseError, match="cannot be reached"):
        Encoder.open(NAME)
    hub.error = None
    Encoder.open(NAME)
    hub.error = offline
    assert Encoder.open(NAME).revision == COMMIT


def test_another_architecture_is_refused_before_its_weights_are_fetched(hub, model):
    edit(model / "config.json", model_type="gpt2")
    with pytest.raises(JaxparseError, match="architecture 'gpt2'"):
        Encoder.open(NAME)
    assert set(hub.requests) == {"config.json"}


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        (errors.RepositoryNotFoundError, "neither a folder nor a model"),
        (errors.RevisionNotFoundError, "has no revision v2"),
        (errors.GatedRepoError, "is gated"),
        (ConnectionResetError, "cannot download config.json"),
    ],
)
def test_the_hubs_refusals(hub, kind, message):
    # The constructors differ between releases, and want an HTTP response.
    hub.error = kind.__new__(kind)
    with pytest.raises(JaxparseError, match=message):
        Encoder.open(NAME, revision="v2")
