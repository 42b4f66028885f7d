"""Learning from gold and model-labelled sentences together."""

import json
import zipfile

import jax
import numpy as np
import pytest

import jaxparse
from jaxparse import JaxparseError, Parser, treebank
from jaxparse._cli import run
from jaxparse._model import Stage
from jaxparse._recipes import StudentConfig
from jaxparse._training.fitting import _epochs
from jaxparse._training.labelled import Labels
from jaxparse._training.plan import plan_run
from jaxparse._training.warm_start import WarmStart
from jaxparse.features import ABSENT
from jaxparse.treebank import Sentence
from tests.support import dropout, sample, tiny, untrained, weights

TRAIN, DEV = sample("train", longest=9), sample("dev")[:6]


def labelled(text, upos="NOUN", **columns):
    forms = text.split()
    cells = {"upos": upos, "labels": "dep", **columns}
    sentence = Sentence.from_forms(forms).with_columns(
        **{name: [cell] * len(forms) for name, cell in cells.items()}
    )
    return sentence.with_tree(range(len(forms)), ["root", *sentence.labels[1:]])


def planned(folder, sentences, *settings, recipe="pipeline", dev=DEV):
    treebank.write(sentences, folder / "labels.conllu")
    labels = Labels([folder / "labels.conllu"], "teacher", ("text.txt",))
    return plan_run(tiny(recipe, *settings), TRAIN, dev, None, None, None, lambda _: labels).stages


def test_nothing_but_input_vocabularies_is_collected_from_the_teacher(tmp_path):
    wrong = {"upos": "ODD", "xpos": "ODD", "feats": "Odd=Yes", "labels": "odd", "lemmas": "odd"}
    sentences = [labelled(f"zebra quokka {'x' * n}", **wrong) for n in range(1, 9)]
    tokenizer, student = planned(tmp_path, sentences)
    alone = plan_run(tiny("pipeline"), TRAIN, DEV, None, None, None).stages
    assert tokenizer.stage.vocabularies == alone[0].stage.vocabularies
    assert not tokenizer.corpus.labelled_sentences
    own, gold = student.stage.vocabularies, alone[1].stage.vocabularies
    assert {name for name in own if own[name] != gold.get(name)} == {
        "words",
        "rare_words",
        "ngrams",
    }
    assert own["words"]["zebra"] == 8

    examples = student.stage.training_set(TRAIN, None, student.corpus.labelled_sentences).examples
    assert len(examples) == len(TRAIN) + 8
    _, targets = examples[-1].arrays
    assert {*targets["tags"], *targets["xpos"], *targets["tree"].labels[2:]} == {ABSENT}
    features = np.array(list(own["supertags"]))
    is_set = np.unpackbits(targets["supertags"], axis=-1, count=len(features)).any(axis=0)
    assert all(feature.endswith(" root") for feature in features[is_set])


def test_a_student_has_a_share_of_the_dropout_and_its_tokeniser_all_of_it(tmp_path):
    settings = *dropout(0.4), "tokenizer.dropout=0.4", "student.dropout_share=0.5"
    tokenizer, student = planned(tmp_path, [labelled("zebra quokka")], *settings)
    alone = plan_run(tiny("pipeline", *settings), TRAIN, DEV, None, None, None).stages[-1]
    for stage, rate in [(student.stage, 0.2), (alone.stage, 0.4)]:
        own = stage.settings
        parts = own.embeddings, own.encoder, own.scorer, own.tagger
        assert {part.dropout for part in parts} == {rate}
    assert tokenizer.stage.settings.network.dropout == 0.4


def test_a_warm_start_from_a_student_takes_none_of_its_gold_sentences_for_new(tmp_path):
    [(student, *_)] = planned(tmp_path, [labelled("zebra quokka")], recipe="default")
    start, new = WarmStart(student, {}, 1.0), labelled("the okapi")
    assert any(form.lower() not in student.inputs.words for s in TRAIN for form in s.forms)
    assert [s for s in [*TRAIN, new] if start.cannot_have_seen(s)] == [new]

    unlisted = {name: v for name, v in student.vocabularies.items() if name != "rare_words"}
    start = start._replace(stage=Stage(student.settings, unlisted))
    assert not any(map(start.cannot_have_seen, TRAIN))


def test_a_column_that_the_teacher_does_not_fill_teaches_nothing(tmp_path):
    student = planned(tmp_path, [labelled("zebra quokka")])[-1]
    assert "_" in student.stage.vocabularies["feats"]
    examples = student.stage.training_set(TRAIN, None, student.corpus.labelled_sentences).examples
    assert set(examples[-1].arrays[1]["feats"]) == {ABSENT}


def test_rare_words_names_and_addresses_get_no_vector(tmp_path):
    def times(count, text, upos="NOUN"):
        return [labelled(f"{text} {'x' * n}", upos) for n in range(1, count + 1)]

    sentences = times(5, "zebra eva@example.org") + times(4, "quokka")
    sentences += times(49, "Qvarnström", "PROPN") + times(50, "Uppsala", "PROPN")
    found = planned(tmp_path, sentences, recipe="default")[0].stage.vocabularies
    assert {"zebra", "uppsala"} <= found["words"].keys()
    assert not {"quokka", "qvarnström", "eva@example.org"} & found["words"].keys()
    assert "> zebra" in found["ngrams"]
    assert not {"> quokka", "< qvar", "> nström"} & found["ngrams"].keys()
    assert min(found["words"].values()) >= 5


def test_vocabularies_keep_the_commonest_symbols_within_their_limits(tmp_path):
    sentences = [labelled(f"zebra {'x' * n}") for n in range(1, 100)]
    limits = "student.most_words=3", "student.most_ngrams=7", "student.least_count=1"
    found = planned(tmp_path, sentences, *limits, recipe="default")[0].stage.vocabularies
    assert (len(found["words"]), len(found["ngrams"])) == (3, 7)
    assert next(iter(found["words"])) == "zebra"


def test_repeats_gold_sentences_and_overlaps_with_dev_are_left_out(tmp_path):
    dev = [labelled("a b c d e f g h i"), labelled("Do n't go !")]
    texts = ["so , B c d e f g h i too", "DON'T go", "b c d e f g h", "b c d e f g h"]
    texts += [" ".join(TRAIN[0].forms), "x " * 20]
    [own] = planned(
        tmp_path, map(labelled, texts), "training.max_length=19", recipe="default", dev=dev
    )
    assert [" ".join(s.forms) for s in own.corpus.labelled_sentences] == ["b c d e f g h"]
    assert own.corpus.labelled.summary.overlapping == 2
    with pytest.raises(JaxparseError, match="no sentence is left"):
        planned(tmp_path, dev, recipe="default", dev=dev)


def test_excluded_sentences_are_left_out_too_and_make_another_run(tmp_path, monkeypatch):
    test, other = labelled("It came late ."), labelled("zebra quokka")
    treebank.write([test, other], tmp_path / "labels.conllu")
    (tmp_path / "text.txt").write_text("It came late.")
    labels, plans = Labels([tmp_path / "labels.conllu"], "teacher", ("text.txt",)), []

    def stop(plan, overwrite):
        plans.append(plan)
        raise KeyboardInterrupt

    monkeypatch.setattr("jaxparse._training.entry.label", lambda *_, **__: labels)
    monkeypatch.setattr("jaxparse._training.entry.check_hosts_agree", stop)
    for exclude in ([], [test]):
        with pytest.raises(KeyboardInterrupt):
            jaxparse.train(
                tiny("default"),
                TRAIN,
                DEV,
                teacher="en",
                unlabelled=tmp_path / "text.txt",
                exclude=exclude,
            )
    kept = [[s.forms for s in plan.stages[0].corpus.labelled_sentences] for plan in plans]
    assert kept == [[test.forms, other.forms], [other.forms]]
    assert plans[0].data != plans[1].data


def test_words_that_differ_in_a_vowel_sign_do_not_overlap(tmp_path):
    [own] = planned(tmp_path, [labelled("काम")], recipe="default", dev=[labelled("कम")])
    assert len(own.corpus.labelled_sentences) == 1


def test_an_epoch_repeats_the_gold_and_the_last_phase_has_nothing_else(tmp_path):
    sentences = [labelled(f"{'x' * n} " * 12) for n in range(1, 8)]
    [(stage, _, corpus, *_)] = planned(tmp_path, sentences, recipe="default")
    examples = stage.training_set(corpus.train, None, corpus.labelled_sentences)
    data, phase, _ = _epochs(stage, examples, corpus, StudentConfig(gold_weight=3))
    gold = [len(sentence) for sentence in TRAIN]
    for each, expected in [(data, gold * 3 + [12] * 7), (phase.data, gold)]:
        lengths = [n for batch in each.batches.shuffled(0) for n in batch.lengths if n]
        assert sorted(lengths) == sorted(expected)
        assert each.words == sum(expected)
    assert _epochs(stage, examples, corpus, StudentConfig(gold_epochs=0))[1] is None


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="accelerators sum in no fixed order")
def test_a_student_resumes_in_either_phase_and_its_card_names_the_labels(tmp_path, capsys):
    untrained(tiny("default"), TRAIN).save(tmp_path / "teacher")
    lines = [" ".join(s.forms[::-1]) for s in TRAIN] + [" ".join(DEV[0].forms)]
    (tmp_path / "text.txt").write_text("\n".join(lines))
    settings = "student.gold_epochs=2", "student.gold_rate=0.5", "training.embedding_rate=0.05"
    recipe = tiny("default", *settings)
    options = {"teacher": tmp_path / "teacher", "unlabelled": tmp_path / "text.txt"}

    def stop(epoch):
        raise KeyboardInterrupt

    for _ in range(3):
        with pytest.raises(KeyboardInterrupt):
            jaxparse.train(recipe, TRAIN, DEV, out=tmp_path / "a", on_epoch=stop, **options)
    resumed = jaxparse.train(recipe, TRAIN, DEV, out=tmp_path / "a", **options)
    assert capsys.readouterr().err.count("with the gold sentences alone") == 1

    for name, sentences in [("train", TRAIN), ("dev", DEV)]:
        treebank.write(sentences, tmp_path / name)
    (tmp_path / "recipe.json").write_text(recipe.model_dump_json())
    paths = {"train": "train", "dev": "dev", "config": "recipe.json", "out": "b"}
    paths |= {"labels": "a/labels", **options}
    assert run(["train", *(f"--{key}={tmp_path / path}" for key, path in paths.items())]) == 0
    assert not (tmp_path / "b" / "labels").exists()
    summary = json.loads((tmp_path / "b" / "model.json").read_text())["run"]["summary"]
    assert [e["loss"] for e in summary["epochs"]] == [e.loss for e in resumed.summary.epochs]
    assert len(summary["epochs"]) == 4
    assert all(map(np.array_equal, weights(resumed.parser), weights(Parser.load(tmp_path / "b"))))

    jaxparse.share(tmp_path / "a", tmp_path / "shared.zip")
    with zipfile.ZipFile(tmp_path / "shared.zip") as archive:
        card = archive.read("README.md").decode()
        assert not any("labels" in name for name in archive.namelist())
    assert f"{resumed.summary.teaching.sentences} model-labelled sentences" in card
    assert "The teacher model was `default`, and the text was `text.txt`." in card


@pytest.mark.parametrize("given", [{"teacher": "m"}, {"unlabelled": "t"}, {"labels": "l"}])
def test_a_teacher_and_its_text_go_together(given):
    with pytest.raises(JaxparseError, match="go together"):
        jaxparse.train("default", TRAIN, **given)
