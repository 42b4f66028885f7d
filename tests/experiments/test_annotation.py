import json
from types import SimpleNamespace

import pytest

from experiments import annotation


class Guesser:
    """It attaches each word to the one before, and is least sure of short sentences."""

    def parse(self, sentences, confidence=False):
        return [
            s.with_columns(heads=range(len(s)), labelled_confidences=[1 - len(s) ** -2] * len(s))
            for s in sentences
        ]


def test_both_strategies_double_the_same_beginning_with_new_gold_trees(monkeypatch, tmp_path):
    given = []

    def train(recipe, known, dev, **_):
        given.append(known)
        return SimpleNamespace(parser=Guesser())

    monkeypatch.setattr("jaxparse.train", train)
    assert annotation.main(["--start", "10", "--rounds", "2", "--out", str(tmp_path)]) == 0
    start, *later = given
    for known, factor in zip(later, [2, 4, 2, 4], strict=True):
        assert known[:10] == start
        assert len({s.metadata["place"] for s in known}) == len(known)
        assert 0 <= sum(map(len, known)) - factor * sum(map(len, start)) < len(known[-1])
        assert known[-1].labelled_confidences[0] is None
    assert len(later[0]) > len(later[2])
    record = json.loads((tmp_path / "annotation.json").read_text(encoding="utf-8"))
    points = [dict(zip(record["columns"], row, strict=True)) for row in record["points"]]
    assert [p["sentences"] for p in points if p["round"]] == list(map(len, later))
    assert (tmp_path / "annotation.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("arguments", ["--start 5000", "--rounds 0", "--recipe none"])
def test_wrong_options_give_one_message(arguments, capsys):
    assert annotation.main(arguments.split()) == 1
    assert capsys.readouterr().err.startswith("error: ")
