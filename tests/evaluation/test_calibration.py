import json

import pytest

from jaxparse.evaluation import calibration
from jaxparse.treebank import TreebankError
from tests.evaluation.resegmenting import sentence


def confident(forms, heads, confidences):
    misc = [None if value is None else {"HeadConfidence": str(value)} for value in confidences]
    return sentence(forms, heads, misc=misc)


def test_a_worked_example():
    gold = [sentence("a b c d"), sentence("e f")]
    system = [
        confident("a b c d", [0, 1, 1, 1], [1.0, 0.3, 0.9, 0.0]),
        confident("e f", [0, 1], [None, 0.95]),
    ]
    result = json.loads(json.dumps(calibration(iter(gold), iter(system)).to_dict()))
    assert result.pop("bins") == [
        {"low": 0.0, "high": 0.1, "words": 1, "confidence": 0, "accuracy": 0},
        {"low": 0.3, "high": 0.4, "words": 1, "confidence": 0.3, "accuracy": 1},
        pytest.approx({"low": 0.9, "high": 1, "words": 3, "confidence": 0.95, "accuracy": 2 / 3}),
    ]
    assert result == pytest.approx(
        {"words": 5, "expected_error": (0.7 + 0.85) / 5, "brier": (0.49 + 0.81 + 0.0025) / 5}
    )


def test_a_head_is_wrong_if_either_word_is_segmented_wrongly():
    system = [confident("a b c d", [0, 1, 2, 3], [0.15, 0.25, 0.35, 0.45])]
    bins = calibration([sentence("a bc d")], system).bins
    assert [(each.low, each.accuracy) for each in bins] == [(0.1, 1), (0.2, 0), (0.3, 0), (0.4, 0)]


def test_without_confidences_the_error_names_the_remedy():
    gold = [confident("a b", [0, 1], [1, 1])]
    with pytest.raises(TreebankError, match=r"no confidences .* --confidence"):
        calibration(gold, [sentence("a b")])


def test_a_label_counts_whole_and_with_its_head_and_a_blank_gold_cell_not_at_all():
    gold = sentence("a b c d").with_columns(labels=["root", "x:y", "x", None], upos="AB__")
    system = gold.with_columns(
        heads=[0, 1, 1, 3],
        labels=["root", "x", "x", "x"],
        upos="AAAA",
        labelled_confidences=[0.15, 0.25, 0.35, 0.45],
        tag_confidences=[0.55, 0.65, 0.75, 0.85],
    )

    def outcomes(column):
        return [(each.low, each.accuracy) for each in calibration([gold], [system], column).bins]

    assert outcomes("labels") == [(0.1, 1), (0.2, 0), (0.3, 0)]
    assert outcomes("upos") == [(0.5, 1), (0.6, 0)]
    with pytest.raises(TreebankError, match="no confidences for 'feats'"):
        outcomes("feats")
