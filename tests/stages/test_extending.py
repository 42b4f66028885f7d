"""A user's encoder, a new output column and a second stage, through the unchanged core."""

import importlib
import json
import pickle
from collections.abc import Callable

import flax.linen as nn
import pytest

import jaxparse
from jaxparse import JaxparseError, Parser, Recipe, _registry
from jaxparse._heads import HEADS, Head
from jaxparse._heads.base import Targets
from jaxparse._heads.losses import class_loss
from jaxparse._heads.tags import classify
from jaxparse.features import Classes, count
from jaxparse.nn import import_code, register_encoder
from jaxparse.treebank import check_tree, write
from tests.support import chinese, sample, tiny, untrained

SHORT = sample("train", longest=8)
CODE = """
from __future__ import annotations
import flax.linen as nn
from jaxparse.nn import register_encoder

@register_encoder("mine")
class Mine(nn.Module):
    width: int = 8

    @nn.compact
    def __call__(self, x, mask, *, train):
        return nn.Dropout(0.1, deterministic=not train)(nn.Conv(self.width, (3,))(x))
"""


class Conv(nn.Module):
    width: int = 32
    kernels: tuple[int, ...] = (3,)
    dropout: float = 0.0
    activation: Callable = nn.tanh

    @nn.compact
    def __call__(self, x, mask, *, train):
        for size in self.kernels:
            x = self.activation(nn.Conv(self.width, (size,))(x)) * mask[..., None]
        return nn.Dropout(self.dropout, deterministic=not train)(x)


@pytest.fixture(autouse=True)
def _registered(monkeypatch):
    monkeypatch.setattr(_registry, "_encoders", dict(_registry._encoders))
    register_encoder("conv")(Conv)


def test_another_encoder_keeps_the_other_components_and_its_own_fields_win():
    default = Recipe.named("default")
    settings = ["encoder.dropout=0.1", "encoder.kernels=3,5", "encoder.word_size=7", "encoder=conv"]
    recipe = default.override(settings)
    own = {"kind": "conv", "width": 32, "kernels": (3, 5), "dropout": 0.1}
    assert recipe.encoder.model_dump() == own
    assert (recipe.scorer, recipe.tagger) == (default.scorer, default.tagger)
    assert recipe.embeddings.word_size == recipe.encoder.word_size == 7
    assert recipe.override(["scorer.dropout=0.5"]).settings()["encoder.dropout"] == 0.1
    assert Recipe.model_validate_json(recipe.model_dump_json()) == recipe
    assert pickle.loads(pickle.dumps(recipe)) == recipe != recipe.override(["encoder.width=1"])


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("encoder.width=wide", "encoder.width='wide': Input should be a valid integer"),
        ("encoder.lstm_size=3", "unknown setting 'encoder.lstm_size'; this recipe has .*width"),
        ("encoder.activation=relu", "unknown setting"),
    ],
)
def test_a_bad_setting_of_an_encoder_is_named(setting, message):
    with pytest.raises(JaxparseError, match=message):
        Recipe.named("default").override(["encoder=conv", setting])


def test_what_cannot_be_an_encoder_is_refused():
    for name, module, message in [
        (Conv, None, "takes a name"),
        ("lstm", Conv, "taken by jaxparse"),
        ("plain", dict, "subclass of flax.linen.Module"),
    ]:
        with pytest.raises(JaxparseError, match=message):
            register_encoder(name)(module)

    for call, message in [
        (lambda x: x[:, 1:], r"one array \[batch, N, D\]"),
        (lambda x: nn.BatchNorm(use_running_average=True)(x), "batch_stats.*LayerNorm"),
    ]:

        @register_encoder("odd")
        class Odd(nn.Module):
            function: Callable = call

            @nn.compact
            def __call__(self, x, mask, *, train):
                return self.function(x)

        with pytest.raises(JaxparseError, match=message):
            untrained(tiny("default", "encoder=odd"), SHORT)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "encoder"),
    [("small-data", "conv"), ("chinese", "attention"), ("char-pointer", "conv")],
)
def test_an_encoder_serves_every_head(name, encoder):
    recipe = tiny(name, f"encoder={encoder}")
    sentences = chinese("train", longest=8) if recipe.units == "characters" else SHORT
    parsed = untrained(recipe, sentences).parse(sentences)
    assert [sentence.forms for sentence in parsed] == [sentence.forms for sentence in sentences]
    for sentence in parsed:
        check_tree(sentence)


def test_commands_find_an_encoder_in_a_file_and_a_checkpoint_says_what_it_needs(run, tmp_path):
    (tmp_path / "mine.py").write_text(CODE)
    write(SHORT, "trees")
    flags = "--recipe lstm1-fo --epochs 1 --set encoder=mine encoder.width=5 training.buckets=1"
    assert "--code FILE" in run("train --train trees --out model", flags).err
    assert run("train --train trees --out model --code mine.py", flags).status == 0
    stored = json.loads((tmp_path / "model" / "model.json").read_text())["recipe"]["encoder"]
    assert stored == {"kind": "mine", "width": 5}
    assert Parser.load("model").recipe.encoder.width == 5
    del _registry._encoders["mine"]
    with pytest.raises(JaxparseError, match=r"^model: .*register_encoder\('mine'\).*--code FILE"):
        Parser.load("model")


def test_a_missing_or_failing_file_of_code_is_named(tmp_path):
    with pytest.raises(JaxparseError, match=r"code\.py: no such file"):
        import_code(tmp_path / "code.py")
    (tmp_path / "code.py").write_text("import json\njson.loads('')\n")
    with pytest.raises(JaxparseError, match=r"code\.py:2: JSONDecodeError"):
        import_code(tmp_path / "code.py")


def test_an_entry_point_registers_an_encoder(tmp_path, monkeypatch):
    (tmp_path / "plugged_in.py").write_text(CODE.replace('@register_encoder("mine")', ""))
    (info := tmp_path / "plugged_in-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: plugged_in\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[jaxparse.encoders]\nplugged = plugged_in:Mine\n")
    monkeypatch.syspath_prepend(tmp_path)
    module = Recipe.named("default").override(["encoder=plugged"]).encoder.module()
    assert type(module) is importlib.import_module("plugged_in").Mine


class FeaturesHead(Head):
    name, fills, metrics = "feats", ("feats",), ("ufeats",)
    serves = staticmethod(lambda recipe: True)

    @staticmethod
    def collect(recipe, sentences, old):
        return {**old, "feats": count(feats for s in sentences for feats in s.feats)}

    def __init__(self, recipe, vocabularies):
        self.config, self.classes = recipe.tagger, Classes(vocabularies["feats"])

    def scores(self, encoded):
        return classify(self.name, len(self.classes), self.config, encoded)

    def targets(self, sentences):
        return Targets([self.classes.encode(sentence.feats) for sentence in sentences])

    def loss(self, scores, targets, lengths):
        return class_loss(scores, targets, lengths)

    def predict(self, scores, given, context):
        return scores.argmax(axis=-1)

    def write(self, text, prediction, request):
        return [
            text.with_columns(feats=self.classes.decode(prediction[1 : len(text) + 1].tolist()))
        ]

    def measure(self, gold, parsed, official):
        pairs = [zip(g.feats, p.feats, strict=True) for g, p in zip(gold, parsed, strict=True)]
        return {"ufeats": 100 * sum(a == b for each in pairs for a, b in each) / official.words}


def test_a_new_column_is_learned_chosen_by_stored_and_written(monkeypatch, tmp_path, capsys):
    monkeypatch.setattr("jaxparse._stages.stage.HEADS", [FeaturesHead, *HEADS])
    schedule = {"epochs": 40, "learning_rate": 0.02, "dev_every": 10, "choose_by": "ufeats"}
    attention = {"kind": "attention", "layers": 1, "heads": 2, "head_size": 16}
    recipe = tiny("default").override({"encoder": attention, "training": schedule})
    summary = jaxparse.train(recipe, SHORT, SHORT, out=tmp_path).summary
    scores = [epoch.dev_scores for epoch in summary.epochs if epoch.dev_scores]
    assert set(scores[0]) == {"ufeats", "upos", "uas", "las"}
    best = summary.epochs[summary.best_epoch - 1].dev_scores
    assert best["ufeats"] == max(each["ufeats"] for each in scores) > 80
    assert f"UFEATS {best['ufeats']:5.2f}  best" in capsys.readouterr().err
    [parsed] = Parser.load(tmp_path).parse([SHORT[0].forms])
    assert sum(a == b != "_" for a, b in zip(parsed.feats, SHORT[0].feats, strict=True)) > 1


def test_an_unknown_metric_is_refused_with_the_known_ones():
    with pytest.raises(JaxparseError, match=r"choose_by='upos'.* are uas, las$"):
        jaxparse.train(tiny("sparse-fo", "training.choose_by=upos"), SHORT, progress=False)


@pytest.mark.slow
def test_a_stage_reads_what_the_one_before_wrote(tmp_path):
    words, trees = (untrained(tiny(name), chinese("train")) for name in ("chinese", "sparse-fo"))
    Parser([*words._stages, *trees._stages]).save(tmp_path)
    assert Parser.load(tmp_path).parse_text("我喜歡看書。") == trees.parse(
        words.parse_text("我喜歡看書。")
    )
