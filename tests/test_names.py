"""Models that are given by name, and text that is given on the command line."""

import shutil

import pytest

from jaxparse import JaxparseError, Parser
from tests.chain import Chain
from tests.checkpoint.test_format_2 import STORED


@pytest.fixture
def _shipped(tmp_path, monkeypatch):
    shutil.copytree(STORED / "format-1-sparse", tmp_path / "package" / "en")
    monkeypatch.setattr("jaxparse._storage.locations.SHIPPED", tmp_path / "package")
    monkeypatch.chdir(tmp_path)


@pytest.mark.usefixtures("_shipped")
def test_a_name_is_a_shipped_model_unless_a_folder_of_that_name_holds_one(tmp_path):
    assert Parser.load("en").recipe.encoder.kind == Parser.load("English").recipe.encoder.kind
    (tmp_path / "en").mkdir()
    assert Parser.load("en").recipe.encoder.kind == "sparse"
    with pytest.raises(JaxparseError, match="is not a checkpoint"):
        Parser.load("./en")
    shutil.copytree(STORED / "format-1-lstm", tmp_path / "en", dirs_exist_ok=True)
    assert Parser.load("en").recipe.encoder.kind == "lstm"


@pytest.mark.parametrize(("name", "treebank"), [("de", "de_gsd"), ("Swedish", "sv_talbanken")])
def test_a_language_without_a_model_gets_the_command_that_trains_one(run, name, treebank):
    error = run(f"parse {name} --text Hej").err
    assert f"jaxparse train --recipe pipeline-fast --treebank {treebank} --out {name}\n" in error
    assert "on two cores" in error


def test_text_on_the_command_line_is_parsed_as_a_file_of_it_would_be(run, tmp_path, monkeypatch):
    monkeypatch.setattr(Parser, "load", lambda *_, **__: Chain().parser)
    (tmp_path / "file").write_text("我來。好", encoding="utf-8")
    assert run("parse model --text 我來。好").out == run("parse model file --format text").out != ""
    assert "either --text or files" in run("parse model file --text 好").err
    assert "or --text TEXT" in run("parse model").err
