"""The command's logic, with a stand-in for training."""

import gzip
import hashlib
import json
import shutil
import zipfile
from pathlib import Path

import filelock
import pytest

import jaxparse
from experiments._papers import study as paper
from experiments._running import plan
from jaxparse import treebank
from tests.experiments.fakes import PENN_WORDS, UD_WORDS, conll, write_treebank

ONE = "--recipes sparse-fo"


def test_a_run_leaves_a_record_predictions_and_a_report(run_grid, trainer, data, out, tmp_path):
    result = run_grid("--data", data, ONE)
    assert result.status == 0
    assert "*40.00" in result.stdout
    assert "real study" not in result.stdout

    [path] = (out / "records").iterdir()
    assert str(tmp_path) not in path.read_text()
    record = json.loads(path.read_text())
    assert record["configuration"]["recipe"] == trainer.calls[0].recipe.model_dump(mode="json")
    assert record["configuration"]["data"]["train"] == {
        "sentences": 40,
        "words": 200,
        "characters": 590,
        "sha256": hashlib.sha256((data / "train.conllu").read_bytes()).hexdigest(),
    }
    assert record["training"] == {"sentences": 40, "best_epoch": 1, "epochs": []}
    assert (record["test"]["uas"], record["test"]["las"], record["dev"]["words"]) == (40, 20, 15)
    assert record["test"]["by_length"]["1"] == {"words": 12, "correct_heads": 8}
    assert trainer.calls[0].out == out / "checkpoints" / path.stem
    for folder, count in [("predictions", 4), ("dev-predictions", 3)]:
        predicted = treebank.read(out / folder / f"{path.stem}.conllu")
        assert [sentence.heads for sentence in predicted] == [(0, 1, 2, 3, 4)] * count
    assert "**40.00**" in (out / "report" / "report.md").read_text(encoding="utf-8")


def test_a_run_may_learn_other_treebanks_whole_and_has_a_column_of_its_own(
    run_grid, trainer, tmp_path, out, records
):
    for name, size in [("small", 20), ("large", 40)]:
        write_treebank(tmp_path / "ud" / name, train=size)
    command = "--data", tmp_path / "ud", ONE, "--treebanks small --sizes 0.5"
    assert run_grid(*command).status == 0
    assert "with large" in run_grid(*command, "--together-with small large").stderr
    alone, joint = trainer.calls
    assert [(name, len(own)) for name, own in joint.train.items()] == [("small", 10), ("large", 40)]
    assert (joint.train["small"], list(joint.dev)) == (alone.train, ["small", "large"])
    others = [[each.treebank for each in r.configuration.together_with] for r in records()]
    assert sorted(others) == [[], ["large"]]
    assert "with=large" in (out / "report" / "report.md").read_text(encoding="utf-8")


def test_a_student_is_a_run_of_its_own_for_each_teacher_and_text(
    run_grid, trainer, data, tmp_path, out, records
):
    teacher, text = tmp_path / "teacher.zip", tmp_path / "texts" / "news.txt"
    text.parent.mkdir()
    teacher.write_text("weights")
    text.write_text("It came late.")
    command = "--data", data, ONE, "--teacher", teacher, "--unlabelled", text.parent
    assert run_grid(*command[:3]).status == 0
    assert "as a student" in run_grid(*command, "--seeds 2").stderr
    alone, *students = trainer.take()
    test = list(treebank.read(*treebank.find_treebanks(data)[0].test))
    given = {"teacher": teacher, "unlabelled": (text.parent,), "labels": out / "labels"}
    assert alone.teaching == {}
    assert [call.teaching for call in students] == [given | {"exclude": test}] * 2
    assert "student=true" in (out / "report" / "report.md").read_text(encoding="utf-8")
    assert not any(str(tmp_path) in record.model_dump_json() for record in records())

    assert "Skipping 1 of 1" in run_grid(*command).stderr
    assert "Skipping 1 of 1" in run_grid(*command[:3], "--set student.gold_weight=5").stderr
    assert "1 to do" in run_grid(*command, "--set student.gold_weight=5 --dry-run").stdout
    for file in (text, teacher):
        file.write_text("Another.")
        assert run_grid(*command).status == 0
        assert len(trainer.take()) == 1
    report = (out / "report" / "report.md").read_text(encoding="utf-8")
    assert "teacher.version=2" in report
    assert "unlabelled.version=2" in report


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--teacher model", "go together"),
        ("--unlabelled text", "go together"),
        ("--teacher model --unlabelled text --folds 2", "may have learnt"),
        ("--teacher model --unlabelled text", "no such folder or archive"),
    ],
)
def test_a_teacher_that_cannot_serve_is_refused(run_grid, trainer, data, flags, cause):
    result = run_grid("--data", data, ONE, flags)
    assert (result.status, trainer.calls) == (1, [])
    assert cause in result.stderr


def test_with_no_data_the_six_systems_run_on_the_sample(run_grid, trainer):
    result = run_grid()
    assert result.status == 0
    assert tuple(call.recipe.name for call in trainer.calls) == paper.SYSTEMS
    assert {call.recipe.training.buckets for call in trainer.calls} == {1}
    for expected in ("sample figures", "model-labelled", "experiments.grid --preset paper"):
        assert expected in result.stdout


def test_flags_win_over_the_samples_settings(run_grid, trainer):
    run_grid(ONE, "--epochs 3 --set training.buckets=2")
    [call] = trainer.calls
    assert (call.recipe.training.epochs, call.recipe.training.buckets) == (3, 2)


def test_records_alone_are_enough_to_skip(run_grid, trainer, data, out):
    first = run_grid("--data", data)
    assert len(trainer.take()) == 6
    shutil.rmtree(out / "predictions")
    moved = shutil.move(data, data.parent / "elsewhere" / "toy")
    second = run_grid("--data", moved)
    assert trainer.calls == []
    assert (second.status, second.stdout) == (0, first.stdout)


def test_force_repeats_a_run_into_its_own_record(run_grid, trainer, data, out):
    run_grid("--data", data, ONE)
    [path] = (out / "records").iterdir()
    renamed = path.rename(path.with_name("renamed.json"))
    run_grid("--data", data, ONE, "--force")
    assert len(trainer.calls) == 2
    assert list((out / "records").iterdir()) == [renamed]


@pytest.mark.parametrize(
    "change",
    ["--epochs 3", "--set loss=crf", "--no-punct", "--sampling strided", "--sizes 0.25", "data"],
)
def test_any_change_is_a_new_run(run_grid, trainer, data, out, change):
    run_grid("--data", data, ONE, "--sizes 0.5")
    [first] = (out / "records").iterdir()
    before = first.read_bytes()
    if change == "data":
        (data / "dev.conllu").write_text(conll(3).replace("Rome", "Oslo"))
    run_grid("--data", data, ONE, "--sizes 0.5", "" if change == "data" else change)
    assert len({call.out for call in trainer.calls}) == 2
    assert len(list((out / "records").iterdir())) == 2
    assert first.read_bytes() == before


def test_compression_and_line_endings_are_not_changes(run_grid, trainer, data):
    run_grid("--data", data, ONE)
    (data / "train.conllu").unlink()
    (data / "train.conllu.gz").write_bytes(gzip.compress(conll(40).replace("\n", "\r\n").encode()))
    assert run_grid("--data", data, ONE).status == 0
    assert len(trainer.calls) == 1


def test_a_record_from_before_a_recipe_field_existed_still_counts(run_grid, trainer, data, out):
    run_grid("--data", data, ONE)
    [path] = (out / "records").iterdir()
    record = json.loads(path.read_text())
    del record["configuration"]["recipe"]["training"]["min_batches"]
    path.unlink()
    path.with_name("older.json").write_text(json.dumps(record))
    assert run_grid("--data", data, ONE).status == 0
    assert len(trainer.calls) == 1


@pytest.mark.parametrize("error", [jaxparse.JaxparseError("no tags"), MemoryError()])
def test_a_failed_run_stops_nothing_and_is_tried_again(run_grid, trainer, data, records, error):
    trainer.errors["lstm1-so"] = error
    result = run_grid("--data", data)
    assert result.status == 1
    assert f"Failed: lstm1-so on toy: {str(error) or 'MemoryError'}" in result.stderr
    assert ("Traceback" in result.stderr) == isinstance(error, MemoryError)
    assert len(records()) == 5
    assert "sparse-so" in result.stdout

    trainer.errors, trainer.calls = {}, []
    assert run_grid("--data", data).status == 0
    assert [call.recipe.name for call in trainer.calls] == ["lstm1-so"]


def test_ctrl_c_keeps_the_finished_runs(run_grid, trainer, data, records):
    trainer.errors["lstm2-fo"] = KeyboardInterrupt()
    result = run_grid("--data", data)
    assert result.status == 130
    assert "Traceback" not in result.stderr
    assert (len(trainer.calls), len(records())) == (3, 2)


def test_systems_share_samples_and_size_one_runs_once(run_grid, trainer, data):
    run_grid("--data", data, "--recipes lstm1-fo sparse-so --sizes 1 0.25 --samples 3")
    drawn = [tuple(call.indices) for call in trainer.calls]
    assert drawn[0::2] == drawn[1::2]
    assert [len(indices) for indices in drawn[0::2]] == [40, 10, 10, 10]
    assert len(set(drawn)) == 4


def test_strided_samples_are_every_nth_sentence(run_grid, trainer, data):
    result = run_grid("--data", data, ONE, "--sizes 0.1 --samples 2 --sampling strided")
    assert [call.indices for call in trainer.calls] == [[0, 10, 20, 30], [1, 11, 21, 31]]
    assert "toy (1/10, strided)" in result.stdout


@pytest.mark.parametrize("indices", [(0, 1, 2), (1, 2, 3)])
def test_shards_do_each_run_once_and_share_out_the_recipes(run_grid, trainer, data, indices):
    shards = []
    for index in indices:
        run_grid("--data", data, f"--sizes 0.5 --samples 3 --force --shard {index}/3")
        shards.append(trainer.take())
    assert len({call.out for shard in shards for call in shard}) == 18
    for shard in shards:
        assert sorted(call.recipe.name for call in shard) == sorted(paper.SYSTEMS)


def test_a_run_that_another_worker_holds_is_left_to_it(run_grid, trainer, data, out, records):
    run_grid("--data", data, ONE)
    [_], [record] = trainer.take(), (out / "records").iterdir()
    record.unlink()
    with filelock.FileLock(out / "locks" / f"{record.stem}.lock"):
        result = run_grid("--data", data, ONE)
    assert (result.status, trainer.take(), records()) == (0, [], [])
    assert "Another worker is doing this run" in result.stderr
    run_grid("--data", data, ONE)
    assert len(records()) == 1


def test_a_run_that_another_worker_has_finished_meanwhile_is_not_repeated(
    run_grid, trainer, data, monkeypatch
):
    run_grid("--data", data, ONE)
    is_open = iter([True, False])
    monkeypatch.setattr("experiments._running.runner.is_open", lambda *_: next(is_open))
    assert "Another worker has finished" in run_grid("--data", data, ONE).stderr
    assert len(trainer.take()) == 1


def test_a_forced_pass_starts_afresh_and_is_resumed_without_force(run_grid, trainer, data, records):
    two = "--recipes lstm1-fo sparse-fo"
    run_grid("--data", data, two)
    for call in (first := trainer.take()):
        (call.out / "old").mkdir(parents=True)
    trainer.errors["lstm1-fo"] = KeyboardInterrupt()
    assert "without --force" in run_grid("--data", data, two, "--force").stderr
    assert len(records()) == 2
    assert all((call.out / "old").exists() for call in first)
    (trainer.calls[0].out / "new").mkdir(parents=True)

    trainer.errors.clear()
    run_grid("--data", data, two)
    run_grid("--data", data, two)
    assert [call.recipe.name for call in trainer.take()] == ["lstm1-fo", "lstm1-fo", "sparse-fo"]
    assert [path.name for path in first[0].out.iterdir()] == ["new"]


@pytest.mark.parametrize("kind", ["lstm", "attention"])
def test_changed_vectors_make_another_run(run_grid, trainer, data, tmp_path, records, kind):
    for text in ("a 1", "a 1", "a 2"):
        (tmp_path / "vectors").write_text(text)
        run_grid(
            "--data",
            data,
            f"--recipes lstm1-fo --set encoder={kind} embeddings.vectors={tmp_path}/vectors",
        )
    assert len(trainer.take()) == len(records()) == 2
    assert "embeddings.vectors.version=2" in run_grid("--report-only").stdout


@pytest.mark.parametrize("key", ["embeddings.vectors", "pretrained.name"])
def test_a_record_names_a_file_without_its_folder(run_grid, trainer, data, tmp_path, out, key):
    file = tmp_path / "private" / "mine"
    file.parent.mkdir()
    file.write_text("a 1")
    command = "--data", data, "--recipes lstm1-fo --punct-tags . --set"
    run_grid(*command, f"{key}={file}")
    assert trainer.take()[0].recipe.settings()[key] == str(file)
    assert not any(b"private" in path.read_bytes() for path in out.rglob("*.*"))

    [path] = (out / "records").iterdir()  # The first release stored the whole path.
    path.write_text(path.read_text().replace('"mine"', json.dumps(str(file))))
    path.rename(path.with_name("older.json"))
    printed = run_grid(*command, f"{key}={file.rename(tmp_path / 'mine')}").stdout
    assert (trainer.calls, f"{key}=mine" in printed) == ([], True)


def test_a_record_keeps_the_whole_name_of_an_encoder_on_the_hub(run_grid, trainer, data, records):
    run_grid("--data", data, "--recipes lstm1-fo --set pretrained=owner/model")
    assert records()[0].configuration.recipe["pretrained"]["name"] == "owner/model"


def test_a_shard_with_no_runs_succeeds(run_grid, trainer, data):
    assert run_grid("--data", data, ONE, "--shard 2/2").status == 0
    assert trainer.calls == []


def test_set_takes_several_values_and_repeats(run_grid, trainer, data):
    run_grid("--data", data, ONE, "--set loss=crf training.seed=5 --set training.batch_size=2")
    recipe = trainer.calls[0].recipe
    assert (recipe.loss, recipe.training.seed, recipe.training.batch_size) == ("crf", 5, 2)


def test_an_encoders_setting_reaches_the_recipes_that_have_it(run_grid, trainer, data):
    settings = "--set encoder.hash_bits=12 encoder.lstm_size=8"
    run_grid("--data", data, "--recipes lstm1-fo sparse-fo", settings)
    lstm, sparse = (call.recipe.encoder for call in trainer.calls)
    assert (lstm.lstm_size, sparse.hash_bits) == (8, 12)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--recipes lstm1-fo lstm9-fo", "unknown recipe 'lstm9-fo'"),
        ("--set epochz=1", "unknown setting 'epochz'"),
        ("--recipes lstm1-fo --set encoder.hash_bits=12", "unknown setting"),
        ("--set encoder.hash_bits=1", "hash_bits"),
        ("--epochs 0", "training.epochs"),
        ("--sizes 1 10", "--sizes"),
        ("--sizes nan", "--sizes"),
        ("--sizes 1 0.001", "leaves none of the 40"),
        ("--sizes 1 0.3 --sampling strided", "1/N"),
        ("--sizes 1 0.5 --samples 3 --sampling strided", "only 2 strided samples"),
        ("--samples 0", "--samples"),
        ("--seeds 0", "--seeds"),
        ("--seeds 2 --set training.seed=4294967295", "training.seed"),
        ("--folds 1", "--folds"),
        ("--folds 48", "has 47 sentences, too few"),
        ("--sweep loss", "--sweep takes"),
        ("--sweep loss=crf,", "--sweep takes"),
        ("--sweep loss=crf loss=margin", "once for each key"),
        ("--sweep loss=crf,best", "loss='best'"),
        ("--recipes absent.toml", "absent.toml"),
        ("--lockstep 0", "--lockstep must be at least 1"),
        ("--workers 2", "needs --launcher"),
        ("--launcher local --workers 0", "--workers must be at least 1"),
        ("--launcher local --slurm time=5", "needs --launcher slurm"),
        ("--dry-run --report-only", "excludes --report-only"),
        ("--shard 3/2", "--shard"),
        ("--shard 0/0", "--shard"),
        ("--shard 2", "--shard"),
        ("--treebanks toy other", "no treebank named 'other'"),
        ("--release 2.5", "--release"),
        ("--encoding no-such", "no-such"),
        ("--preset paper", "none of the paper's treebanks"),
        ("--report-only", "no records"),
    ],
)
def test_mistakes_are_refused_before_any_training(run_grid, trainer, data, out, arguments, message):
    result = run_grid("--data", data, arguments)
    assert result.status == 1
    assert message in result.stderr
    assert trainer.calls == []
    assert not out.exists()


def test_an_untagged_test_set_is_refused_before_any_training(run_grid, trainer, data):
    path = data / "test.conllu"
    path.write_text(path.read_text().replace("PROPN", "_"))
    assert "test.conllu:1: UPOS is '_'" in run_grid("--data", data).stderr
    assert trainer.calls == []
    assert run_grid("--data", data, "--set inputs=words").status == 0


def test_out_must_be_a_folder(run_grid, trainer, data, out):
    out.write_text("mine")
    assert "is not a folder" in run_grid("--data", data).stderr
    assert out.read_text() == "mine"


def test_a_damaged_record_stops_the_grid_and_is_kept(run_grid, trainer, data, out):
    run_grid("--data", data, ONE)
    [path] = (out / "records").iterdir()
    path.write_text("{")
    result = run_grid("--data", data, ONE)
    assert (result.status, len(trainer.calls), path.read_text()) == (1, 1, "{")
    assert path.name in result.stderr


def test_only_training_sentences_can_be_skipped(run_grid, trainer, data, records):
    cycle = conll(1).replace("\t0\troot", "\t1\troot")
    (data / "train.conllu").write_text(conll(5) + cycle)
    assert "train.conllu:" in run_grid("--data", data, ONE).stderr
    assert trainer.calls == []
    assert "skipped in toy: 1." in run_grid("--data", data, ONE, "--skip-invalid").stdout
    assert records()[0].configuration.data.train.sentences == 5
    (data / "test.conllu").write_text(conll(5) + cycle)
    assert "test.conllu:" in run_grid("--data", data, ONE, "--skip-invalid").stderr


def test_another_encoding_and_no_dev_set(run_grid, trainer, tmp_path, records):
    data = write_treebank(tmp_path / "latin", dev=0)
    (data / "train.conllu").write_bytes(conll(5).replace("Rome", "Malmö").encode("latin-1"))
    assert run_grid("--data", data, ONE).status == 1
    assert "no dev set" in run_grid("--data", data, ONE, "--encoding latin-1").stdout
    assert trainer.calls[0].dev is None
    assert records()[0].dev is None


@pytest.mark.parametrize(
    ("words", "tags"),
    [
        (PENN_WORDS, "xpos"),
        ([(form, "_", *rest) for form, _, *rest in PENN_WORDS], "xpos"),
        ([(form, tag, "_", *rest) for form, tag, _, *rest in PENN_WORDS], "upos"),
        ([(*word[:4], word[4].replace("nmod", "pobj")) for word in UD_WORDS], "xpos"),
    ],
)
def test_penn_conventions_are_applied_aloud(run_grid, trainer, tmp_path, records, words, tags):
    data = write_treebank(tmp_path / "ptb", words, name="{}.conllx")
    result = run_grid("--data", data, ONE)
    assert "Penn Treebank" in result.stderr
    assert "leave out 4 of 20 test words" in result.stdout
    assert "*50.00" in result.stdout
    assert "whose size is not that of its data" in result.stdout
    [record] = records()
    assert record.configuration.recipe["tags"] == tags
    assert record.test.punctuation_removed == 4


def test_penn_conventions_spare_english_ud_and_yield_to_set(run_grid, trainer, data, tmp_path):
    run_grid("--data", data, ONE)
    penn = write_treebank(tmp_path / "ptb", PENN_WORDS)
    run_grid("--data", penn, ONE, "--set tags=upos training.punctuation=true")
    assert [call.recipe for call in trainer.calls] == [jaxparse.Recipe.named("sparse-fo")] * 2


def test_the_preset_runs_the_papers_treebanks_at_hand(run_grid, trainer, tmp_path):
    for name in ("sv_talbanken", "cs_cac", "en_ewt"):
        write_treebank(tmp_path / "ud" / name, train=200, name=name + "-ud-{}.conllu")
    result = run_grid("--data", tmp_path / "ud", ONE, "--preset paper")
    assert "not at hand: ptb, ru_gsd, zh_gsd, he_htb" in result.stderr
    runs = [(call.out.name.split(".")[0], len(call.indices)) for call in trainer.calls]
    czech = [("cs_cac", count) for count in [200] + [20] * 4 + [2] * 4]
    assert runs == czech + [("sv_talbanken", count) for count in [200] + [20] * 4]


@pytest.mark.parametrize("arguments", ["--treebanks sv_talbanken", "--preset paper"])
def test_without_a_network_it_says_what_to_download(run_grid, trainer, tmp_path, arguments):
    result = run_grid(arguments, "--release 2.0")
    assert result.status == 1
    assert "UD_Swedish-Talbanken/r2.0-test/sv-ud-train.conllu" in result.stderr
    assert str(tmp_path / "cache") in result.stderr


def test_a_pipeline_is_scored_from_running_text(run_grid, trainer, data, records, out):
    result = run_grid("--data", data, "--recipes pipeline lstm1-fo --seeds 2")
    assert result.status == 0
    by_name = {record.configuration.recipe["name"]: record for record in records()}
    assert list(by_name["lstm1-fo"].test.metrics) == ["UAS", "LAS", "CLAS"]
    assert by_name["pipeline"].test.metrics["Sentences"]["system"] == 1
    assert by_name["pipeline"].by_sentence["all"].correct_heads == (2, 2, 2, 2)
    for text in result.stdout, (out / "report" / "report.md").read_text():
        assert "The scores of pipeline are F1 from running text" in text
        lines = [line.replace("|", " ").split() for line in text.splitlines()]
        assert ["Tokens", "100.00", "±0.00"] in lines
        assert ["Sentences", "0.00", "±0.00"] in lines


def test_any_treebank_is_taken_by_its_repository(run_grid, trainer, records, tmp_path):
    (cache := tmp_path / "cache" / "ud" / "2.9").mkdir(parents=True)
    with zipfile.ZipFile(cache / "UD_Toy-Tiny-r2.9.zip", "w") as archive:
        archive.writestr("top/xx_tiny-ud-test.conllu", conll(8))
        archive.writestr("top/README.md", "License: CC0 1.0")
    refused = run_grid(ONE, "--treebanks UD_Toy-Tiny --release 2.9")
    assert (refused.status, "no training file" in refused.stderr) == (1, True)
    result = run_grid(ONE, "--treebanks UD_Toy-Tiny --release 2.9 --folds 2")
    assert "xx_tiny is UD_Toy-Tiny 2.9. Its licence is CC0 1.0" in result.stderr
    assert [record.configuration.data.treebank for record in records()] == ["xx_tiny"] * 2
    assert records()[0].test.metrics["CLAS"]["recall"] == 50


def test_the_preset_goes_on_without_a_download_unless_sharded(
    run_grid, trainer, tmp_path, monkeypatch
):
    [hebrew] = treebank.find_treebanks(write_treebank(tmp_path / "he_htb"))

    def download(name, release):
        if name != "he_htb":
            raise treebank.TreebankError("no network")
        return hebrew

    monkeypatch.setattr(plan, "download_treebank", download)
    assert run_grid(ONE, "--preset paper --shard 1/2").status == 1
    assert trainer.calls == []
    result = run_grid(ONE, "--preset paper")
    assert "Leaving out cs_cac: no network" in result.stderr
    assert (result.status, len(trainer.calls)) == (0, 5)


def test_the_report_covers_every_record_and_the_terminal_this_command(run_grid, trainer, data, out):
    run_grid("--data", data, "--recipes lstm1-sib")
    assert "lstm1-sib" not in run_grid("--data", data, ONE).stdout
    shutil.rmtree(out / "report")
    assert "lstm1-sib" in run_grid("--report-only").stdout
    assert "lstm1-sib" in (out / "report" / "table4.csv").read_text()
    assert len(trainer.calls) == 2


def test_a_run_that_the_first_release_recorded_is_finished(run_grid, trainer, out):
    (out / "records").mkdir(parents=True)
    shutil.copy(Path(__file__).with_name("record_format_1.json"), out / "records")
    settings = "--epochs 1 --set encoder.hash_bits=16 training.learning_rate=0.05"
    assert "Skipping 1 of 1 runs" in run_grid(ONE, settings).stderr
    assert trainer.calls == []


def test_sigterm_keeps_its_status(run_grid, trainer, data):
    trainer.errors["sparse-fo"] = SystemExit(143)
    assert run_grid("--data", data, ONE).status == 143
