import random
import statistics

import pytest

from experiments._reporting.contrasts import Contrast, estimate
from experiments._running.records import read_record, write_record
from experiments._running.sentence_counts import count_by_sentence
from jaxparse import JaxparseError
from jaxparse.evaluation import compare, score
from tests.evaluation.resegmenting import sentence
from tests.experiments.fakes import make_record
from tests.support import sample

A_LESS_B = Contrast("a − b", ("a",), ("b",))


def chain(forms):
    return sentence(" ".join(forms))


def damaged(gold, rate, seed):
    """Some sentences become chains, and of those some lose a word boundary too."""
    rng = random.Random(seed)
    return [
        chain([s.forms[0] + s.forms[1], *s.forms[2:]] if rng.random() < 0.5 else s.forms)
        if rng.random() < rate
        else s
        for s in gold
    ]


def record_of(gold, predicted, punctuation=True):
    counts = count_by_sentence(gold, predicted, punctuation=punctuation)
    return make_record().model_copy(update={"by_sentence": counts})


def uniform(correct, **options):
    return make_record(by_sentence={"words": [10] * 8, "correct_heads": [correct] * 8}, **options)


def test_the_interval_is_that_of_the_bootstrap_on_the_parses_themselves():
    gold = sample("train", longest=40)
    first, second = damaged(gold, 0.2, seed=1), damaged(gold, 0.4, seed=2)
    ours = estimate(A_LESS_B, [[{"a": record_of(gold, first), "b": record_of(gold, second)}]])
    expected = compare(gold, first, second).uas
    assert ours.difference == pytest.approx(expected.difference)
    assert expected.high - expected.low > 10
    assert (ours.low, ours.high) == pytest.approx((expected.low, expected.high), abs=0.8)


def test_systems_that_err_alike_have_no_interval_however_the_sentences_vary():
    gold = sample("train")
    record = record_of(gold, damaged(gold, 0.5, seed=1))
    assert estimate(A_LESS_B, [[{"a": record, "b": record}]]) == (0, 0, 0)


@pytest.mark.parametrize("axis", ["sample", "seed"])
def test_samples_and_seeds_give_students_interval_and_treebanks_weigh_the_same(axis):
    sampled = [
        {"a": uniform(correct, **{axis: k}), "b": uniform(5, **{axis: k})}
        for k, correct in enumerate((6, 6, 8, 8))
    ]
    margin = 3.182 * statistics.stdev([10, 10, 30, 30]) / 4**0.5
    assert estimate(A_LESS_B, [sampled]) == pytest.approx((20, 20 - margin, 20 + margin), abs=2)
    whole = [{"a": uniform(5), "b": uniform(9)}]
    expected = (-10, -10 - margin / 2, -10 + margin / 2)
    assert estimate(A_LESS_B, [sampled, whole]) == pytest.approx(expected, abs=1)


def test_seeds_count_once_each_however_many_samples_repeat_them():
    paired = [
        {"a": uniform(correct, seed=seed, sample=sample), "b": uniform(5)}
        for seed, correct in enumerate((6, 6, 8, 8))
        for sample in range(5)
    ]
    margin = 3.182 * statistics.stdev([10, 10, 30, 30]) / 4**0.5
    assert estimate(A_LESS_B, [paired]) == pytest.approx((20, 20 - margin, 20 + margin), abs=2)


def test_folds_are_drawn_independently_and_may_differ_in_size():
    def fold(index, size):
        a = {"words": [10] * size, "correct_heads": [0, 10] * (size // 2)}
        b = a | {"correct_heads": [0] * size}
        return {"a": make_record(by_sentence=a, fold=index), "b": make_record(by_sentence=b)}

    margin = 1.96 * 50 / 202**0.5
    expected = (50, 50 - margin, 50 + margin)
    assert estimate(A_LESS_B, [[fold(0, 100), fold(1, 102)]]) == pytest.approx(expected, abs=0.7)


def test_a_class_of_few_dependencies_is_not_compared():
    records = {"a": uniform(5), "b": uniform(9)}
    assert A_LESS_B.is_known(records)
    assert not A_LESS_B._replace(arcs="long").is_known(records)


def test_a_range_of_sentence_lengths_is_scored_as_those_sentences_alone():
    gold = sample("train")
    parses = {"a": damaged(gold, 0.2, seed=1), "b": damaged(gold, 0.4, seed=2)}
    records = {name: record_of(gold, parsed) for name, parsed in parses.items()}
    contrast = A_LESS_B._replace(sentence_lengths=range(11))
    short = [index for index, s in enumerate(gold) if len(s) <= 10]
    a, b = (score([gold[i] for i in short], [p[i] for i in short]).uas for p in parses.values())
    assert contrast.is_known(records)
    assert estimate(contrast, [[records]]).difference == pytest.approx(a - b)
    assert estimate(A_LESS_B, [[records]]).difference != pytest.approx(a - b)
    assert not contrast._replace(sentence_lengths=range(2)).is_known(records)


def test_short_and_long_dependencies_are_counted_apart():
    forms = " ".join("abcdefghijklm")
    gold = sentence(forms, heads=[0] + [1] * 12)
    system = sentence(forms, heads=[0, 1, 2] + [1] * 9 + [2])
    counts = count_by_sentence([gold], [system], punctuation=True)
    found = {arcs: (*c.words, *c.correct_heads) for arcs, c in counts.items()}
    assert found == {"all": (13, 11), "short": (2, 1), "long": (2, 1)}


def test_without_punctuation_the_counts_add_up_whatever_a_sentence_holds():
    gold = [*sample("test"), sentence("a b", tags="_ _"), sentence("* *", tags="PUNCT PUNCT")]
    counts = count_by_sentence(gold, gold, punctuation=False)["all"]
    assert (counts.words[-1], counts.system_words) == (0, None)
    assert sum(counts.words) == score(gold, gold, punctuation=False).words


def test_counts_survive_in_a_record_and_uneven_ones_are_damage(tmp_path):
    gold, path = sample("test"), tmp_path / "run.json"
    record = record_of(gold, damaged(gold, 0.5, seed=1))
    write_record(record, path)
    assert read_record(path) == record
    path.write_text(path.read_text().replace('"correct_heads":"', '"correct_heads":"3 '))
    with pytest.raises(JaxparseError, match="different numbers of sentences"):
        read_record(path)
