import itertools

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxparse.features import Example
from jaxparse.features._batches import Along, Axis, choose_widths, fill_buckets, stack


def padded_tokens(lengths, widths):
    return sum(min(width for width in widths if width >= length) for length in lengths)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 12), min_size=1, max_size=20), st.integers(1, 4))
def test_chosen_widths_leave_the_least_padding(lengths, most):
    widths = choose_widths(lengths, most)
    options = itertools.combinations_with_replacement(set(lengths), most - 1)
    assert len(widths) <= most
    assert padded_tokens(lengths, widths) == min(
        padded_tokens(lengths, (*option, max(lengths))) for option in options
    )


def test_a_length_goes_to_the_narrowest_bucket_that_holds_it():
    assert fill_buckets([4, 9, 5, 1], [9, 4, 20, 0]) == {4: [0, 3], 9: [1, 2]}


def test_each_axis_is_padded_to_its_own_length():
    pieces = Axis("pieces", per_token=2)
    examples = [
        Example(1, {"ids": np.array([2, 5]), "pieces": Along(pieces, np.ones(5, int))}),
        Example(2, {"ids": np.array([2, 6, 7]), "pieces": Along(pieces, np.ones(2, int))}),
    ]
    lengths, arrays, mask = stack(examples, rows=3, width=3, axes={pieces: 6})
    assert arrays["ids"].tolist() == [[2, 5, 0, 0], [2, 6, 7, 0], [0, 0, 0, 0]]
    assert arrays["pieces"].tolist() == [[1] * 5 + [0], [1] * 2 + [0] * 4, [0] * 6]
    assert (lengths.tolist(), mask.sum(axis=1).tolist()) == ([1, 2, 0], [2, 3, 1])
