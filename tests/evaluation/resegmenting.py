"""Random analyses of one text, and the official scorer as their oracle."""

import io
from itertools import pairwise

from udtools import udeval

from jaxparse.treebank import Sentence
from tests.treebank.samples import as_text

LABELS = ["aux", "aux:pass", "obj", "punct"]
TAGS = ["NOUN", "VERB", "PUNCT"]


def load_official(sentences):
    return udeval.load_conllu(io.StringIO(as_text(sentences)), "", {})


def official(gold, system):
    return udeval.evaluate(load_official(gold), load_official(system))


def assert_official(metrics, gold, system):
    """Every count and measure of every metric is udeval's, but for those of enhanced graphs."""
    expected = {
        name: {
            **{"gold": s.gold_total, "system": s.system_total},
            **{"correct": s.correct, "aligned": s.aligned_total},
            **{"precision": 100 * s.precision, "recall": 100 * s.recall, "f1": 100 * s.f1},
            "aligned_accuracy": s.aligned_accuracy and 100 * s.aligned_accuracy,
        }
        for name, s in official(gold, system).items()
        if name not in ("ELAS", "EULAS")
    }
    assert [(name, metric.to_dict()) for name, metric in metrics.items()] == [*expected.items()]


def sentence(forms, heads=None, tags=None, labels=None, misc=None):
    """A tree over space-separated forms. Without heads, each word attaches to the one before."""
    forms = forms.split(" ")
    columns = {
        "form": forms,
        "head": heads or range(len(forms)),
        "upos": tags.split() if tags else ["X"] * len(forms),
        "deprel": labels.split() if labels else ["dep"] * len(forms),
        "misc": misc or [None] * len(forms),
    }
    rows = zip(*columns.values(), strict=True)
    return Sentence.from_tokenlist([dict(zip(columns, row, strict=True)) for row in rows])


def cut(items, rng, rate):
    cuts = [place for place in range(1, len(items)) if rng.random() < rate]
    return [items[start:end] for start, end in pairwise([0, *cuts, len(items)])]


def random_text(rng, length):
    """Few letters, so that forms often match by accident."""
    return "".join(rng.choices("aaAb字", k=length))


def random_analysis(text, rng, multiword_rate=0.0):
    """The text cut at random into sentences, tokens and words, with random tags and trees."""
    sentences = cut(cut(text, rng, 0.7), rng, 0.25)
    return [_random_sentence(tokens, rng, multiword_rate) for tokens in sentences]


def _random_sentence(tokens, rng, multiword_rate):
    rows, words = [], []
    for token in tokens:
        forms = [rng.choice(["", "", " ", "\xa0", "\u3000"]).join(token)]
        if rng.random() < multiword_rate:
            surface = forms[0]
            forms = [random_text(rng, rng.choice([1, 1, 2])) for _ in range(rng.randint(2, 3))]
            rows.append({"id": (len(words) + 1, "-", len(words) + len(forms)), "form": surface})
        for form in forms:
            words.append({"form": form, "upos": rng.choice(TAGS), "deprel": rng.choice(LABELS)})
            rows.append(words[-1])
    order = list(range(1, len(words) + 1))
    if rng.random() < 0.3:
        rng.shuffle(order)
    for rank, word in enumerate(order):
        words[word - 1]["head"] = rng.choice(order[:rank][-2:] or [0])
    return Sentence.from_tokenlist(rows)
