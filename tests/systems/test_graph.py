"""Every encoder with every decoder and loss, through the one training step."""

import functools
import itertools

import jax
import numpy as np
import pytest

from jaxparse._batching import stack
from jaxparse._prediction import Predictor
from jaxparse._systems import new_system
from jaxparse._training.step import Trainer, initial_state, train_step
from jaxparse.treebank import check_tree, is_projective
from tests.support import sample, tagged, tiny

NON_PROJECTIVE = [
    tagged(list("abcd"), None, [0, 1, 1, 2], ["root", "obj", "obl", "nmod"]),
    tagged(list("abc"), None, [3, 0, 2], ["nmod", "root", "obj"]),
]
SENTENCES = [*sample("train", longest=7)[:5], *NON_PROJECTIVE]

ORDERS = ["fo", "sib", "so", "to", "fo decoder=mst"]
EVERY_RECIPE = [
    f"{encoder}-{order} loss={loss}"
    for encoder, order, loss in itertools.product(["lstm2", "sparse"], ORDERS, ["margin", "crf"])
]
QUICK = ["lstm2-so loss=margin", "sparse-sib loss=crf"]


def build(description):
    recipe = tiny(*description.split(), "training.learning_rate=0.02", "training.average=false")
    system = new_system(recipe, SENTENCES)
    examples, projectivized = system.training_set(SENTENCES)
    assert projectivized == (0 if recipe.decoder.kind == "mst" else len(NON_PROJECTIVE))
    return system, examples


@pytest.mark.parametrize(
    "description",
    [pytest.param(d, marks=() if d in QUICK else pytest.mark.slow) for d in EVERY_RECIPE],
)
def test_a_system_moves_every_parameter_and_learns_a_batch_by_heart(description):
    system, examples = build(description)
    trainer, batch = Trainer(system), stack(examples, rows=8, width=7)
    state, losses = trainer.start(), []
    before = jax.tree.map(np.array, state.params)
    for step in range(120):
        state, loss = trainer.step(state, batch)
        losses.append(float(loss))
        if step == 0:
            moved = jax.tree.map(lambda a, b: bool((a != b).any()), before, state.params)
            assert all(jax.tree.leaves(moved)), moved
    assert 0 <= min(losses) + 1e-3 < losses[0] / 10

    parsed = Predictor(system)(state.params, SENTENCES)
    for example, sentence in zip(examples, parsed, strict=True):
        assert sentence.heads == tuple(example.target[1:])
    assert [s.labels for s in parsed[:5]] == [s.labels for s in SENTENCES[:5]]


@pytest.mark.parametrize("name", ["lstm1-fo", "sparse-fo"])
def test_untrained_weights_give_one_labelled_tree(name):
    system, _ = build(name)
    for sentence in Predictor(system)(Trainer(system).start().params, sample("dev")):
        check_tree(sentence)
        assert is_projective(sentence.heads)
        assert sentence.heads.count(0) == 1
        assert [label == "root" for label in sentence.labels] == [h == 0 for h in sentence.heads]


@pytest.mark.parametrize("name", ["lstm1-fo encoder.word_dropout=0", "sparse-fo"])
def test_padding_changes_no_loss_and_empty_rows_have_none(name):
    system, examples = build(name)
    rng = np.random.default_rng(0)
    shapes = jax.eval_shape(system.init, jax.random.key(0))
    params = jax.tree.map(lambda x: rng.normal(0, 0.3, x.shape).astype(np.float32), shapes)
    tight, loose = (
        jax.jit(system.loss)(params, stack(examples, *shape), jax.random.key(0))
        for shape in [(7, 7), (9, 11)]
    )
    assert (tight > 0).all()
    np.testing.assert_allclose(loose, [*tight, 0, 0], rtol=1e-5)


@pytest.mark.parametrize("name", ["lstm2-so", "sparse-to"])
def test_the_whole_step_lowers_for_accelerators_without_host_callbacks(name):
    system, examples = build(name)
    state = jax.eval_shape(functools.partial(initial_state, system))
    step = jax.jit(lambda state, batch: jax.tree.leaves(train_step(system, state, batch)))
    for platform in ("cuda", "tpu"):
        traced = step.trace(state, stack(examples, rows=8, width=7))
        program = traced.lower(lowering_platforms=(platform,)).as_text()
        assert "stablehlo.while" in program
        assert "callback" not in program
