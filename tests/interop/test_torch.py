import inspect
import os
import subprocess
import sys

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jaxparse import decoders, losses
from tests.decoders import oracle

torch = pytest.importorskip("torch")

from jaxparse.interop import torch as bridge  # noqa: E402

RNG = np.random.default_rng(0)
ARCS, SIBLINGS = (RNG.normal(size=(2, *[5] * rank)).astype(np.float32) for rank in (2, 3))
LENGTHS = [4, 3]


def leaf(array):
    return torch.tensor(array, requires_grad=True)


@pytest.mark.parametrize("name", ["eisner", "mst"])
def test_every_function_is_there_with_its_signature(name):
    ours, theirs = getattr(decoders, name), vars(getattr(bridge, name))
    assert list(theirs) == ours.__all__
    for function in ours.__all__:
        assert inspect.signature(theirs[function]) == inspect.signature(getattr(ours, function))


@pytest.mark.parametrize("name", ["eisner", "mst"])
def test_the_crf_loss_and_its_gradient_agree_with_enumeration(name):
    decoder, arcs, lengths = getattr(bridge, name), leaf(ARCS), torch.tensor(LENGTHS)
    heads, score = decoder.decode(arcs, lengths)
    assert (heads.dtype, heads.requires_grad, score.requires_grad) == (torch.int64, False, True)
    loss = decoder.log_partition(arcs, lengths)
    loss -= bridge.tree_score(arcs, heads, lengths)
    (loss * torch.tensor([1.0, 2.0])).sum().backward()
    for row, length in enumerate(LENGTHS):
        trees = oracle.Enumeration(
            {"arcs": ARCS[row]}, length, projective=name == "eisner", single_root=True
        )
        assert_allclose(loss[row].item(), trees.log_partition - trees.best_score, 1e-4)
        best = heads[row].numpy()[None] == np.arange(5)[:, None]
        assert_allclose(arcs.grad[row], (row + 1) * (trees.marginals()["arcs"] - best), atol=1e-5)


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="needs a JAX without a GPU")
def test_a_tensor_on_a_device_that_jax_lacks_is_refused_with_advice():
    with pytest.raises(ValueError, match=r"is on meta, and this JAX has no GPU.*`cuda13`"):
        bridge.eisner.decode(torch.zeros(2, 5, 5, device="meta"))


START = """
import os, torch
from jax._src import xla_bridge
from jaxparse.interop import torch as bridge
assert not xla_bridge.backends_are_initialized()
start = xla_bridge._init_backend
xla_bridge._init_backend = lambda name: print(os.getenv("{0}")) or start(name)
bridge.eisner.decode(torch.zeros(3, 3))
"""


@pytest.mark.slow
def test_jax_starts_without_taking_most_of_a_gpus_memory():
    name = "XLA_PYTHON_CLIENT_PREALLOCATE"
    environment = {key: value for key, value in os.environ.items() if key != name}
    printed = subprocess.check_output([sys.executable, "-c", START.format(name)], env=environment)
    assert set(printed.split()) == {b"false"}


def test_scores_hold_tensors_of_which_some_need_no_gradient():
    scores = bridge.Scores(torch.tensor(ARCS), siblings=leaf(SIBLINGS))
    expected = decoders.eisner.marginals(decoders.Scores(ARCS, siblings=SIBLINGS), LENGTHS)
    bridge.eisner.log_partition(scores, lengths=LENGTHS).sum().backward()
    assert_allclose(scores.siblings.grad, expected.siblings, atol=1e-6)
    assert_allclose(bridge.eisner.marginals(scores, LENGTHS).arcs.detach(), expected.arcs)


@pytest.mark.slow
def test_second_derivatives_in_float64_agree_with_finite_differences():
    arcs = leaf(ARCS[0, :3, :3].astype(np.float64))
    assert bridge.mst.log_partition(arcs).dtype == torch.float64
    assert torch.autograd.gradgradcheck(bridge.mst.log_partition, [arcs])


def test_nothing_is_copied():
    seen = []

    def double(array):
        seen.extend([array, jax.numpy.multiply(2, array)])
        return seen[-1]

    result = bridge._on_tensors(double)(arcs := torch.ones(8, 41, 41))
    assert [np.asarray(each).ctypes.data for each in seen] == [arcs.data_ptr(), result.data_ptr()]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_no_result_shares_memory_with_an_input(dtype):
    siblings, grandparents = torch.tensor(SIBLINGS, dtype=dtype), SIBLINGS.copy()
    scores = bridge.Scores(
        leaf(ARCS), siblings=siblings.requires_grad_(), grandparents=grandparents
    )
    result = bridge.constrain(scores, torch.full((2, 5), -1))
    ones = torch.ones_like(siblings)
    (gradient,) = torch.autograd.grad(result.siblings, siblings, ones)
    for table in [*jax.tree.leaves(result), gradient]:
        table.detach().zero_()
    assert torch.equal(siblings, torch.tensor(SIBLINGS, dtype=dtype))
    assert ones.all()
    assert_array_equal(scores.arcs.detach(), ARCS)
    assert_array_equal(grandparents, SIBLINGS)


HEADS = np.array([[-1, 2, 0, 2, 3], [-1, 0, -1, 1, -1]])


def loss_of(arcs, heads=HEADS, lengths=LENGTHS):
    return bridge.losses.crf(2 * arcs, heads, lengths, decoder=bridge.eisner).sum()


def expected_gradient():
    return jax.grad(lambda a: losses.crf(2 * a, HEADS, LENGTHS, decoder=decoders.eisner).sum())(
        ARCS
    )


def test_every_loss_and_the_labelled_functions_are_there():
    assert list(vars(bridge.losses)) == losses.__all__
    table, heads = leaf(SIBLINGS), torch.tensor(HEADS)
    parse = bridge.labelled_decode(table, LENGTHS)
    bridge.losses.labelled_crf(table, parse.heads, parse.labels, LENGTHS).sum().backward()
    (marks,) = torch.autograd.grad(parse.score.sum(), table)
    assert_allclose(
        table.grad, bridge.labelled_marginals(table, LENGTHS).detach() - marks, atol=1e-5
    )
    margin = bridge.losses.margin(torch.tensor(ARCS), heads, LENGTHS, decoder=bridge.mst)
    assert_allclose(margin, losses.margin(ARCS, HEADS, LENGTHS, decoder=decoders.mst))
    scores = bridge.Scores(leaf(ARCS), grandparents=table)
    assert torch.autograd.grad(bridge.mst.mean_field(scores, LENGTHS, 1).sum(), table)[0].any()


def test_torch_func_takes_gradients_of_a_batch_and_of_each_sentence():
    inputs = [torch.tensor(each) for each in (ARCS, HEADS, LENGTHS)]
    assert_allclose(torch.func.grad(loss_of)(*inputs), expected_gradient(), atol=1e-5)
    assert_allclose(torch.vmap(torch.func.grad(loss_of))(*inputs), expected_gradient(), atol=1e-5)
    parse = torch.vmap(bridge.mst.decode, (2, None))(inputs[0].movedim(0, 2), torch.tensor(3))
    assert_array_equal(parse.heads, decoders.mst.decode(ARCS, [3, 3]).heads)


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")  # PyTorch's forward mode uses it.
def test_torch_func_takes_a_hessian_by_forward_mode():
    hessian = torch.func.hessian(bridge.mst.log_partition)(torch.tensor(ARCS[0]), torch.tensor(4))
    assert_allclose(hessian, jax.hessian(decoders.mst.log_partition)(ARCS[0]), atol=1e-6)


def test_a_gradient_has_a_gradient():
    arcs, weights = leaf(ARCS), torch.tensor(SIBLINGS[..., 0])
    total = bridge.eisner.log_partition(arcs, LENGTHS).sum()
    (gradient,) = torch.autograd.grad(total, arcs, create_graph=True)
    (expected,) = torch.autograd.grad(bridge.eisner.marginals(arcs, LENGTHS), arcs, weights)
    (total + (gradient * weights).sum()).backward()
    assert_allclose(arcs.grad, expected + gradient.detach(), atol=1e-5)


def test_torch_vmap_can_draw_different_samples():
    generator = torch.Generator().manual_seed(0)
    draw = torch.vmap(lambda arcs: bridge.mst.sample(generator, arcs), randomness="different")
    assert len(draw(torch.zeros(8, 5, 5)).unique(dim=0)) > 1


@pytest.mark.filterwarnings("ignore:::torch")
def test_torch_compile_goes_round_the_decoders():
    arcs = leaf(ARCS)
    torch.compile(loss_of, backend="aot_eager")(arcs, torch.tensor(HEADS)).backward()
    assert_allclose(arcs.grad, expected_gradient(), atol=1e-5)


def test_transposed_and_half_precision_scores():
    arcs = torch.tensor(ARCS).bfloat16().requires_grad_()
    total = bridge.eisner.log_partition(arcs.mT, LENGTHS)
    plain = arcs.detach().float().mT.numpy()
    assert_allclose(total.detach(), decoders.eisner.log_partition(plain, LENGTHS), 1e-6)
    total.sum().backward()
    assert_allclose(arcs.grad.float().mT, decoders.eisner.marginals(plain, LENGTHS), atol=0.01)


def test_a_key_or_a_generator_draws_samples():
    arcs, key = torch.tensor(ARCS), jax.random.key(1)
    assert_array_equal(bridge.eisner.sample(key, arcs), decoders.eisner.sample(key, ARCS))

    def draws():
        generator = torch.Generator().manual_seed(0)
        return [str(bridge.eisner.sample(generator, arcs)) for _ in range(5)]

    assert draws() == draws()
    assert len(set(draws())) > 1


def test_wrong_lengths_are_refused():
    with pytest.raises(ValueError, match=r"must be in 0\.\.4"):
        bridge.mst.decode(torch.tensor(ARCS), torch.tensor([5, 3]))
    with pytest.raises(ValueError, match=r"must be in 0\.\.4"):
        bridge.mst.log_partition(leaf(ARCS), torch.tensor([5, 3]))


def test_scores_that_changed_before_the_backward_pass_are_refused():
    arcs = 2 * leaf(ARCS)
    total = bridge.eisner.log_partition(arcs, LENGTHS).sum()
    arcs += 1
    with pytest.raises(RuntimeError, match="inplace"):
        total.backward()
