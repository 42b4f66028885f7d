import jax
import numpy as np
import pytest

import jaxparse
from jaxparse import JaxparseError
from jaxparse._batching import stack
from jaxparse._systems import new_system
from jaxparse._training.step import Trainer
from jaxparse.evaluation import score
from jaxparse.treebank import TreebankError, is_projective
from tests.support import sample, tagged, tiny

SHORT = sample("train", longest=7)


def test_the_summary_counts_what_was_left_out_or_changed(trained):
    summary, kept = trained.summary, sample("train")
    assert (summary.sentences, summary.words) == (len(kept), sum(map(len, kept)))
    assert summary.too_long == 150 - len(kept) > 0
    assert summary.projectivized == sum(not is_projective(s.heads) for s in kept) > 0
    assert f"the decoder can reach: {summary.projectivized}" in trained.log
    assert f"more than 16 words: {summary.too_long}" in trained.log


def test_the_parser_is_that_of_the_best_dev_epoch(trained):
    epochs, dev = trained.summary.epochs, sample("dev")
    best = max(epochs, key=lambda epoch: (epoch.dev_uas, epoch.dev_las))
    assert best.epoch == trained.summary.best_epoch
    assert (best.dev_uas, best.dev_las) != (epochs[-1].dev_uas, epochs[-1].dev_las)
    scores = score(dev, trained.parser.parse(dev))
    assert (scores.uas, scores.las) == (best.dev_uas, best.dev_las)
    assert scores.uas > 65


def test_only_the_first_epoch_compiles(trained):
    first, *later = trained.compilations_so_far
    assert first > 0
    assert later == [first] * (len(trained.summary.epochs) - 1)


def test_the_seed_decides_the_run_and_without_dev_the_last_epoch_is_kept(capsys):
    results = [
        jaxparse.train(tiny("lstm1-fo", f"training.seed={seed}"), SHORT, progress=False)
        for seed in (1, 1, 2)
    ]
    first, again, other = (jax.tree.leaves(result.parser._params) for result in results)
    assert all(map(np.array_equal, first, again))
    assert not any(map(np.array_equal, first, other))
    assert results[0].summary.best_epoch == 2
    assert capsys.readouterr().err == ""


def test_averaged_weights_are_the_mean_over_all_steps():
    system = new_system(tiny("sparse-fo"), SHORT)
    trainer, examples = Trainer(system), system.training_set(SHORT).examples
    state, history = trainer.start(), []
    for example in examples[:4]:
        state, _ = trainer.step(state, stack([example], rows=1, width=7))
        history.append(np.array(state.params["weights"]))
    assert not np.array_equal(history[0], history[-1])
    np.testing.assert_allclose(state.prediction_params["weights"], np.mean(history, 0), atol=1e-7)


def test_a_diverging_run_stops_and_writes_no_model(tmp_path):
    recipe = tiny("sparse-fo", "training.optimizer=sgd", "training.learning_rate=3e38")
    with pytest.raises(JaxparseError, match=r"lower training\.learning_rate"):
        jaxparse.train(recipe, SHORT, out=tmp_path, progress=False)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("train", "dev", "error", "message"),
    [
        ([], None, JaxparseError, "found no sentences"),
        ("train.conllu", None, JaxparseError, r"treebank\.read\('train.conllu'\)"),
        ([tagged(["a"] * 41, None, [*range(41)], ["dep"] * 41)], None, JaxparseError, "max_length"),
        ([tagged(["a", "b"], None, [2, 1], ["dep", "dep"])], None, TreebankError, "cycle|root"),
        (SHORT, [tagged(["a"], ["_"], [0], ["root"])], JaxparseError, "UPOS is '_'"),
    ],
)
def test_unusable_data_is_refused_before_training(train, dev, error, message):
    with pytest.raises(error, match=message):
        jaxparse.train("lstm1-fo", train, dev, on_epoch=pytest.fail)
