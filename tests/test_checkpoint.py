import asyncio
import gc
import json
import os
import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import jax
import numpy as np
import pytest

from jaxparse import JaxparseError, Parser
from jaxparse._checkpoint import arrays, loading
from jaxparse._checkpoint.manifest import read_manifest
from jaxparse._pretrained.encoder import LIBRARIES
from tests.support import chinese, sample, sample_path


@pytest.fixture
def folder(trained, tmp_path):
    return shutil.copytree(trained.folder, tmp_path / "moved 100% {ä}")


def edit(folder, change):
    manifest = json.loads((folder / "model.json").read_text())
    change(manifest)
    (folder / "model.json").write_text(json.dumps(manifest))


def assert_same_weights(first, second):
    jax.tree.map(np.testing.assert_array_equal, first, second)


def test_a_moved_checkpoint_loads_from_a_relative_path(trained, folder, monkeypatch):
    monkeypatch.chdir(folder.parent)
    parser = Parser.load(folder.name)
    assert parser.recipe == trained.parser.recipe
    assert_same_weights(parser._params, trained.parser._params)
    assert parser.parse(sample("test")) == trained.parser.parse(sample("test"))


def test_the_manifest_holds_the_versions_and_the_whole_recipe(trained):
    manifest = json.loads((trained.folder / "model.json").read_text())
    assert (manifest["format_version"], manifest["feature_hash_version"]) == (1, 1)
    assert manifest["recipe"] == trained.parser.recipe.model_dump(mode="json")


def test_no_file_names_the_folder_that_it_was_saved_in(trained):
    files = [path for path in trained.folder.rglob("*") if path.is_file()]
    assert not any(bytes(trained.folder) in path.read_bytes() for path in files)


@pytest.mark.slow
@pytest.mark.skipif(jax.default_backend() != "cpu", reason="compares with a run on CPU devices")
def test_it_loads_on_another_number_of_devices(trained):
    command = [sys.executable, "-m", "jaxparse", "parse", trained.folder, sample_path("test")]
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "3", "JAX_PLATFORMS": "cpu"}
    printed = subprocess.run(command, env=environment, capture_output=True, check=True).stdout
    parsed = trained.parser.parse(sample("test", longest=24))
    assert printed.decode() == "".join(sentence.to_conllu() for sentence in parsed)


def truncate(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def largest_file(folder):
    files = [path for path in folder.glob("weights-*/**/*") if path.is_file()]
    return max(files, key=lambda path: path.stat().st_size)


DAMAGE = {
    "no such folder": shutil.rmtree,
    "there is no model.json": lambda f: (f / "model.json").unlink(),
    "model.json is damaged": lambda f: truncate(f / "model.json"),
    "weights is missing": lambda f: shutil.rmtree(next(f.glob("weights-*"))),
    "weights is truncated or damaged": lambda f: truncate(largest_file(f)),
    "format version 2.*upgrade": lambda f: edit(f, lambda m: m.update(format_version=2, recipe=0)),
    "hash version 9": lambda f: edit(f, lambda m: m.update(feature_hash_version=9)),
    "newer jaxparse: recipe.beam": lambda f: edit(f, lambda m: m["recipe"].update(beam=3)),
    "lacks a vocabulary": lambda f: edit(f, lambda m: m["vocabularies"].pop("tags")),
    "weights: String should match": lambda f: edit(f, lambda m: m.update(weights="../other")),
    "do not fit": lambda f: edit(f, lambda m: m["vocabularies"]["words"].popitem()),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_damage_is_named(folder, message):
    DAMAGE[message](folder)
    with pytest.raises(JaxparseError, match=message):
        Parser.load(folder)


def test_weights_that_training_replaces_during_a_load_are_followed(trained, folder, monkeypatch):
    manifests = iter([read_manifest(folder).model_copy(update={"weights": f"weights-{0:016}"})])
    monkeypatch.setattr(loading, "read_manifest", lambda f: next(manifests, read_manifest(f)))
    assert_same_weights(Parser.load(folder)._params, trained.parser._params)


@pytest.mark.parametrize(
    "family", ["lstm", "sparse", "default", "small-data", "chinese", "pointer", "pretrained"]
)
def test_stored_format_1_checkpoints_give_their_stored_parses(family):
    """These were trained on the bundled samples. Every release must read them as they are."""
    stored = Path(__file__).with_name("checkpoints")
    expected = json.loads((stored / f"format-1-{family}.json").read_text(encoding="utf-8"))
    settings = {}
    if family == "pretrained":  # It has word vectors too, and a tiny random encoder.
        for library in LIBRARIES:
            pytest.importorskip(library)
        settings = {"pretrained": str(stored / "encoder")}
    parser = Parser.load(stored / f"format-1-{family}", settings=settings)
    if parser.recipe.units == "characters":
        parsed = parser.parse_text(sentence.text for sentence in chinese("dev"))
    else:
        parsed = parser.parse(sample("dev"))
    columns = ("heads", "labels", "upos", "forms")[: len(expected[0])]
    assert [[list(getattr(s, column)) for column in columns] for s in parsed] == expected


def test_writes_abandoned_by_a_failed_one_make_no_noise_later(tmp_path, monkeypatch, caplog):
    """Orbax closes its loop on tasks that failed or never began. Real writes race, these do not."""

    async def write():
        raise OSError("File too large")

    def save(*_):
        loop = asyncio.new_event_loop()
        tasks = [loop.create_task(write())]
        loop.run_until_complete(asyncio.sleep(0))
        tasks.append(loop.create_task(write()))
        loop.close()
        raise ValueError("the disk is full")

    monkeypatch.setattr(arrays.ocp.PyTreeCheckpointer, "save", save)
    monkeypatch.setattr(arrays, "LATE_WRITES_SECONDS", 0)
    gc.collect()  # What other tests left behind is not under test.
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always", RuntimeWarning)
        with pytest.raises(ValueError, match="the disk is full"):
            arrays.write_arrays(tmp_path, "weights", {})
        gc.collect()
    assert [str(warning.message) for warning in warned] == []
    assert caplog.text == ""
