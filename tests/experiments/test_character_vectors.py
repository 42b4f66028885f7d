import numpy as np
import pytest

from experiments import character_vectors
from jaxparse.features._vectors import read_vectors
from tests.support import ROOT_FOLDER

safetensors = pytest.importorskip("safetensors.numpy")
tokenizers = pytest.importorskip("tokenizers")

MODEL = ROOT_FOLDER / "tests" / "checkpoints" / "encoder"


def test_the_vectors_are_the_main_components_of_the_characters_embeddings(tmp_path):
    out = tmp_path / "characters.vec"
    assert character_vectors.main([str(out), "--model", str(MODEL), "--size", "3"]) == 0
    characters, table = read_vectors(str(out), str, 10_000, ())
    pieces = tokenizers.Tokenizer.from_file(str(MODEL / "tokenizer.json")).get_vocab()
    assert set(characters) == {piece for piece in pieces if len(piece) == 1}

    tensors = safetensors.load_file(MODEL / "model.safetensors")
    [embeddings] = (array for name, array in tensors.items() if "word_embeddings" in name)
    rows = embeddings[[pieces[character] for character in characters]]
    expected = rows @ np.linalg.eigh(np.cov(rows.T)).eigenvectors[:, ::-1]
    for found, component in zip(table[-len(rows) :].T, expected.T[:3], strict=True):
        assert abs(np.corrcoef(found, component)[0, 1]) > 0.999


def test_a_mistake_is_named(tmp_path, capsys):
    for model, size, message in [
        (MODEL, 10_000, "--size must be"),
        (tmp_path, 3, "tokenizer.json"),
    ]:
        flags = ["--model", str(model), "--size", str(size)]
        assert character_vectors.main([str(tmp_path / "out"), *flags]) == 1
        assert message in capsys.readouterr().err
