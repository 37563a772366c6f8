"""First and second derivatives, in every mode, against finite differences and exact laws."""

import math
from pathlib import Path

import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck
from torch.autograd.functional import jacobian
from torch.func import jacfwd, jacrev, vmap

from so_lyap import lie


def points(n):
    """The identity, tiny and equal angles, both sides of the switch to series, and far out."""
    Q = lie.sample_haar(1, n, torch.Generator().manual_seed(n))[0]
    angles = torch.tensor([[0, 0], [1e-9, 0], [0.19, 0.1], [0.21, 0], [2, 2], [3.1, 1]]).double()
    return 2 * lie.vee(Q[:, 1::2] * angles[:, None, : n // 2] @ Q[:, 0 : n - 1 : 2].T)


def check(function, *inputs):
    inputs = [tensor.clone().requires_grad_() for tensor in inputs]
    options = {"fast_mode": True, "atol": 1e-7, "rtol": 1e-6, "check_batched_grad": True}
    with torch.random.fork_rng():
        torch.manual_seed(0)
        assert gradcheck(function, inputs, check_forward_ad=True, **options)
        assert gradgradcheck(function, inputs, check_fwd_over_rev=True, **options)


def round_trip(w):
    return lie.log(lie.exp(w))


sizes = pytest.mark.parametrize("n", (2, 3, 4, 5))


@sizes
def test_exp(n):
    check(lie.exp, points(n))


@sizes
def test_log_on_and_off_the_group(n):
    check(lie.log, lie.exp(points(n)))


@pytest.mark.parametrize("n", (2, 3))
def test_spinor(n):
    check(lie.spinor, lie.exp(points(n)))


@pytest.mark.parametrize("n", (2, 3, 4))
@pytest.mark.parametrize("mode", lie.MODES)
def test_dexp_inv(n, mode):
    w = points(n)
    check(lambda w, v: lie.dexp_inv(w, v, mode), w, w.flip(0, 1) + 1)


@pytest.mark.parametrize("n", (2, 3, 4))
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-11), (torch.float32, 1e-4)])
def test_log_of_exp_has_unit_jacobian_and_no_hessian(n, dtype, tolerance):
    w = points(n).to(dtype)
    identity = torch.eye(w.shape[-1], dtype=dtype)
    for inner in (jacrev, jacfwd):
        assert (vmap(inner(round_trip))(w) - identity).abs().max() < tolerance
        for outer in (jacrev, jacfwd):
            assert vmap(outer(inner(round_trip)))(w).abs().max() < tolerance
    assert (jacobian(round_trip, w[0]) - identity).abs().max() < tolerance
    assert jacobian(lambda w: jacobian(round_trip, w, create_graph=True), w[0]).abs().max() < 1e-6


@pytest.mark.parametrize("n", (3, 4, 5))
@pytest.mark.parametrize("create_graph", (False, True))
def test_the_derivative_at_a_half_turn_is_that_of_the_branch_returned(n, create_graph):
    angles = torch.tensor([math.pi, 1][: n // 2], dtype=torch.float64)
    for Q in lie.sample_haar(4, n, torch.Generator().manual_seed(0)):
        R = lie.exp(2 * lie.vee(Q[:, 1::2] * angles @ Q[:, 0 : n - 1 : 2].T))
        w = lie.log(R)
        of_log = jacobian(lie.log, R, create_graph=create_graph).flatten(1)
        of_exp = jacobian(lie.exp, w).flatten(0, 1)
        torch.testing.assert_close(of_log @ of_exp, torch.eye(len(w), dtype=w.dtype))


@pytest.mark.parametrize("n", (4, 7, 10))
@pytest.mark.parametrize("size", (1e-9, 1e6))
def test_dexp_invs_gradient_is_the_block_exponentials(n, size):
    generator = torch.Generator().manual_seed(0)
    w = lie.sample_chart(35, n, generator).requires_grad_()
    v, g = torch.randn(2, *w.shape, generator=generator, dtype=w.dtype)
    ours = torch.autograd.grad(lie.dexp_inv(w, size * v), w, g)[0] / size
    block = torch.autograd.grad(lie.dexp_inv(w, v, "block"), w, g)[0]
    assert (ours - block).norm() < 1e-11 * block.norm()


def test_dexp_inv_broadcasts_with_its_gradient():
    w = points(4)[3:]
    assert gradcheck(lie.dexp_inv, (w[:, None].clone().requires_grad_(), w[:2].requires_grad_()))


def test_third_derivatives_of_log_of_exp_vanish_too():
    w = points(4)[4]
    along = jacfwd(jacfwd(jacfwd(lambda t: round_trip(w + t * w.roll(1)))))
    assert along(w.new_zeros(())).abs().max() < 1e-10


def test_the_manuals_example_runs():
    page = (Path(__file__).parents[2] / "docs/lie.md").read_text(encoding="utf-8")
    exec(page.partition("```python")[2].partition("```")[0], names := {})
    assert names["rate"].tolist() == pytest.approx([0.5 / math.tan(0.5), 0.5, 0])
