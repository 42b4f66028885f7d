"""The examples of docs/models.md, and the names in it and in docs/papers.md."""

import re

import pytest

from jaxparse import features, nn
from jaxparse.treebank import write
from tests.support import ROOT_FOLDER, sample

MANUAL = (ROOT_FOLDER / "docs" / "models.md").read_text(encoding="utf-8")
*WITH_RECIPES, OWN_LOOP = re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)


@pytest.fixture
def _files(tmp_path, monkeypatch):
    """Sentences of one length, so that each step is compiled once."""
    monkeypatch.chdir(tmp_path)
    for name, copies in [("train.conllu", 20), ("dev.conllu", 1)]:
        write([sentence for sentence in sample("train") if len(sentence) == 8] * copies, name)


@pytest.mark.slow
@pytest.mark.usefixtures("_files")
def test_the_examples_with_recipes_run():
    names = {"__name__": __name__}
    exec("\n".join(WITH_RECIPES), names)
    assert names["both"].recipe.encoder.width == 64
    assert names["mine"].scorer.rank == 64


@pytest.mark.usefixtures("_files")
def test_the_own_training_loop_learns_its_sentences(capsys):
    exec(OWN_LOOP, {"__name__": __name__})
    assert float(capsys.readouterr().out) > 90


def test_every_public_name_is_described():
    assert [name for name in (*nn.__all__, *features.__all__) if name not in MANUAL] == []


def test_the_functions_of_the_papers_equations_exist():
    text = (ROOT_FOLDER / "docs" / "papers.md").read_text(encoding="utf-8")
    places = re.findall(r"`([\w.]+)` in `([\w/]+\.py)`", text.partition("papers' equations")[2])
    assert len(places) > 15
    for name, path in places:
        source = (ROOT_FOLDER / "jaxparse" / path).read_text(encoding="utf-8")
        assert all(re.search(rf"(def|class) {part}\b", source) for part in name.split(".")), name
