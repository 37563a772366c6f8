import math
from dataclasses import replace

import pytest
import torch

from so_lyap import lie
from so_lyap.errors import InputError
from so_lyap.graph import Builder, Network, evaluate
from so_lyap.region import Lyapunov, Region
from so_lyap.systems import Domain, define


def region(n, level, turn=0.0, **options):
    """V is the squared distance on the cover, from a target turned by `turn` about each axis."""
    m = lie.dimension(n)
    target = torch.full([m], turn, dtype=torch.float64)

    def f(R, x):
        return -lie.vee(lie.exp(-target) @ R) - x

    system = define("pd", n, f, [[-1, 2]] * m, target_rotvec=target.tolist(), **options)
    builder = Builder(Domain(system).size)
    away = builder.inputs - Domain(system).target.numpy()
    return Region(system, Lyapunov(builder.graph([away @ away])), level)


@pytest.mark.parametrize("n", [2, 3, 4])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_values_and_membership_are_in_the_users_frame(n, dtype):
    ours, generator = region(n, 3.0 + 2 * (n - 2) ** 2, turn=0.7), torch.Generator().manual_seed(0)
    E = lie.sample_haar(600, n, generator).view(2, 300, n, n)
    x = torch.rand(2, 300, ours.system.m, generator=generator).double() * 2.2 - 1.1
    if n < 4:
        expected = 2 - 2 * (lie.log(E).norm(dim=-1) / 2).cos() + x.square().sum(-1)
    else:
        expected = (E - torch.eye(n)).square().sum((-2, -1)) + x.square().sum(-1)
    R = (ours.system.target_R @ E).to(dtype)
    torch.testing.assert_close(ours.value(R, x), expected.to(dtype))
    inside = (expected < ours.level) & (x >= -1).all(-1)
    assert inside.any() and not inside.all()
    assert torch.equal(ours.contains(R, x), inside)


FORMS = {
    "a cost and a weight": lambda cost, base, N: cost + base * N.apply("exp") * 0.7,
    "a network alone": lambda cost, base, N: base * N.apply("exp"),
    "nested sums": lambda cost, base, N: ((N.apply("exp") + 0.1) * base + cost) * 2,
    "a negative factor": lambda cost, base, N: cost + 9 + base * N.apply("exp") * -0.2,
    "the network twice": lambda cost, base, N: cost + N.apply("exp") * N * N,
    "no exponential": lambda cost, base, N: cost + base * N * N,
    "another exponent": lambda cost, base, N: cost + base * (N * 2).apply("exp"),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("n", "half_turn_limit"), [(3, False), (3, True), (4, False)])
def test_skipping_the_network_changes_no_answer(form, n, half_turn_limit):
    ours = region(n, 1.0, half_turn_limit=half_turn_limit)
    domain, generator = Domain(ours.system), torch.Generator().manual_seed(0)
    shapes = (1, 8, domain.size), (1, 1, 8), (1, 8), (1, 1)
    layers = [torch.randn(shape, generator=generator).double() / 2 for shape in shapes]
    builder = Builder(domain.size)
    a, x = domain.split(builder.inputs)
    (N,) = builder.block("network", builder.inputs, Network(layers[:2], layers[2:], "silu"))
    graph = builder.graph([FORMS[form](x @ x + a[1] * 0.3, 1.1 - a[0], N)])
    z = domain.sample(5000, generator)
    V = evaluate(graph, z)[:, 0]
    if domain.two_sided:
        V = V.minimum(evaluate(graph, domain.mirror(z))[:, 0])
    for level in V.quantile(V.new_tensor([0.1, 0.5, 0.9])).tolist():
        found = replace(ours, lyapunov=Lyapunov(graph), level=level).contains(*domain.decode(z))
        assert torch.equal(found, (level > V) & domain.allows(z))


def test_the_value_is_differentiable_twice():
    ours = region(3, 1.0)
    w = torch.tensor([[0, 0, 0, 0, 0, 0], [1, -2, 0.5, 0.1, 0, 0]]).double().requires_grad_()
    assert torch.autograd.gradgradcheck(lambda w: ours.value(lie.exp(w[:, :3]), w[:, 3:]), w)


def test_angle_limits_may_straddle_the_half_turn():
    ours = region(2, 9.0, turn=3.0, angle_limits=(2.0, 4.5))
    angles = torch.tensor([1.9, 2.1, math.pi, 4.4, 4.6, 0.0]).double()
    inside = ours.contains(lie.exp(angles[:, None]), torch.zeros(1))
    assert inside.tolist() == [False, True, True, True, False, False]


@pytest.mark.parametrize("n", [2, 3, 4])
def test_what_is_not_a_state_is_outside(n):
    ours, eye = region(n, 1e9), torch.eye(n)
    reflection = torch.diag(torch.tensor([-1.0] + [1] * (n - 1)))
    R = torch.stack([eye, eye * 1.1, eye * 0, reflection, eye * math.nan])
    assert ours.contains(R, torch.zeros(ours.system.m)).tolist() == [True] + [False] * 4
    assert not ours.contains(eye, torch.full([ours.system.m], math.nan))
    assert ours.contains(R[:0], torch.zeros(0, ours.system.m)).shape == (0,)
    assert ours.value(R[:0], torch.zeros(0, ours.system.m)).shape == (0,)


def test_an_empty_or_unproved_region_holds_nothing():
    R, x = torch.eye(3), torch.zeros(3)
    assert not region(3, 0.0).contains(R, x)
    assert not region(3, 1.0).contains(R, x, proved=True)
    with pytest.raises(InputError, match="so-lyap verify"):
        region(3, 1.0).value(R, x, proved=True)
    with pytest.raises(InputError, match=r"needs \(..., 3, 3\)"):
        region(3, 1.0).contains(R, x[:2])
