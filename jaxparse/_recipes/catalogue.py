"""The named recipes, as settings over the defaults of the sections."""

from typing import Any, get_args

from jaxparse._recipes.sections import Part

_STUDY_ENCODERS: dict[str, dict[str, Any]] = {
    "lstm1": {"encoder.layers": 1},
    "lstm2": {"encoder.layers": 2},
    "biaffine": {"encoder.layers": 2, "encoder.scorer": "biaffine"},
    "sparse": {
        "encoder": "sparse",
        "training": {"epochs": 10, "optimizer": "adagrad", "learning_rate": 0.02, "average": True},
    },
}

_STUDY_ORDERS: dict[str, dict[str, Any]] = {
    "fo": {},
    "sib": {"decoder.parts": "siblings"},
    "so": {"decoder.parts": "grandparents"},
    # The dense third-order table has n^4 entries, too many to score at any useful length.
    "to": {"decoder": {"parts": get_args(Part), "exact_up_to": 0, "candidates": 6}},
}

_DEFAULT: dict[str, Any] = {
    "inputs": "words",
    "decoder": "mst",
    "loss": "heads",
    "encoder.layers": 3,
    "encoder.lstm_size": 128,
    "encoder.tag_size": 100,
    "encoder.ngram_size": 100,
    "encoder.morphology": True,
    "encoder.scorer": "biaffine",
    "encoder.mlp_size": 256,
    "encoder.label_size": 64,
    "encoder.tagger": True,
    "encoder.word_dropout": 1.0,
    "encoder.embedding_dropout": 0.2,
    "encoder.dropout": 0.33,
    "training.epochs": 40,
    "training.batch_size": 32,
    "training.min_batches": 50,
    "training.learning_rate": 3e-3,
    "training.beta2": 0.95,
    "training.clip": 5.0,
    "training.average": True,
    "training.recency": 8.0,
    "training.patience": 6,
    "training.choose_by": "las",
    "training.hold_out": 0.1,
    "training.max_length": 150,
    "training.buckets": 6,
}

_SMALL_DATA = _DEFAULT | {
    "decoder": "eisner",
    "decoder.parts": "siblings,grandparents",
    "decoder.exact_up_to": 32,
    "encoder.layers": 2,
    "encoder.lstm_size": 200,
    "encoder.sparse_bits": 20,
    "training.epochs": 50,
    "training.hold_out": 0.0,
    "training.buckets": 3,
    "training.patience": 10,
    "training.dev_every": 2,
}

# Section 4.2 of the Chinese paper, and StackPtr where that is silent.
_CHARACTERS: dict[str, Any] = {
    "units": "characters",
    "inputs": "words",
    "loss": "heads",
    "encoder.word_size": 500,
    "encoder.layers": 3,
    "encoder.lstm_size": 512,
    "encoder.pointer_size": 512,
    "encoder.scorer": "biaffine",
    "encoder.mlp_size": 512,
    "encoder.label_size": 128,
    "encoder.dropout": 0.33,
    "training.epochs": 100,
    "training.batch_size": 32,
    "training.beta2": 0.9,
    "training.clip": 5.0,
    "training.decay": 0.75,
    "training.patience": 15,
    "training.hold_out": 0.1,
    "training.max_length": 256,
    "training.buckets": 6,
}

_CHINESE = _DEFAULT | {
    "units": "characters",
    "decoder": "eisner",
    "encoder.lstm_size": 200,
    "encoder.morphology": False,
    "encoder.embedding_dropout": 0.05,
    "training.batch_size": 16,
    "training.max_length": 256,
}

RECIPES: dict[str, dict[str, Any]] = {
    "default": _DEFAULT,
    "small-data": _SMALL_DATA,
    "chinese": _CHINESE,
    "char-pointer": _CHARACTERS | {"decoder": "pointer"},
    "char-eisner": _CHARACTERS | {"encoder.tagger": True},
    **{
        f"{encoder}-{order}": _STUDY_ENCODERS[encoder] | _STUDY_ORDERS[order]
        for encoder in _STUDY_ENCODERS
        for order in _STUDY_ORDERS
    },
}
