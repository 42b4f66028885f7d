"""The Chinese experiment, with a stand-in for training except in the slow test."""

import csv
import dataclasses
import subprocess
import sys
from types import SimpleNamespace

import pytest

import jaxparse
from experiments import chinese
from experiments._papers.chinese import STUDY
from experiments._reporting import charts
from experiments._running import runner
from experiments._running.records import read_records
from jaxparse._storage.summary import Epoch
from jaxparse.treebank import Sentence
from tests.support import ROOT_FOLDER


@dataclasses.dataclass(frozen=True)
class Summary:
    sentences: int
    scalar_weights: dict
    epochs: tuple = ()


class OneCharacterWords:
    """Makes each character a noun, under the next one."""

    pretrained = None

    def predicts(self):
        return {"forms", "upos", "heads", "labels"}

    def parse_gold(self, gold):
        return list(self.parse(Sentence.from_text(sentence.text) for sentence in gold))

    def parse(self, sentences):
        for raw in sentences:
            size = sum(map(len, raw.forms))
            words = raw.from_raw(raw.raw, [1] * size).with_columns(upos=["NN"] * size)
            yield words.with_tree([*range(2, size + 1), 0], ["dep"] * size)


@pytest.fixture
def calls(monkeypatch, no_drawing):
    calls = []

    def train(recipe, train, dev=None, **_):
        calls.append(SimpleNamespace(recipe=recipe, train=train))
        parser = OneCharacterWords()
        return SimpleNamespace(
            parser=parser, summary=Summary(len(train), {"gamma_head": 0.125}), seconds=0.0
        )

    monkeypatch.setitem(vars(jaxparse), "train", train)
    monkeypatch.setattr(runner, "_release_memory", lambda: None)
    return calls


@pytest.fixture
def run(out, offline, capsys):
    def run(*arguments):
        status = chinese.main(["--out", str(out), *map(str, arguments)])
        return SimpleNamespace(status=status, **capsys.readouterr()._asdict())

    return run


@pytest.fixture
def ctb(tmp_path):
    """Of its words 我 and 來 are single characters, and 來 is the root."""
    words = [("我", "PN", 3), ("今天", "NT", 3), ("來", "NN", 0), ("。", "PU", 3)]
    lines = [f"{i}\t{w}\t_\t_\t{t}\t_\t{h}\tdep\t_\t_\n" for i, (w, t, h) in enumerate(words, 1)]
    (tmp_path / "ctb").mkdir()
    for split in ("train", "dev", "test"):
        (tmp_path / "ctb" / f"{split}.conll").write_text("".join(lines), encoding="gbk")
    return tmp_path / "ctb"


def test_the_variants_run_once_and_fill_the_report(run, calls, out):
    result = run()
    assert result.status == 0, result.err
    assert len({call.recipe for call in calls}) == len(STUDY) == 16
    assert "sample figures" in result.out
    page = (out / "report" / "chinese.md").read_text(encoding="utf-8")
    assert page.count("\n## ") == 2
    assert "(80.25)" not in page + result.out
    for part in [*(f"| {name} " for name in STUDY), " 80.25 |", "head 0.12", "sentence-length.png"]:
        assert part in page
    assert (run().out, len(calls)) == (result.out, 16)


def test_presets_and_settings_size_the_networks_and_are_reported_apart(run, calls, out):
    run("--variants", "base", "chinese", "--preset", "paper")
    run("--variants", "base", "--preset", "cpu", "--set", "decoder.beam=3")
    assert [call.recipe.encoder.lstm_size for call in calls] == [512, 200, 200]
    assert calls[0].recipe == jaxparse.Recipe.named("char-pointer")
    titles = run("--report-only").out
    cpu, paper, _ = titles.split("\n\n")
    assert all(part in cpu for part in ("cpu sizes\n", "\nbase (decoder.beam=3) ", "\nchinese "))
    assert "paper sizes\n" in paper


def test_penn_files_are_scored_by_the_papers_measures(run, calls, ctb, out):
    result = run("--data", ctb, "--encoding", "gbk", "--variants", "base", "char-eisner")
    assert result.status == 0, result.err
    assert calls[0].train[0].upos == ("PN", "NT", "NN", "PU")
    with (out / "report" / "chinese.csv").open(encoding="utf-8") as file:
        row, _ = csv.DictReader(file)
    # Three of five words are among the four gold ones, one with its tag and none with its head.
    measures = [float(row[name]) for name in ("SEG", "POS", "DEP")]
    assert measures == pytest.approx([200 * 3 / 9, 200 * 1 / 9, 0], abs=1e-3)
    assert "DEP leaves out 1 of 4 test words" in result.out


def test_the_papers_figures_need_its_network_and_as_much_data(run, calls, monkeypatch):
    assert "(80.25)" not in run("--variants", "base", "--preset", "paper").out
    monkeypatch.setattr("experiments._reporting.chinese.SENTENCES", range(1000))
    assert "(80.25)" in run("--variants", "base", "--preset", "paper").out
    assert "(80.25)" not in run("--variants", "base", "--preset", "cpu").out


def test_seeds_share_a_line(run, calls, out):
    result = run("--variants", "base", "char-eisner", "--seeds", "2")
    assert [call.recipe.training.seed for call in calls] == [0, 0, 1, 1]
    assert result.out.count("\nbase ") == 1
    assert "over 2 seeds" in result.out
    assert "char-eisner − base " in (out / "report" / "chinese.md").read_text(encoding="utf-8")
    with (out / "report" / "chinese.csv").open(encoding="utf-8") as file:
        assert len({row["checkpoint"] for row in csv.DictReader(file)}) == 4


def test_figure_3_pools_to_the_whole_score(run, calls, out):
    run("--variants", "base", "char-eisner")
    [record, _] = read_records(out / "records").values()
    scores = record.test.without_punctuation
    with (out / "report" / "chinese1-figure3-sentence-length.csv").open(encoding="utf-8") as file:
        bars = [float(row["DEP"]) for row in csv.DictReader(file)]
    assert min(bars) < scores["uas"] < max(bars)


def test_each_run_has_a_dev_curve_without_its_unscored_epochs(run, calls, out, monkeypatch):
    stand_in, drawn = jaxparse.train, []

    def train(recipe, *arguments, **options):
        result = stand_in(recipe, *arguments, **options)
        scores = {1: 20.0, 2: None, 3: 60.0 + recipe.training.seed}
        epochs = tuple(Epoch(epoch, 1.0, 1.0, uas, uas) for epoch, uas in scores.items())
        result.summary = dataclasses.replace(result.summary, epochs=epochs)
        return result

    monkeypatch.setitem(vars(jaxparse), "train", train)
    monkeypatch.setattr(charts, "as_png", lambda figure: drawn.append(figure) or b"")
    assert run("--variants", "base", "--seeds", "2").status == 0
    [axes] = drawn[-1].axes
    points = [line.get_xydata().tolist() for line in axes.lines]
    assert points == [[[1, 20], [3, 60]], [[1, 20], [3, 61]]]
    assert axes.lines[0].get_color() == axes.lines[1].get_color()
    with (out / "report" / "chinese1-dev-curves.csv").open(encoding="utf-8") as file:
        rows = [(row["seed"], row["epoch"], float(row["dev UAS"])) for row in csv.DictReader(file)]
    assert rows == [("0", "1", 20), ("0", "3", 60), ("1", "1", 20), ("1", "3", 61)]


def test_the_transition_parser_is_sized_as_the_pointer_is(run, calls):
    for preset in ("cpu", "paper"):
        run("--variants", "base", "char-transition", "--preset", preset)
        pointer, rival = (call.recipe for call in calls[-2:])
        assert (rival.encoder.lstm_size, rival.training) == (
            pointer.encoder.lstm_size,
            pointer.training,
        )
    assert calls[1].recipe == jaxparse.Recipe.named("char-transition")
    assert run("--report-only").out.count(" sizes\n") == 2


def test_the_transition_parser_becomes_the_rival_once_it_has_run(run, calls, out, monkeypatch):
    monkeypatch.setattr("experiments._reporting.contrasts.FEWEST_ARCS", 1)
    figure = out / "report" / "chinese1-figure3-dependency-length.csv"
    for rival in ("char-eisner", "char-transition"):
        run("--variants", "base", rival)
        assert rival in figure.read_text(encoding="utf-8")
    assert "char-eisner" not in figure.read_text(encoding="utf-8")
    page = (out / "report" / "chinese.md").read_text(encoding="utf-8").splitlines()
    overall, *by_length = (line for line in page if line.startswith("| char-transition − base"))
    assert "-0.87" in overall
    assert by_length
    assert not any("-0.87" in line for line in by_length)


@pytest.mark.parametrize("preset", ["paper", "cpu", "ablation", "sample"])
def test_tables_1_and_3_stand_beside_the_papers(run, calls, ctb, out, preset):
    variants = "base", "char-hatori", "char-li", "char-transition-4"
    run("--data", ctb, "--encoding", "gbk", "--preset", preset, "--variants", *variants)
    page = (out / "report" / "chinese.md").read_text(encoding="utf-8")
    assert page.count(" sizes") == page.count(f"{preset} sizes") == 1
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in page.splitlines()]
    table = {row[0]: row[1:] for row in rows if row}
    assert table["train"] == ["1", "4", "1", "16k / 494k / 311k"]
    assert table["Hatori12"][:2] == ["char-hatori", "66.67"]
    assert table["Hatori12"][-2:] == ["+0.00 [+0.00, +0.00]", "97.75 / 94.33 / 81.56"]
    assert table["Zhang14"] == ["char-zhang", *"–" * 6, "97.67 / 94.28 / 81.65"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [(["--variants", "best"], "takes any of base-frozen"), (["--set", "beam=2"], "decoder.beam")],
)
def test_a_mistake_is_named_before_any_run(run, calls, flags, message):
    result = run(*flags)
    assert (result.status, calls) == (1, [])
    assert message in result.err


@pytest.mark.slow
def test_real_runs_on_the_sample_learn_to_segment_and_parse(out, offline):
    command = [sys.executable, "-m", "experiments.chinese", "--variants", "both", "char-eisner"]
    command.append("char-transition")
    printed = subprocess.check_output([*command, "--out", out], cwd=ROOT_FOLDER, text=True)
    assert "grandparent" in printed
    for record in read_records(out / "records").values():
        assert record.test.segmentation > 80
        assert record.test.uas > 30
