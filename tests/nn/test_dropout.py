import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxparse.nn import BiLSTM, Embedding, SentenceDropout
from jaxparse.nn._dropout import SEEDS, seeds_at_step
from jaxparse.nn._tokens import UNKNOWN
from tests.support import random_tokens


def test_masks_keep_the_mean_and_are_independent():
    first, later = (
        SentenceDropout(0.25, seeds_at_step(jnp.uint32(3), jnp.int32(step), 300)) for step in (1, 2)
    )
    mask = np.asarray(first.mask("a", 300))
    assert mask.mean() == pytest.approx(1, abs=0.01)
    assert (mask == 0).mean() == pytest.approx(0.25, abs=0.01)
    others = first.mask("b", 300), later.mask("a", 300)
    for other in [*others, np.roll(mask, 1, axis=0), np.roll(mask, 1, axis=1), mask.T]:
        assert abs(np.corrcoef(mask.ravel(), np.ravel(other))[0, 1]) < 0.015


@pytest.mark.parametrize(("count", "rate"), [(1, 0.25 / 1.25), (4, 0.25 / 4.25)])
def test_words_are_dropped_by_their_frequency_and_only_in_training(count, rate):
    tokens = random_tokens([4] * 2000, size=6)
    variables = {"params": {"embedding": jnp.arange(12.0)[:, None]}}

    def dropped(train):
        given, rngs = (tokens.words, tokens.counts * count), {"dropout": jax.random.key(0)}
        return Embedding(12, 1, 0.25).apply(variables, *given, train=train, rngs=rngs) == UNKNOWN

    in_training, in_prediction = jax.jit(lambda: (dropped(True), dropped(False)))()
    assert in_training[:, 1:5].mean() == pytest.approx(rate, abs=0.015)
    assert not in_training[:, [0, 5]].any()
    assert not in_prediction.any()


def test_two_modules_inside_an_encoder_drop_different_units():
    class Twice(nn.Module):
        @nn.compact
        def __call__(self, x, mask):
            return [BiLSTM(32, 1, 0.5)(x, mask, train=True) == 0 for _ in range(2)]

    class Network(nn.Module):
        @nn.compact
        def __call__(self):
            return Twice(name="encoder")(jnp.ones((1, 2, 30)), jnp.ones((1, 2), bool))

    def masks():
        seeds = {SEEDS: {"sentences": jnp.ones(1, jnp.uint32)}}
        return Network().apply(seeds, rngs={"params": jax.random.key(0)}, mutable="params")[0]

    first, second = jax.jit(masks)()
    assert first.any()
    assert (first != second).any()
