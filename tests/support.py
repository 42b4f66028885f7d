"""Small data and small recipes, shared by the tests of everything above the decoders."""

import functools
import io
from pathlib import Path

import jax
import numpy as np
from conllu import TokenList
from udtools import udeval
from udtools.validator import Validator

from jaxparse import Parser, Recipe, _model
from jaxparse._model.prediction import Predictor
from jaxparse.nn._tokens import ROOT, Tokens
from jaxparse.treebank import Sentence, read

ROOT_FOLDER = Path(__file__).parents[1]
SAMPLE = ROOT_FOLDER / "experiments" / "sample" / "UD_English-Sample"

TINY = {
    **{"embeddings.word_size": 16, "embeddings.tag_size": 16, "embeddings.ngram_size": 16},
    **{"encoder.lstm_size": 24, "encoder.hash_bits": 16, "sparse.hash_bits": 14},
    **{"scorer.mlp_size": 24, "scorer.pointer_size": 24, "scorer.label_size": 12},
    "tagger.mlp_size": 24,
}


def sample_path(split):
    return SAMPLE / f"en_sample-ud-{split}.conllu"


@functools.cache
def sample(split, longest=16):
    """By default, only the sentences that fit the narrowest prediction bucket."""
    return tuple(s for s in read(sample_path(split), trees=True) if len(s) <= longest)


@functools.cache
def chinese(split, longest=16):
    """By default, only the sentences that fit the narrowest prediction bucket."""
    sentences = read(chinese_path(split), trees=True)
    return tuple(s for s in sentences if sum(map(len, s.forms)) <= longest)


def chinese_path(split):
    return SAMPLE.with_name("UD_Chinese-Sample") / f"zh_sample-ud-{split}.conllu"


def tiny(name, *settings):
    recipe = Recipe.named(name)
    sizes = {key: size for key, size in TINY.items() if recipe.settings().get(key)}
    if not name.startswith("lstm") and "encoder.layers" in recipe.settings():
        sizes["encoder.layers"] = 1
    training = {"buckets": 1, "epochs": 2, "hold_out": 0, "small_adversarial": 0}
    return recipe.override(sizes | {"training": training}, settings)


def dropout(rate):
    return [f"{part}.dropout={rate}" for part in ("encoder", "scorer", "tagger", "embeddings")]


def new_stage(settings, sentences, start=None):
    """A recipe stands for its last stage."""
    settings = settings.stages[-1] if isinstance(settings, Recipe) else settings
    return _model.new_stage(settings, sentences, start)


def parser_of(stage):
    """A parser of one predictor and its weights."""
    sections = dict(stage[0].stage.settings)
    return Parser(
        [Recipe(**{k: v for k, v in sections.items() if k in Recipe.model_fields})], [stage]
    )


def random_params(stage, scale=0.3, seed=0):
    rng = np.random.default_rng(seed)
    shapes = jax.eval_shape(stage.init, jax.random.key(0))
    return jax.tree.map(lambda x: rng.normal(0, scale, x.shape).astype(x.dtype), shapes)


def untrained(recipe, sentences, scale=0.3, seed=0):
    """A parser with random weights, which costs no training step's compilation."""
    stages = [new_stage(settings, sentences)[0] for settings in recipe.stages]
    return Parser(
        [recipe], [(Predictor(each), random_params(each, scale, seed)) for each in stages]
    )


def predictor_of(parser):
    return parser._stages[-1][0]


def params_of(parser):
    return parser._stages[-1][1]


def weights(parser):
    return jax.tree.leaves(params_of(parser))


def official_scores(gold, system):
    texts = ["".join(s.to_conllu() for s in sentences) for sentences in (gold, system)]
    scores = udeval.evaluate(*(udeval.load_conllu(io.StringIO(t), "sample", {}) for t in texts))
    return {name: 100 * score.f1 for name, score in scores.items()}


def assert_valid(text):
    """As `udvalidate --level 2` judges it."""
    report = io.StringIO()
    state = Validator(lang="ud", level=2, output=report).validate_file_handle(io.StringIO(text))
    assert state.passed(), report.getvalue()


def tagged(forms, tags=None, heads=None, labels=None):
    size = len(forms)
    columns = zip(
        forms, tags or ["NOUN"] * size, heads or ["_"] * size, labels or ["_"] * size, strict=True
    )
    fields = ("form", "upos", "head", "deprel")
    return Sentence.from_tokenlist(
        TokenList(
            [{"id": i, **dict(zip(fields, row, strict=True))} for i, row in enumerate(columns, 1)]
        )
    )


def random_tokens(lengths, size, *, words=12, tags=7, seed=0):
    rng = np.random.default_rng(seed)
    inside = np.arange(size)[None] <= np.array(lengths)[:, None]

    def column(symbols):
        ids = np.where(inside, rng.integers(ROOT + 1, symbols, inside.shape), 0).astype(np.int32)
        ids[:, 0] = ROOT
        return ids

    counts = (inside & (np.arange(size) > 0)[None]).astype(np.int32)
    return Tokens(column(words), column(words), column(tags), counts)
