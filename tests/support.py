"""Small data and small recipes, shared by the tests of everything above the decoders."""

import functools
from pathlib import Path

import numpy as np
from conllu import TokenList

from jaxparse import Recipe
from jaxparse._models.interface import ROOT, Tokens
from jaxparse.treebank import Sentence, read

ROOT_FOLDER = Path(__file__).parents[1]
SAMPLE = ROOT_FOLDER / "experiments" / "sample" / "UD_English-Sample"

TINY = {
    "lstm": {"word_size": 16, "tag_size": 16, "lstm_size": 24, "mlp_size": 24},
    "sparse": {"hash_bits": 16},
}


def sample_path(split):
    return SAMPLE / f"en_sample-ud-{split}.conllu"


@functools.cache
def sample(split, longest=16):
    """By default, only the sentences that fit the narrowest prediction bucket."""
    return tuple(s for s in read(sample_path(split), trees=True) if len(s) <= longest)


def tiny(name, *settings):
    recipe = Recipe.named(name)
    small = {"encoder": TINY[recipe.encoder.kind], "training": {"buckets": 1, "epochs": 2}}
    return recipe.override(small).override(settings)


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

    return Tokens(column(words), column(words), column(tags), np.ones(inside.shape, np.int32))
