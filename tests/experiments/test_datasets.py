import pytest

from experiments._running.datasets import sample_indices


@pytest.mark.parametrize(("total", "size", "count"), [(4303, 0.1, 430), (7, 0.5, 4), (9, 0.99, 9)])
def test_a_random_sample_is_distinct_sentences_in_file_order(total, size, count):
    indices = sample_indices(total, size, "random", 2)
    assert indices == sorted(set(indices) & set(range(total)))
    assert len(indices) == count


def test_random_samples_are_independent_and_grow_by_adding_sentences():
    first, second = (set(sample_indices(4000, 0.5, "random", k)) for k in range(2))
    assert 900 < len(first & second) < 1100
    assert 900 < sum(index < 2000 for index in first) < 1100
    assert set(sample_indices(4000, 0.1, "random", 0)) < first


def test_random_samples_never_change():
    # Published records name a sample by its number alone.
    assert sample_indices(40, 0.1, "random", 0) == [15, 20, 25, 36]
