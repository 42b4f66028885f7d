import io

import pytest
from matplotlib.image import imread

from experiments._reporting import charts, figures
from experiments._reporting.results import System, Variants, arrange
from tests.experiments.fakes import make_record

LSTM = System("lstm2-fo")


def test_lengths_are_binned_and_averaged_over_the_largest_treebanks():
    large = {"sentences": 20_000}
    records = [
        make_record(treebank="a", by_length={0: (10, 9), 11: (10, 1), 30: (30, 11)}, **large),
        make_record(treebank="b", by_length={0: (100, 70), 10: (4, 1)}, **large),
        make_record(by_length={0: (10, 0)}),
    ]
    chart = figures.accuracy_by_length(arrange(records))
    assert chart.bars == {("root", LSTM): 80, ("10", LSTM): 25, (">10", LSTM): 30}
    assert "averaged over a, b." in chart.caption


def test_lengths_leave_out_a_treebank_that_lacks_a_system():
    records = [make_record(), make_record("sparse-fo"), make_record(uas=0, treebank="he_htb")]
    assert figures.accuracy_by_length(arrange(records)).bars["1", LSTM] == 80


def test_deviation_is_over_the_samples_of_small_rows():
    records = [make_record(uas=uas, size=0.1, sample=k) for k, uas in enumerate([77, 79, 81])]
    records += [make_record(size=0.5, sample=k) for k in range(2)]
    records += [make_record("sparse-fo", size=0.1)]
    chart = figures.deviation_over_samples(arrange(records))
    assert chart.bars == {("sv_talbanken (1/10)", LSTM): 2}


def test_differences_pair_samples_and_weigh_treebanks_equally():
    records = [
        make_record("sparse-fo", 70, size=0.1),
        make_record("lstm2-fo", 71, size=0.1),
        make_record("lstm2-fo", 99, size=0.1, sample=1),
        *(make_record("sparse-fo", 60, treebank="he_htb", size=0.1, sample=k) for k in range(3)),
        *(make_record("lstm2-fo", 65, treebank="he_htb", size=0.1, sample=k) for k in range(3)),
        make_record("sparse-fo", 0, treebank="he_htb", size=0.1, sampling="strided"),
        make_record("lstm2-fo", 99, treebank="he_htb", size=0.1, sampling="strided"),
    ]
    chart = figures.relative_to_baseline(arrange(records))
    assert chart.bars == {("small", LSTM): 3}
    assert chart.published["small", LSTM] == pytest.approx((77.64 - 77.68 + 77.14 - 76.61) / 2)
    assert "Small: he_htb (1/10), sv_talbanken (1/10)." in chart.caption


def test_a_variant_is_compared_with_the_same_variant_of_the_baseline():
    crf = {"settings": ["loss=crf"], "treebank": "en_ewt", "sentences": 12_000}
    margin = crf | {"settings": []}
    records = [make_record("sparse-fo", 70, **margin), make_record("lstm2-fo", 71, **margin)]
    records += [make_record("sparse-fo", 80, **crf), make_record("lstm2-fo", 78, **crf)]
    chart = figures.relative_to_baseline(arrange(records))
    assert chart.bars == {("large", LSTM): 1, ("large", System("lstm2-fo", ("loss=crf",))): -2}
    assert chart.published == {}


def test_a_group_holds_only_systems_with_the_same_runs():
    records = [
        make_record(name, size=0.1, sample=k) for name in ("sparse-fo", "lstm2-fo") for k in (0, 1)
    ]
    chart = figures.relative_to_baseline(arrange([*records, make_record("default", size=0.1)]))
    assert list(chart.bars) == [("small", LSTM)]
    assert "left out for having other runs: default" in chart.caption


def test_more_seeds_of_one_system_push_no_other_out_of_its_group():
    records = [make_record("sparse-fo", 70, size=0.1, seed=k) for k in (0, 1)]
    records += [make_record("sparse-so", 71 + 2 * k, size=0.1, seed=k) for k in (0, 1)]
    rows = arrange([*records, make_record(uas=75, size=0.1)])
    bars = figures.relative_to_baseline(rows).bars
    assert bars == {("small", LSTM): 5, ("small", System("sparse-so")): 2}
    assert figures.accuracy_by_length(rows).bars["1", LSTM] == 75


def test_seeds_are_averaged_before_the_deviation_over_samples():
    seeds = [make_record(uas=uas, size=0.1, seed=k) for k, uas in enumerate([70, 80])]
    assert figures.deviation_over_samples(arrange(seeds)) is None
    chart = figures.deviation_over_samples(
        arrange([*seeds, make_record(uas=75, size=0.1, sample=1)])
    )
    assert list(chart.bars.values()) == [0]


def test_there_is_no_difference_without_the_baseline():
    assert figures.relative_to_baseline(arrange([make_record(), make_record("lstm1-fo")])) is None


def test_a_chart_draws_its_numbers_and_keeps_names_as_text():
    # As mathematics this is a syntax error, and the default font has no Chinese.
    name = "_$a^^$ 中"
    odd = System(name, (f"key={name}",))
    chart = charts.BarChart({(name, LSTM): 2, (name, odd): -1, ("b", LSTM): 3}, "x", "y", "")
    figure = charts.draw(chart, Variants([odd]))
    [axes] = figure.axes
    bars = [(round(bar.get_center()[0], 2), bar.get_height()) for bar in axes.patches]
    assert bars == [(-0.21, 2), (1, 3), (0.21, -1)]
    assert [text.get_text() for text in figure.legends[0].texts] == ["lstm2-fo", f"{name} [1]"]
    assert imread(io.BytesIO(charts.as_png(figure))).std() > 0
