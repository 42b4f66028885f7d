import itertools
import json
import random
import tracemalloc

import numpy as np
import pytest

from jaxparse.evaluation import compare, score
from jaxparse.treebank import TreebankError
from tests.evaluation.resegmenting import random_analysis, random_text, sentence

# For each gold sentence: itself, and the sentences that two systems made of its text.
CASES = [
    (
        [sentence("a b c .", tags="X X X PUNCT")],
        [sentence("a b c .", [0, 1, 2, 1])],
        [sentence("ab c .")],
    ),
    ([sentence("d e")], [sentence("d e", labels="dep obj")], [sentence("d"), sentence("e")]),
    ([sentence("fg h i")], [sentence("f g h i")], [sentence("fg h i")]),
    ([sentence("j k l")], [sentence("j k l")], [sentence("j k l", [2, 0, 2])]),
]


def sides(cases):
    return [list(itertools.chain(*side)) for side in zip(*cases, strict=True)]


@pytest.mark.parametrize("punctuation", [True, False])
def test_agrees_with_scoring_every_possible_resample(punctuation):
    exact = {"uas": [], "las": []}
    for draw in itertools.product(CASES, repeat=len(CASES)):
        gold, *systems = sides(draw)
        first, second = (score(gold, system, punctuation=punctuation) for system in systems)
        for name, differences in exact.items():
            differences.append(getattr(first, name) - getattr(second, name))

    gold, first, second = sides(CASES)
    result = compare(*map(iter, sides(CASES)), punctuation=punctuation, samples=20_000)
    assert result.first == score(gold, first, punctuation=punctuation)
    assert result.second == score(gold, second, punctuation=punctuation)
    for name, differences in exact.items():
        found, differences = getattr(result, name), np.array(differences)
        assert found.difference == getattr(result.first, name) - getattr(result.second, name)
        tail = min(np.mean(differences <= 0), np.mean(differences >= 0))
        assert 0.05 < tail < 0.45
        assert found.p_value == pytest.approx(2 * tail, abs=0.02)
        for end, share in (found.low, 0.025), (found.high, 0.975):
            below, above = np.quantile(
                differences, [share - 0.004, share + 0.004], method="inverted_cdf"
            )
            assert below - 1e-9 <= end <= above + 1e-9


def test_a_system_does_not_differ_from_itself():
    gold, first, _ = sides(CASES)
    dumped = json.loads(json.dumps(compare(gold, first, first, samples=50).to_dict()))
    assert dumped["uas"] == dumped["las"] == {"difference": 0, "low": 0, "high": 0, "p_value": 1}


def test_a_clear_win_has_the_least_p_value_that_the_samples_can_show():
    gold, worse = [sentence("a b")] * 5, [sentence("a b", [2, 0])] * 5
    assert compare(gold, gold, worse, samples=99).uas.p_value == 0.02


def test_the_seed_decides_the_draws_and_swapping_mirrors_them():
    rng = random.Random(0)
    text = random_text(rng, 300)
    gold, first, second = (random_analysis(text, rng, 0.1) for _ in range(3))
    forward = compare(gold, first, second, samples=200).uas
    backward = compare(gold, second, first, samples=200).uas
    assert (forward.low, forward.p_value) == pytest.approx((-backward.high, backward.p_value))
    assert compare(gold, first, second, samples=200, seed=1).uas.low != forward.low


def test_a_draw_of_punctuation_alone_is_a_tie():
    mark = sentence(".", tags="PUNCT")
    gold, worse = [mark, sentence("a b")], [mark, sentence("a b", [2, 0])]
    result = compare(gold, gold, worse, punctuation=False, samples=200).uas
    assert (result.low, result.high) == (0, 100)


def test_memory_does_not_grow_with_samples_times_sentences():
    gold = [sentence("a")] * 1000
    compare(gold[:2], gold[:2], gold[:2], samples=1)  # NumPy imports on first use.
    tracemalloc.start()
    compare(gold, gold, gold, samples=2000)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1_000_000


def test_refusals():
    gold, first, second = sides(CASES)
    with pytest.raises(TreebankError, match="no counterpart"):
        compare(gold, first, second + second)
    with pytest.raises(TreebankError, match="no sentences"):
        compare([], [], [])
    with pytest.raises(TreebankError, match="one sentence"):
        compare(*CASES[0])
    with pytest.raises(ValueError, match="samples must be at least 1, not 0"):
        compare(gold, first, second, samples=0)
