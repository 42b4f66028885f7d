"""Release 0.1.0 wrote these from the bundled samples. Every release must read them as they are."""

import json
import shutil

import numpy as np
import pytest

import jaxparse
from jaxparse import JaxparseError, Parser, Recipe
from jaxparse._pretrained.encoder import LIBRARIES
from jaxparse._recipes import as_begun, continue_from
from tests.support import ROOT_FOLDER, chinese, sample, weights

STORED = ROOT_FOLDER / "tests" / "checkpoints"


def read_json(path):
    return json.loads(path.read_text(encoding="utf-8"))


@pytest.mark.parametrize(
    "family", ["lstm", "sparse", "default", "small-data", "chinese", "pointer", "pretrained"]
)
def test_stored_checkpoints_give_their_stored_parses(family):
    expected, settings = read_json(STORED / f"format-1-{family}.json"), {}
    if family == "pretrained":  # It has word vectors too, and a tiny random encoder.
        for library in LIBRARIES:
            pytest.importorskip(library)
        settings = {"pretrained": str(STORED / "encoder")}
    parser = Parser.load(STORED / f"format-1-{family}", settings=settings)
    if parser.recipe.units == "characters":
        parsed = parser.parse_text(sentence.text for sentence in chinese("dev"))
    else:
        parsed = parser.parse(sample("dev"))
    columns = ("heads", "labels", "upos", "forms")[: len(expected[0])]
    assert [[list(getattr(s, column)) for column in columns] for s in parsed] == expected


@pytest.mark.parametrize("family", ["unfinished", "roots"])
def test_a_stored_recipe_is_dumped_as_it_was_stored(family):
    stored = read_json(STORED / f"format-1-{family}" / "model.json")["recipe"]
    assert Recipe.model_validate(stored).model_dump(mode="json") == stored


def test_a_run_that_was_cut_short_in_mid_epoch_ends_as_it_would_have(tmp_path, capsys):
    out = shutil.copytree(STORED / "format-1-unfinished", tmp_path / "run")
    recipe = Recipe.model_validate(read_json(out / "model.json")["recipe"])
    result = jaxparse.train(recipe, sample("train", longest=8), sample("dev")[:6], out=out)
    assert "resuming in epoch 2, after 5 of its 7" in capsys.readouterr().err
    found = [(epoch.loss, epoch.dev_uas, epoch.dev_las) for epoch in result.summary.epochs]
    np.testing.assert_allclose(found, read_json(STORED / "format-1-unfinished.json"), rtol=1e-4)
    assert read_json(out / "model.json")["format_version"] == 2
    assert all(map(np.array_equal, weights(Parser.load(out)), weights(result.parser)))


def sort_all_keys(manifest):
    return json.loads(json.dumps(manifest, sort_keys=True))


def sort_the_labels(manifest):
    manifest["vocabularies"]["labels"] = sort_all_keys(manifest["vocabularies"]["labels"])
    return manifest


def sort_after_going_on(manifest):
    manifest["vocabularies"]["prefixes"] = {}
    return sort_all_keys(manifest)


@pytest.mark.parametrize("reorder", [sort_all_keys, sort_the_labels, sort_after_going_on])
def test_reordered_vocabularies_are_refused(tmp_path, reorder):
    manifest = read_json(STORED / "format-1-lstm" / "model.json")
    (tmp_path / "model.json").write_text(json.dumps(reorder(manifest)))
    with pytest.raises(JaxparseError, match="reordered the keys of its vocabularies"):
        Parser.load(tmp_path)


def test_a_copy_without_the_empty_file_loads_and_converts(tmp_path):
    without = shutil.ignore_patterns("commit_success.txt")
    old = Parser.load(shutil.copytree(STORED / "format-1-lstm", tmp_path / "old", ignore=without))
    old.save(tmp_path / "new")
    new = Parser.load(tmp_path / "new")
    assert (new.recipe, new.labels) == (old.recipe, old.labels)
    assert all(map(np.array_equal, weights(new), weights(old)))


@pytest.mark.parametrize(
    ("name", "key"),
    [("lstm2-to", "decoder.pruning_loss"), ("default", "int8"), ("chinese", "scorer.distances")],
)
def test_a_run_resumes_without_what_its_recipe_has_gained(tmp_path, monkeypatch, caplog, name, key):
    named = Recipe.named(name)
    released = named.override({key: False}).model_dump(mode="json")
    assert released != named.model_dump(mode="json")
    manifest = read_json(STORED / "format-1-unfinished" / "model.json") | {"recipe": released}
    (tmp_path / "model.json").write_text(json.dumps(manifest))

    def stop(recipe, *_):
        raise InterruptedError(recipe)

    def trained_with(**options):
        with pytest.raises(InterruptedError) as stopped:
            jaxparse.train(name, sample("train"), out=tmp_path, **options)
        return stopped.value.args[0]

    monkeypatch.setattr("jaxparse._training.entry.prepare_corpus", stop)
    with caplog.at_level("INFO", "jaxparse"):
        assert trained_with().model_dump(mode="json") == released
    assert f"keeps the {key} that it began with" in caplog.text
    assert trained_with(overwrite=True) == named


@pytest.mark.parametrize(
    ("name", "then"),
    [
        ("small-data", "encoder.layers=2 encoder.feature_dropout=2 encoder.sparse_weight=1"),
        ("chinese", "training.adversarial=0 training.patience=6"),
    ],
)
def test_a_recipe_that_has_changed_resumes_and_goes_on_as_released(name, then):
    also = "encoder.lstm_size=200 encoder.word_dropout=1 training.decay=1"
    later = "encoder.residual=false scorer.distances=false tagger.supertags=0"
    today = Recipe.named(name)
    released = today.override(f"{then} {also} {later}".split())
    assert as_begun(released, today) == continue_from(released, today) == released != today


def test_going_on_from_a_released_model_can_turn_int8_on():
    today = Recipe.named("default")
    assert continue_from(today.override({"int8": False}), today).int8
