import numpy as np
import pytest

from experiments.benchmark import _peers, _speed
from experiments.benchmark._comparison import Comparison, check_answer, compare
from experiments.benchmark._peers import SUPAR, TORCH_STRUCT, UFAL
from experiments.benchmark._section import DisagreementError
from experiments.benchmark._timing import Timing
from experiments.benchmark._workloads import OURS, Workload
from jaxparse.decoders import constrain, mst

DECODE = Workload("first-order", "decode", 3, 6)
MARGINALS = Workload("first-order", "marginals", 3, 6)
MST = Workload("non-projective", "decode", 3, 6)
CHAIN = np.arange(-1, 6)


@pytest.mark.parametrize(
    ("peer", "workload"),
    [
        (SUPAR, DECODE),
        (TORCH_STRUCT, DECODE),
        (SUPAR, MARGINALS),
        (TORCH_STRUCT, MARGINALS),
        (SUPAR, MST),
        (UFAL, MST),
        (SUPAR, Workload("sibling", "decode", 3, 6)),
        (SUPAR, Workload("non-projective", "marginals", 3, 6)),
        (SUPAR, Workload("sibling", "marginals", 3, 12, ragged=True)),
        (SUPAR, Workload("first-order", "decode", 3, 12, ragged=True)),
        (TORCH_STRUCT, Workload("first-order", "decode", 3, 12, ragged=True)),
        (UFAL, Workload("non-projective", "decode", 3, 12, ragged=True)),
    ],
    ids=str,
)
def test_each_peer_is_given_the_same_problem(peer, workload):
    if failure := _peers.import_failure(peer):
        pytest.skip(f"needs the benchmark extra: {failure}")
    contender = _peers.contenders(workload)[peer]
    contender.run()  # A peer that spoils its input would fail on the second call.
    assert check_answer(workload, peer, contender.answer(contender.run())) == 0


def test_comparing_with_a_wrong_peer_is_an_error(monkeypatch):
    wrong = _peers.Contender(run=lambda: np.tile(CHAIN, (3, 1)), answer=np.asarray)
    monkeypatch.setattr(_peers, "contenders", lambda workload: {SUPAR: wrong})
    monkeypatch.setattr("jax.clear_caches", lambda: None)
    with pytest.raises(DisagreementError, match="first-order decode at 3 x 6: SuPar and jaxparse"):
        compare(DECODE, rounds=1)


@pytest.mark.parametrize("error", [0.01, np.nan])
def test_wrong_marginals_are_an_error(error):
    marginals = np.array(MARGINALS.ours()().arcs)
    marginals[1, 2, 3] += error
    with pytest.raises(DisagreementError, match=r"1 of 3 sentences.*sentence 1"):
        check_answer(MARGINALS, TORCH_STRUCT, marginals)


def test_only_supar_is_excused_and_only_for_its_choice_of_root_child():
    best = np.asarray(MST.ours()().heads)
    known = np.full_like(best, -1)
    known[0, 1 if best[0, 1] else 2] = 0
    other_root_child = np.asarray(mst.decode(constrain(MST.scores(), known)).heads)
    assert check_answer(MST, SUPAR, other_root_child) == 1
    with pytest.raises(DisagreementError):
        check_answer(MST, UFAL, other_root_child)
    with pytest.raises(DisagreementError):
        check_answer(MST, SUPAR, np.tile(CHAIN, (3, 1)))


def test_a_row_has_the_ratio_to_the_faster_peer_and_to_torch_struct():
    medians = {OURS: 0.002, SUPAR: 0.03, TORCH_STRUCT: 0.05}
    timings = {name: Timing(1.502, median, median / 2, 9) for name, median in medians.items()}
    row = dict(zip(_speed.HEADER, _speed.row(Comparison(DECODE, timings, 0)), strict=True))
    assert (row["jaxparse"], row["SuPar"], row["ufal"]) == ("2.0", "30.0", "-")
    assert (row["vs faster PyTorch peer"], row["vs torch-struct"]) == ("15.0x", "25.0x")
    assert (row["vs ufal"], row["compile"]) == ("-", "1.5 s")
