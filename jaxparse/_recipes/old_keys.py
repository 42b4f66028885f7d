"""The keys of release 0.1, which kept the settings of every neural component under `encoder`.

They are still read everywhere. A recipe with that release's encoders is also dumped in them,
because result records and the names of runs follow from its dump.
"""

import copy
from collections.abc import Mapping
from typing import Any

from jaxparse._recipes.encoders import config_class
from jaxparse._recipes.sections import TokenizerConfig

Fields = dict[str, Any]

MOVED = {
    **{
        key: (f"embeddings.{key}",)
        for key in (
            *("word_size", "tag_size", "ngram_size", "morphology"),
            *("vectors", "most_vectors", "vector_size", "word_dropout", "feature_dropout"),
        )
    },
    "embedding_dropout": ("embeddings.dropout",),
    "scorer": ("scorer.kind",),
    "mlp_size": ("scorer.mlp_size", "tagger.mlp_size"),
    "label_size": ("scorer.label_size",),
    "pointer_size": ("scorer.pointer_size",),
    "tagger": ("tagger.enabled",),
    "sparse_bits": ("sparse.hash_bits",),
    "sparse_weight": ("sparse.weight",),
    "dropout": ("scorer.dropout", "tagger.dropout", "pretrained.dropout"),
    "dtype": ("scorer.dtype", "pretrained.dtype"),
}
NEURAL_SECTIONS = ("embeddings", "scorer", "tagger", "sparse")
# Later settings, which a dump has only where they are not at their defaults.
ADDED = (
    *("decoder.backend", "training.max_cells", "training.punctuation_tags"),
    *("training.micro_batches", "training.steps_per_dispatch", "training.precision", "int8"),
    *("pretrained.dropout", "pretrained.dtype", "tagger.columns", "decoder.pruning_loss"),
    *("pretrained.match_case", "pretrained.layers", "pretrained.int8", "pretrained.batch_pieces"),
    *("pretrained.trained_layers", "pretrained.rematerialize"),
    *("encoder.residual", "scorer.distances", "tagger.column_weight", "tagger.supertags"),
    "training.adversarial",
    *(f"tokenizer.{name}" for name in TokenizerConfig.model_fields),
)


def aliases(kind: str) -> dict[str, tuple[str, ...]]:
    """Each old key that this kind of encoder leaves to other components, with today's keys for it.

    A module's own field wins. Only the LSTM shares its `dropout` and `dtype`, as it always has.
    """
    own = config_class(kind).model_fields
    return {
        f"encoder.{key}": (f"encoder.{key}",) * (key in own) + homes
        for key, homes in MOVED.items()
        if kind == "lstm" or (kind != "sparse" and key not in own)
    }


def alias_values(flat: Mapping[str, Any]) -> Fields:
    return {old: flat[homes[0]] for old, homes in aliases(flat["encoder.kind"]).items()}


def spelling(kind: str, key: str) -> str:
    """The name that a setting has in a dump."""
    olds = (old for old, homes in aliases(kind).items() if key in homes and kind == "lstm")
    return next(olds, key)


def read(dump: Fields) -> Fields:
    """With each setting under its component. Where both keys are given, today's wins."""
    dump = copy.deepcopy(dump)
    for old, homes in aliases(dump["encoder"]["kind"]).items():
        if (key := old.removeprefix("encoder.")) in dump["encoder"]:
            value = dump["encoder"].pop(key)
            for section, name in (home.split(".") for home in homes):
                if isinstance(dump.setdefault(section, {}), dict):
                    dump[section].setdefault(name, value)
    return dump


def write(dump: Fields, flat: Mapping[str, Any], defaults: Mapping[str, Any]) -> Fields:
    """Less what the old keys of its encoder, or else the defaults, already say."""
    implied = {key: defaults[key] for key in ADDED}
    if flat["encoder.kind"] != "lstm":  # Another encoder's field of this name is its own.
        del implied["encoder.residual"]
    if flat["encoder.kind"] == "lstm":
        for homes in aliases("lstm").values():
            implied |= {home: flat[homes[0]] for home in homes if not home.startswith("encoder.")}
    for key, value in implied.items():
        section, _, name = key.rpartition(".")
        if flat.get(key, value) == value:
            (dump.get(section, {}) if section else dump).pop(name, None)
    unused = NEURAL_SECTIONS if flat["encoder.kind"] == "sparse" else ()
    return {name: value for name, value in dump.items() if value != {} and name not in unused}
