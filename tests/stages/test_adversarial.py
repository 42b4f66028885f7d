"""`training.adversarial` moves each sentence's embeddings where they hurt most."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxparse import JaxparseError, Recipe
from jaxparse._model.encoding import SHIFTS
from jaxparse._training import plan
from jaxparse.features import stack
from jaxparse.nn._dropout import seeds_at_step
from tests.support import new_stage, random_params, sample, tiny

SIZE = 1e-3


def test_the_loss_rises_more_than_under_random_shifts_of_that_size_and_only_in_training():
    sentences = sample("train", longest=7)[:3]
    plain, attacked = (
        new_stage(tiny("default", f"training.adversarial={size}"), sentences)[0]
        for size in (0, SIZE)
    )
    batch, params = stack(plain.training_set(sentences)[0], 3, 8), random_params(plain)
    seeds, loss = seeds_at_step(jnp.uint32(0), jnp.int32(1), 3), jax.jit(plain.loss)

    def rise(shift):
        shifted = params | {SHIFTS: {"embedded": shift}}
        return loss(shifted, batch, seeds) - loss(params | still, batch, seeds)

    shift = jax.jit(attacked._worst_shifts)(params, batch, seeds)[SHIFTS]["embedded"]
    still = {SHIFTS: {"embedded": 0 * shift}}
    mean_squares = np.mean(np.square(shift), axis=(1, 2), where=batch.mask[..., None])
    np.testing.assert_allclose(mean_squares, SIZE**2, rtol=1e-3)
    signs = np.random.default_rng(0).choice(np.float32([-SIZE, SIZE]), (20, *shift.shape))
    assert (rise(shift) > np.abs(list(map(rise, signs))).max(axis=0)).all()

    found = jax.jit(attacked.loss)(params, batch, seeds) - loss(params | still, batch, seeds)
    np.testing.assert_allclose(found, rise(shift), rtol=0.05)
    np.testing.assert_array_equal(jax.jit(attacked.loss)(params, batch), loss(params, batch))


@pytest.mark.parametrize(
    ("name", "setting", "spare_words", "treebanks", "expected"),
    [
        ("pipeline", "training.adversarial=0", 1, 1, [0, 0.5]),
        ("pipeline", "training.adversarial=0", 0, 1, [0, 0]),
        ("default", "training.adversarial=0.25", 1, 1, [0.25]),
        ("default", "training.adversarial=0.25", 0, 1, [0.25]),
        ("default", "training.adversarial=0", 1, 2, [0.5]),
        ("default", "training.adversarial=0", 0, 2, [0]),
        ("sparse-fo", "training.adversarial=0", 1, 1, [0]),
    ],
)
def test_small_data_has_a_size_of_its_own_unless_one_is_set_for_all_data(
    monkeypatch, name, setting, spare_words, treebanks, expected
):
    sentences = sample("train", longest=7)
    monkeypatch.setattr(plan, "SMALL_WORDS", treebanks * sum(map(len, sentences)) + spare_words)
    recipe = tiny(name, "training.small_adversarial=0.5", setting)
    train = dict.fromkeys("ab"[:treebanks], sentences)
    planned = plan.plan_run(recipe, train, None, None, None, None)
    assert [each.stage.settings.training.adversarial for each in planned.stages] == expected
    assert planned.recipe == recipe


def test_a_sparse_model_has_nothing_to_move():
    with pytest.raises(JaxparseError, match="sparse encoder has none"):
        Recipe.named("sparse-fo").override(["training.adversarial=0.01"])
