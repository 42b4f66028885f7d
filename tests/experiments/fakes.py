"""Stand-ins for training, and made-up treebanks and records."""

import dataclasses
import hashlib
from types import SimpleNamespace

from experiments._running.records import Configuration, DataFingerprint, Record
from jaxparse import Recipe
from jaxparse.treebank import Sentence

# Attaching each word to the one before gets words 3 and 4 right, and the label of word 4.
UD_WORDS = [
    ("the", "DET", "DT", 2, "det"),
    ("dog{}", "NOUN", "NN", 0, "root"),
    ("in", "ADP", "IN", 2, "case"),
    ("Rome", "PROPN", "NNP", 3, "nmod"),
    (".", "PUNCT", ".", 2, "punct"),
]
PENN_WORDS = [(form, xpos, xpos, head, label) for form, _, xpos, head, label in UD_WORDS]


def conll(count, words=UD_WORDS):
    """Sentences whose second word ends in the sentence's index."""
    return "".join(
        "".join(
            f"{position}\t{form.format(index)}\t_\t{upos}\t{xpos}\t_\t{head}\t{label}\t_\t_\n"
            for position, (form, upos, xpos, head, label) in enumerate(words, start=1)
        )
        + "\n"
        for index in range(count)
    )


def write_treebank(folder, words=UD_WORDS, *, train=40, dev=3, name="{}.conllu"):
    folder.mkdir(parents=True, exist_ok=True)
    for split, count in [("train", train), ("dev", dev), ("test", 4)]:
        if count:
            (folder / name.format(split)).write_text(conll(count, words), encoding="utf-8")
    return folder


@dataclasses.dataclass(frozen=True)
class Summary:
    sentences: int
    best_epoch: int = 1
    epochs: tuple = ()


class Trainer:
    """Stands in for `jaxparse.train`. Its parser attaches each word to the one before."""

    pretrained = None

    def __init__(self):
        self.calls = []
        self.errors = {}

    def __call__(self, recipe, train, dev=None, *, out=None, **teaching):
        own = next(iter(train.values())) if isinstance(train, dict) else train
        indices = [int(sentence.forms[1][3:]) for sentence in own if "dog" in sentence.forms[1]]
        self.calls.append(
            SimpleNamespace(
                recipe=recipe,
                train=train,
                indices=indices,
                dev=dev,
                out=out,
                teaching=teaching,
            )
        )
        if recipe.name in self.errors:
            raise self.errors[recipe.name]
        self.is_pipeline = recipe.name == "pipeline"
        return SimpleNamespace(parser=self, summary=Summary(len(own)), seconds=0.0)

    def predicts(self):
        return {"heads", "labels", *["forms", "sentences"] * self.is_pipeline}

    def parse(self, sentences):
        return [s.with_tree(range(len(s)), ["root"] + ["nmod"] * (len(s) - 1)) for s in sentences]

    def parse_gold(self, gold):
        """A pipeline takes all the text for one sentence."""
        words = [form for sentence in gold for form in sentence.forms]
        return self.parse([Sentence.from_forms(words)] if self.is_pipeline else gold)

    def take(self):
        calls, self.calls = self.calls, []
        return calls


def make_record(
    recipe="lstm2-fo",
    uas=80.0,
    *,
    treebank="sv_talbanken",
    sentences=4300,
    size=1.0,
    sample=0,
    sampling="random",
    settings=(),
    content="",
    by_length=None,
    by_sentence=None,
    dev=None,
    seed=0,
    fold=None,
):
    digest = hashlib.sha256(f"{treebank}{content}{fold}".encode()).hexdigest()
    split = {"sentences": sentences, "words": 10 * sentences, "sha256": digest}
    data = DataFingerprint(
        treebank=treebank,
        train=split,
        dev=split,
        test=split,
        train_up_to_40_words=sentences - 7,
        fold=None if fold is None else {"index": fold, "count": 2, "corpus_sha256": content},
    )
    lengths = by_length or {1: (1000, round(10 * uas))}
    return Record(
        configuration=Configuration(
            experiment="grid",
            recipe=Recipe.named(recipe)
            .override(settings, {"training.seed": seed})
            .model_dump(mode="json"),
            data=data,
            size=size,
            sampling=sampling if size < 1 else None,
            sample=sample,
        ),
        finished="2026-01-01T00:00:00+00:00",
        environment={"cpu": "a CPU", "cores": 2, "devices": ["cpu"], "libraries": {"jax": "0.10"}},
        seconds={"train": 60.0},
        process_peak_memory_bytes=None,
        training={"sentences": round(size * sentences)},
        dev={"uas": dev or uas, "las": (dev or uas) - 5, "words": 1000},
        test={
            "uas": uas,
            "las": uas - 5,
            "words": 1000,
            "by_length": {n: {"words": w, "correct_heads": c} for n, (w, c) in lengths.items()},
        },
        by_sentence=dict.fromkeys(("all", "short", "long"), by_sentence) if by_sentence else {},
    )
