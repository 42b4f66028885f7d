import itertools
import threading
import time
import unicodedata
from types import SimpleNamespace

import conllu
import jax
import pytest

import jaxparse
from jaxparse import JaxparseError
from jaxparse._prediction import BEST_TREE, MOST_THREADS, Predictor
from jaxparse._systems import new_system
from jaxparse.evaluation import score
from jaxparse.treebank import MAX_WORDS, Sentence, TreebankError, check_tree
from tests.support import official_scores, sample, tagged, tiny, untrained


def trees(sentences):
    return [(sentence.heads, sentence.labels) for sentence in sentences]


def long_sentence(words):
    pairs = [pair for s in sample("train") for pair in zip(s.forms, s.upos, strict=True)]
    return tagged(*zip(*itertools.islice(itertools.cycle(pairs), words), strict=True))


def test_only_heads_and_labels_change_and_gold_is_never_read(trained):
    gold = sample("test")
    parsed = trained.parser.parse(iter(gold))
    assert [p.with_tree(g.heads, g.labels) for p, g in zip(parsed, gold, strict=True)] == list(gold)
    assert trees(trained.parser.parse(tagged(s.forms, s.upos) for s in gold)) == trees(parsed)


def test_a_sentence_gets_the_same_tree_alone_and_beside_longer_ones(trained):
    mixed = sample("test", longest=24)
    assert trees(trained.parser.parse(mixed)) == [
        trees(trained.parser.parse([s]))[0] for s in mixed
    ]


def test_a_larger_bucket_gives_the_same_trees(trained, monkeypatch):
    expected = trees(trained.parser.parse(sample("test")))
    monkeypatch.setattr("jaxparse._prediction.WIDTHS", (32,))
    assert trees(trained.parser.parse(sample("test"))) == expected


def test_token_lists_are_parsed_and_left_untouched(trained):
    gold = sample("test")
    lists = conllu.parse("".join(sentence.to_conllu() for sentence in gold))
    before = [tokens.serialize() for tokens in lists]
    assert trees(trained.parser.parse(lists)) == trees(trained.parser.parse(gold))
    assert [tokens.serialize() for tokens in lists] == before


def test_decomposed_accents_come_back_as_given(trained):
    forms = ["The", unicodedata.normalize("NFD", "café"), "closed"]
    [parsed] = trained.parser.parse([tagged(forms, ["DET", "NOUN", "VERB"])])
    assert parsed.forms == tuple(forms)


def test_the_official_scorer_accepts_the_output_and_agrees(trained):
    gold = sample("test", longest=24)
    parsed = trained.parser.parse(gold)
    official, ours = official_scores(gold, parsed), score(gold, parsed)
    assert (official["UAS"], official["LAS"]) == pytest.approx((ours.uas, ours.las))


def test_a_model_of_words_alone_takes_lists_of_forms():
    recipe = tiny("sparse-fo", "inputs=words")
    sentences = sample("train", longest=7)
    parser = jaxparse.train(recipe, sentences, progress=False).parser
    parsed = parser.parse([list(sentence.forms) for sentence in sentences])
    assert score(sentences, parsed).uas > 90


@pytest.mark.parametrize(
    ("given", "error", "message"),
    [
        ("She reads .", JaxparseError, r"pass \[sentence\]"),
        (["She", "reads"], JaxparseError, "a sentence is a list of forms"),
        ([Sentence.from_text("She reads.")], JaxparseError, "reads words, not raw text"),
        ([["She", "reads"]], JaxparseError, "UPOS is '_'"),
        ([["a"] * (MAX_WORDS + 1)], TreebankError, f"limit of {MAX_WORDS} words"),
    ],
)
def test_unusable_input_is_refused(trained, given, error, message):
    with pytest.raises(error, match=message):
        trained.parser.parse(given)


def test_no_sentences_give_none(trained):
    assert trained.parser.parse([]) == []


def test_pruning_follows_a_sentences_own_length():
    system, _ = new_system(tiny("sparse-so", "decoder.exact_up_to=10"), sample("train"))
    sentences = sample("train")
    buckets = Predictor(system).buckets(system.inputs(sentences, BEST_TREE), BEST_TREE)
    pruned = {
        len(sentences[index]): system.search.is_pruned(bucket.width)
        for bucket in buckets
        for index in bucket.members
    }
    assert pruned == {len(s): len(s) > 10 for s in sentences}


def test_many_batches_come_back_in_order_and_compile_nothing_more(trained, caplog):
    sentences = sample("test")
    expected = trees(trained.parser.parse(sentences))
    with caplog.at_level("DEBUG", logger="jax._src.compiler"):
        assert trees(trained.parser.parse(sentences * 60)) == expected * 60
        assert not caplog.records
        jax.jit(lambda x: x + 1)(0)
        assert caplog.records


def watched(parser, run):
    """The parser, with `run` in place of its compiled programs."""
    predictor = Predictor(parser._predictor.system)
    lowered = SimpleNamespace(compile=lambda: run)
    predictor.step = lambda request: SimpleNamespace(lower=lambda *_: lowered)
    return jaxparse.Parser(predictor, parser._params)


def test_an_error_neither_waits_for_a_running_batch_nor_starts_the_rest(trained):
    release, calls, finished = threading.Event(), itertools.count(), []

    def run(params, batch):
        if 1 in batch.tokens.lengths:
            raise MemoryError
        next(calls)
        finished.append(release.wait(timeout=20))

    sentences = [tagged(["a"]), *[tagged(["a", "b"])] * 2000]
    with pytest.raises(MemoryError):
        watched(trained.parser, run).parse(sentences)
    assert not finished
    release.set()
    assert next(calls) <= MOST_THREADS


def test_batches_over_the_budget_run_one_at_a_time(trained, monkeypatch):
    monkeypatch.setattr("jaxparse._prediction.CELLS", 1)
    monkeypatch.setattr("jaxparse._prediction._cores", lambda: 4)
    monkeypatch.setattr(trained.parser._predictor.system, "annotate", lambda s, *_: [s])
    running, were_alone = threading.Lock(), []

    def run(params, batch):
        were_alone.append(alone := running.acquire(blocking=False))
        time.sleep(0.01)
        if alone:
            running.release()

    watched(trained.parser, run).parse(sample("test")[:6])
    assert were_alone == [True] * 6


@pytest.mark.slow
@pytest.mark.parametrize("name", ["lstm1-fo", "sparse-so", "default"])
def test_the_longest_sentence_is_parsed_among_short_ones(name):
    parser = untrained(tiny(name), sample("train"))
    sentences = [sample("dev")[0], long_sentence(MAX_WORDS), sample("dev")[1]]
    for given, parsed in zip(sentences, parser.parse(sentences), strict=True):
        check_tree(parsed)
        assert (parsed.forms, parsed.heads.count(0)) == (given.forms, 1)
