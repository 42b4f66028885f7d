import io
import json
import shutil
import subprocess
import sys

import pytest

import jaxparse
from jaxparse._cli.extras import needing
from jaxparse.evaluation import score
from jaxparse.treebank import write
from tests.support import sample, sample_path, tagged

TEST = sample_path("test")


@pytest.fixture
def model(trained, monkeypatch):
    """The trained model's folder. Loading is tested elsewhere, and would compile again."""
    monkeypatch.setattr(jaxparse.Parser, "load", lambda *_, **__: trained.parser)
    return trained.folder


@pytest.fixture
def expected(trained):
    return trained.parser.parse(sample("test", longest=24))


def text(sentences):
    return "".join(sentence.to_conllu() for sentence in sentences)


def test_train_then_parse_tokens(run, tmp_path):
    sentences = sample("train", longest=7)
    (tmp_path / "train").write_text(text(sentences) + "2\tbad\n\n")
    (tmp_path / "c.toml").write_text("[encoder]\nhash_bits = 15\n[training]\nepochs = 9\nseed = 4")
    (tmp_path / "tokens").write_text(" ".join(sentences[0].forms))
    command = "train --train train --out model --recipe sparse-fo --config c.toml --inputs words"
    flags = "--epochs 3 --set training.buckets=1 training.seed=5 --set training.epochs=7"

    refused = run(command, flags)
    assert refused.status == 1
    assert f"train:{text(sentences).count(chr(10)) + 1}: " in refused.err

    result = run(command, flags, "--skip-invalid")
    assert (result.status, result.out) == (0, "Saved epoch 3 in model\n")
    assert "invalid sentences skipped: 1" in result.err
    recipe = jaxparse.Parser.load("model").recipe
    assert (recipe.encoder.hash_bits, recipe.training.seed, recipe.inputs) == (15, 5, "words")

    rows = [line.split("\t") for line in run("parse model tokens --format tokens").out.splitlines()]
    assert tuple(int(row[6]) for row in rows if len(row) == 10) == sentences[0].heads
    again = run(command, flags, "--skip-invalid")
    assert (again.out, "already finished" in again.err) == (result.out, True)
    assert "--force" in run(command, "--skip-invalid").err

    write([tagged(["Zork", "glips"], None, [2, 0], ["zap", "root"])] * 9, tmp_path / "more")
    assert run("train --train more --init model --out further").status == 0
    further = jaxparse.Parser.load("further")
    new, old = further.parse([["Zork", "glips"], sentences[0].forms])
    assert (further.recipe, new.labels, old.heads) == (recipe, ("zap", "root"), sentences[0].heads)


def test_parse_streams_from_standard_input_in_order(run, model, expected, monkeypatch):
    monkeypatch.setattr("jaxparse._model.runners.BATCH", 300)
    monkeypatch.setattr(
        sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(TEST.read_bytes())))
    )
    result = run("parse", model, "-")
    assert (result.status, result.out, result.err) == (0, text(expected), "")


def test_the_input_can_be_the_output_by_force(run, model, expected, tmp_path):
    path = shutil.copy(TEST, tmp_path / "file.conllu")
    assert run("parse", model, path, "-o", path, "--force").status == 0
    assert path.read_text(encoding="utf-8") == text(expected)


def test_a_fault_late_in_the_input_leaves_no_output(run, model, tmp_path, monkeypatch):
    monkeypatch.setattr("jaxparse._model.runners.BATCH", 300)
    write([*sample("test"), tagged(["untagged"], ["_"])], "in.conllu")
    result = run("parse", model, "in.conllu -o out.conllu")
    assert result.status == 1
    assert "UPOS is '_'" in result.err
    assert [path.name for path in tmp_path.iterdir()] == ["in.conllu"]


def test_an_empty_file_parses_to_nothing_and_trains_nothing(run, model, tmp_path):
    (tmp_path / "empty").touch()
    assert vars(run("parse", model, "empty")) == {"status": 0, "out": "", "err": ""}
    assert "empty: found no sentences" in run("train --train empty --out model").err


def test_evaluate_equals_parse_then_score(run, model, expected):
    write(expected, "parsed.conllu")
    scores = score(sample("test", longest=24), expected)
    evaluated = json.loads(run("evaluate", model, TEST, "--json").out)
    # The model is given the words and their tags, and copies the other columns.
    own = {name: scores.metrics[name].to_dict() for name in ("UAS", "LAS", "CLAS")}
    given = {"upos": None, "has_upos": False, "segmentation": None, "has_segmentation": False}
    assert evaluated == scores.to_dict() | given | {"metrics": own}
    assert json.loads(run("score", TEST, "parsed.conllu --json").out) == scores.to_dict()
    assert run("evaluate", model, TEST).out.startswith(
        f"UAS {scores.uas:.2f}\nLAS {scores.las:.2f}"
    )


def test_only_search_settings_can_change_after_training(run, trained):
    result = run("evaluate", trained.folder, TEST, "--set decoder.candidates=3 tags=xpos")
    assert result.status == 1
    assert "tags cannot change after training" in result.err
    parser = jaxparse.Parser.load(trained.folder, settings="decoder.exact_up_to=0")
    assert parser.recipe.decoder.exact_up_to == 0


def test_leaving_punctuation_out_says_how_much(run):
    marks = sum(sentence.upos.count("PUNCT") for sentence in sample("test", longest=24))
    assert f"without {marks} of punctuation" in run("score", TEST, TEST, "--no-punct").out


@pytest.mark.parametrize("system_encoding", ["utf-8", "latin-1"])
def test_gold_in_another_encoding_scores_against_either(run, tmp_path, system_encoding):
    sentence = tagged(["Hon", "läser"], None, [2, 0], ["nsubj", "root"]).to_conllu()
    (tmp_path / "gold").write_text(sentence, encoding="latin-1")
    (tmp_path / "system").write_text(sentence, encoding=system_encoding)
    assert "--encoding" in run("score gold system").err
    assert run("score gold system --encoding latin-1").out.startswith("UAS 100.00")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["parse nowhere", TEST], "nowhere is not a checkpoint"),
        (["score missing.conllu", TEST], "missing.conllu"),
        (["score - -"], "only one of the files can be standard input"),
        (["train --out m --recipe best --train", TEST], "unknown recipe 'best'"),
        (["train --out m --epochs 0 --train", TEST], "training.epochs=0"),
        (["train --out m --config none.toml --train", TEST], "none.toml: No such file"),
        (["train --out m --config", TEST, "--train", TEST], "cannot read the settings"),
        (["train --out", TEST, "--train", TEST], "cannot make this folder"),
        (["train --out m --init nowhere --train", TEST], "nowhere is not a checkpoint"),
        (["train --out m --weights 1 2 --train", TEST], "each of the 1 names after --train, not 2"),
        (["train --out m --weights 0 --train", TEST], "a weight is above 0"),
        (["train --out m --process 0/2 --train", TEST], "--process needs --coordinator"),
        (["train --out m --coordinator 127.0.0.1:1 --process 2/2 --train", TEST], "from 0 to N"),
        (["train --out m --recipe sparse-fo --pretrained x --train", TEST], "a neural recipe"),
        (["train --out m --recipe chinese --inputs tags --train", TEST], "cannot read them"),
    ],
)
def test_a_mistake_gives_one_line(run, arguments, message):
    result = run(*arguments)
    assert (result.status, result.out, result.err.count("\n")) == (1, "", 1)
    assert message in result.err


@pytest.mark.parametrize("arguments", [["--help"], ["score", TEST, TEST]])
def test_help_and_score_do_not_import_jax(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "jaxparse", *arguments]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "jaxparse.treebank" in imported
    assert "jax" not in imported


def test_the_version_is_printed(run):
    result = run("--version")
    assert (result.status, result.out) == (0, f"jaxparse {jaxparse.version()}\n")


def test_a_missing_extra_gets_a_command_that_works_outside_a_clone():
    hint = r"needs no_such_library; run pip install 'jaxparse\[serve\]'"
    with pytest.raises(jaxparse.JaxparseError, match=hint), needing("serve"):
        import no_such_library  # noqa: F401
