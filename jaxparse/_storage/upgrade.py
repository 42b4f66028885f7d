"""Checkpoints and result records of every earlier format, in today's. Arrays stay as they are.

Nothing else knows of an older release.
"""

import hashlib
import itertools
import json
from typing import Any

from jaxparse._storage.vocabulary import StoredVocabulary
from jaxparse._text.positions import EVERY_SCRIPT

Fields = dict[str, Any]

CHECKPOINT_FORMAT = 3

# Format 2 and record format 1 kept these settings of an LSTM model under `encoder`.
_UNDER_ENCODER = {
    **{
        key: [f"embeddings.{key}"]
        for key in (
            *("word_size", "tag_size", "ngram_size", "morphology"),
            *("vectors", "most_vectors", "vector_size", "word_dropout", "feature_dropout"),
        )
    },
    "embedding_dropout": ["embeddings.dropout"],
    "scorer": ["scorer.kind"],
    "mlp_size": ["scorer.mlp_size", "tagger.mlp_size"],
    "label_size": ["scorer.label_size"],
    "pointer_size": ["scorer.pointer_size"],
    "tagger": ["tagger.enabled"],
    "sparse_bits": ["sparse.hash_bits"],
    "sparse_weight": ["sparse.weight"],
    "dropout": ["encoder.dropout", "scorer.dropout", "tagger.dropout", "pretrained.dropout"],
    "dtype": [],
}
_OF_THE_MACHINE = (
    *("decoder.backend", "training.micro_batches", "training.steps_per_dispatch"),
    *("pretrained.batch_pieces", "pretrained.rematerialize"),
)

# What a stored recipe means by leaving a setting out. A new setting needs an entry here, with the
# value that does what was done without it. These values never change.
# fmt: off
_UNSTATED: Fields = {
    "units": "words", "inputs": "tags", "tags": "upos", "loss": "margin", "int8": False,
    "training": {
        "min_batches": 1, "max_cells": 2**23, "micro_batches": 1, "steps_per_dispatch": None,
        "precision": "bfloat16", "beta2": 0.999, "clip": None, "adversarial": 0.0, "recency": 0.0,
        "decay": 1.0, "decay_patience": 3, "patience": None, "dev_every": 1, "choose_by": "uas",
        "hold_out": 0.0, "punctuation": True, "punctuation_tags": [], "max_tokens": None,
        "embedding_rate": None, "balance": 0.5, "small_adversarial": 0.0,
    },
    "student": {
        "gold_weight": 2.0, "gold_epochs": 3, "gold_rate": 0.2, "least_count": 5,
        "most_words": 20_000, "most_ngrams": 30_000, "dropout_share": 1.0,
    },
    "pretrained": {
        "name": None, "revision": None, "strip_accents": False, "layers": None, "groups": 4,
        "size": 300, "dropout": 0.0, "batch_pieces": None, "finetune": False,
        "trained_layers": None, "rematerialize": True, "learning_rate": 2e-5, "warmup_steps": 500,
    },
    "tokenizer": {
        "enabled": False, "character_size": 32, "feature_size": 48, "layers": 2, "lstm_size": 64,
        "dropout": 0.3, "epochs": 10, "batch_size": 16, "learning_rate": 5e-3,
    },
    "decoder": {"backend": "auto"},
}
# The same for the sections that a sparse model lacks.
_UNSTATED_IF_NEURAL: Fields = {
    "embeddings": {
        "ngram_size": 0, "morphology": False, "vectors": None, "most_vectors": 100_000,
        "feature_dropout": 2.0, "dropout": 0.0,
    },
    "scorer": {"kind": "mlp"},
    "tagger": {
        "enabled": False, "dropout": 0.0, "columns": [], "column_weight": 1.0, "supertags": 0.0,
    },
    "sparse": {"hash_bits": None, "weight": 1.0},
}
# fmt: on
# The same for the settings that only some kinds of a section have.
_UNSTATED_BY_KIND: dict[tuple[str, ...], Fields] = {
    ("encoder", "lstm"): {"dropout": 0.0, "residual": False},
    ("scorer", "mlp", "biaffine"): {
        "label_size": 100,
        "distances": False,
        "pointer_size": 0,
        "dropout": 0.0,
    },
    ("decoder", "eisner", "mst"): {
        "pruning_loss": False,
        "iterations": 3,
        "mbr": False,
        "constraints": False,
    },
    ("decoder", "arc-hybrid", "arc-standard"): {"features": "states"},
}
# A tokeniser without these vocabularies reads every script in single characters.
_UNSTATED_CUTS = {"cut_scripts": {EVERY_SCRIPT: 0}, "cut_runs": {}}


def upgrade(stored: Fields) -> Fields:
    """Returns a checkpoint's `model.json`, or a record of the grid, in today's format.

    Both are as `json.load` gives them. One of a later format is unchanged.
    """
    stored, version = _copied(stored), stored.get("format_version", 1)
    is_record = "configuration" in stored
    steps = [_record_2] if is_record else [_checkpoint_2, _checkpoint_3]
    if version > len(steps) + 1:
        return stored
    for step in steps[version - 1 :]:
        stored = step(stored)
    owners = (
        [stored["configuration"]] if is_record else itertools.chain([stored], *stored["stages"])
    )
    for recipe in filter(None, (owner.get("recipe") for owner in owners)):
        _add_unstated(recipe)
    if not is_record and stored["recipe"]["tokenizer"]["enabled"]:
        for model in stored["stages"][0]:
            model["vocabularies"] = _stored(_UNSTATED_CUTS) | model["vocabularies"]
    for model in () if is_record else itertools.chain(*stored["stages"]):
        _add_vocabularies(model["vocabularies"])
    return stored


def _add_vocabularies(stored: Fields) -> None:
    """Adds those that a model lacks, with what its other vocabularies say."""
    if "predicted_tags" in stored and "combinations" not in stored:
        stored |= _stored({"combinations": {"\t\t": 0}})  # One row without cells allows any.
    if "lemmas" in stored and "lemma_evidence" not in stored:
        stored |= _cached_lemmas([StoredVocabulary(**stored[n]) for n in ("lemmas", "lemma_rules")])


def _stored(vocabularies: Fields) -> Fields:
    return {name: StoredVocabulary.of(counts).model_dump() for name, counts in vocabularies.items()}


def _cached_lemmas(old: list[StoredVocabulary]) -> Fields:
    """Learning the rules again would slow every start, so the cache keeps them if it is on."""
    from jaxparse._runtime.cache import active_store  # A record needs no JAX.

    store = active_store()
    key = "lemmas", store and store.source, [each.checksum for each in old]
    name = hashlib.sha256(repr(key).encode()).hexdigest()
    if store and (content := store.read(name)):
        return json.loads(content)
    new = _stored(_lemmas(*(each.to_dict() for each in old)))
    if store:
        store.write(name, json.dumps(new).encode())
    return new


def _lemmas(entries: dict[str, int], rules: dict[str, int]) -> Fields:
    """The rules were edit trees of depth one on composed letters, and typos taught lemmas too."""
    from jaxparse._lemmas.lemmatiser import learn_rules, printable
    from jaxparse._lemmas.rules import letters
    from jaxparse.features import is_private

    words = [(list(map(printable, entry.split("\t"))), n) for entry, n in entries.items()]
    as_itself = {form.lower(): n for (form, _, lemma), n in reversed(words) if form == lemma}
    lemmas = {}
    for (form, tag, lemma), n in words:
        # The first part of a split word had the whole one's lemma, as "some" had "someone".
        is_part = lemma.lower().startswith(form.lower()) and len(lemma) > len(form) + 2
        is_rare = 10 * n < as_itself.get(form.lower(), 0)
        if (
            form
            and lemma
            and not (is_part and is_rare)
            and (lemma.isalpha() or not is_private(lemma))
        ):
            lemmas[f"{form}\t{tag}\t{lemma}"] = n
    return {
        **learn_rules(lemmas, "", is_deep=False),
        **{name: {} for name in ("lemma_joint", "joint_weights", "labels_without_lemma")},
        "lemmas": lemmas,
        "lemma_rules": {letters(name): n for name, n in rules.items()},
    }


def _copied(value: Any) -> Any:
    """Returns a deep copy of JSON, without visiting each symbol of its long vocabularies."""
    if isinstance(value, dict):
        return {key: _copied(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_copied, value) if value and isinstance(value[0], dict | list) else value)
    return value


def _add_unstated(recipe: Fields) -> None:
    neural = {} if recipe["encoder"]["kind"] == "sparse" else _UNSTATED_IF_NEURAL
    for name, value in (_UNSTATED | neural).items():
        is_section = isinstance(value, dict)
        recipe[name] = value | recipe.get(name, {}) if is_section else recipe.get(name, value)
    for (section, *kinds), values in _UNSTATED_BY_KIND.items():
        if recipe.get(section, {}).get("kind") in kinds:
            recipe[section] = values | recipe[section]


def _record_2(record: Fields) -> Fields:
    configuration = record["configuration"]
    recipe, files = configuration["recipe"], configuration.get("files", {})
    # A record has the recipe as it was asked for, in which None meant that these are on.
    _spell_out(recipe, unset=True)
    for section, key in (each.split(".") for each in _OF_THE_MACHINE):
        recipe[section].pop(key, None)
    renamed = {"encoder.vectors": "embeddings.vectors"}
    configuration["files"] = {renamed.get(key, key): digest for key, digest in files.items()}
    return record | {"format_version": 2}


def _checkpoint_3(manifest: Fields) -> Fields:
    """Each model names its parser's whole recipe, and holds what training found in other files."""
    *tokenizers, last = stages = manifest["stages"]
    for model in last:
        own = model.get("recipe")
        if own and own.get("units") == "text":  # Training has not got past the tokeniser.
            model["recipe"] = own = None
        elif own:
            model["sources"] = _trained(own)
    sources = _trained(manifest["recipe"])
    is_whole = len(stages) > manifest["recipe"]["tokenizer"]["enabled"]
    for model in last if is_whole else ():
        model.setdefault("sources", sources)
    for models in tokenizers:
        for model, parser in zip(models, last, strict=True):
            model["recipe"] = parser.get("recipe")
    if run := manifest.get("run"):
        run |= {"chosen": [], "rate_factor": run.pop("rate_share", 1.0)}
    return manifest | {"format_version": 3}


def _trained(recipe: Fields) -> Fields:
    """Spells out a trained model's recipe, and returns the results of training that it held."""
    sources = _spell_out(recipe, unset=not recipe.get("pretrained", {}).get("name"))
    pretrained = recipe["pretrained"]
    pretrained["strip_accents"] = bool(pretrained["name"] and pretrained["match_case"])
    return sources


def _spell_out(recipe: Fields, *, unset: bool) -> Fields:
    """Gives each setting today's key, and returns those that were results of training."""
    encoder = recipe["encoder"]
    for old in encoder.keys() & _UNDER_ENCODER if encoder["kind"] == "lstm" else ():
        value = encoder.pop(old)
        for section, key in (home.split(".") for home in _UNDER_ENCODER[old]):
            recipe.setdefault(section, {}).setdefault(key, value)
    _add_unstated(recipe)
    pretrained = recipe["pretrained"]
    pretrained |= {key: unset for key in ("match_case", "int8") if pretrained.get(key) is None}
    for section in (pretrained, recipe.get("scorer", {})):
        section.pop("dtype", None)
    return {
        "vector_size": recipe.get("embeddings", {}).pop("vector_size", None),
        "revision": pretrained["revision"],
        "fingerprint": pretrained.pop("fingerprint", None),
    }


def _checkpoint_2(manifest: Fields) -> Fields:
    """Format 1 has one model, whose vocabularies are objects in the order of their ids."""
    vocabularies = manifest["vocabularies"]
    _check_order(vocabularies)
    # Its trees have one root, which takes the commonest root label.
    root_label = dict(itertools.islice(vocabularies["root_labels"].items(), 1))
    vocabularies = vocabularies | {"root_labels": root_label, "roots": {}}
    for epoch in manifest["run"]["summary"]["epochs"] if manifest.get("run") else ():
        if epoch["dev_uas"] is not None:
            epoch["dev_scores"] = {"uas": epoch["dev_uas"], "las": epoch["dev_las"]}
    model = {
        "weights": {"folder": manifest["weights"], "checksums": manifest["checksums"]},
        "vocabularies": _stored(vocabularies),
    }
    return {"recipe": manifest["recipe"], "run": manifest.get("run"), "stages": [[model]]}


def _check_order(vocabularies: dict[str, dict[str, int]]) -> None:
    """Ids follow the order of the keys, which cannot be restored among equal counts.

    Counts were written in falling order, except by `--init`, which alone stored prefixes. The
    vocabularies' names were never in alphabetical order.
    """
    rises = (a < b for v in vocabularies.values() for a, b in itertools.pairwise(v.values()))
    if list(vocabularies) == sorted(vocabularies) or (
        "prefixes" not in vocabularies and any(rises)
    ):
        raise ValueError(
            "a tool has reordered the keys of its vocabularies, whose order gives their ids; "
            "restore the original file"
        )
