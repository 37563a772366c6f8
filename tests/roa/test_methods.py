"""Each method's audited region, attacked with a plain integrator and autograd."""

import copy
from dataclasses import replace

import pytest
import torch

from so_lyap import lie
from so_lyap.context import Context
from so_lyap.errors import WorkError
from so_lyap.graph import Kernel
from so_lyap.region import Region
from so_lyap.roa import (
    DefaultMethod,
    Dexp,
    Effort,
    GroupModel,
    LogModel,
    PaperMethod,
    QuadraticMethod,
    audit,
    default,
    paper,
)
from so_lyap.roa.candidate import as_network, initial_layers
from so_lyap.roa.soap import Soap
from so_lyap.systems import Domain, Pendulum, RigidBody

QUIET = Context(quiet=True)
SMALL = DefaultMethod(steps=300, examples=4000, forecast=0.4, trials=2)
TINY = DefaultMethod(steps=22, examples=500, forecast=0.1, trials=1)


def rates(region, R, x):
    """V̇, from the user's side of the API."""
    t = torch.zeros(len(x), 1, dtype=x.dtype, requires_grad=True)
    moved = R @ lie.exp(t * x[:, : region.system.m]), x + t * region.system.f(R, x)
    return torch.autograd.grad(region.value(*moved).sum(), t)[0]


def follow(system, R, x, seconds=25, step=0.05):
    """By the midpoint rule on the group. Returns the end, and the largest rate on the way."""
    largest = x.abs().max()
    for _ in range(round(seconds / step)):
        half = R @ lie.exp(x * step / 2), x + system.f(R, x) * step / 2
        R, x = R @ lie.exp(half[1] * step), x + system.f(*half) * step
        largest = largest.maximum(x.abs().max())
    return R, x, largest


@pytest.mark.parametrize(
    ("spec", "method", "model", "dexp", "least"),
    [
        (Pendulum(n=2), SMALL, GroupModel([32, 32]), Dexp(), 0.8),
        (Pendulum(n=2), SMALL, LogModel([32, 32]), Dexp("series"), 0.8),
        (Pendulum(n=2), replace(SMALL, forecast=0), GroupModel([32, 32]), Dexp(), 0.2),
        (RigidBody(), SMALL, GroupModel(), Dexp(), 0.6),
        (Pendulum(n=2), PaperMethod(steps=200), LogModel([32, 32]), Dexp("schedule"), 0.02),
        (RigidBody(), QuadraticMethod(steps=300), GroupModel(), Dexp(), 0.05),
    ],
)
def test_the_audited_region_is_right(spec, method, model, dexp, least):
    system = spec.build("system")
    V = method.train(system, model, dexp, QUIET).lyapunov
    found = audit(system, V, Effort(starts=4000, steps=40, samples=2000), QUIET)
    region, generator = Region(system, V, found.level), torch.Generator().manual_seed(7)
    R = lie.sample_haar(20_000, system.n, generator)
    x = torch.rand(20_000, system.d, generator=generator, dtype=torch.float64) * 2 - 1
    inside = region.contains(R, x)
    assert found.coverage > least
    assert inside.double().mean() == pytest.approx(found.volume_fraction, abs=0.03)
    R, x = R[inside], x[inside]
    assert (rates(region, R, x) < 0).all()
    edge = region.value(R, x).argsort()[-300:]
    R, x, largest = follow(system, R[edge], x[edge], seconds=40, step=0.08)
    assert largest <= 1
    assert lie.log(R).abs().max() < 0.01 and x.abs().max() < 0.01


@pytest.mark.parametrize("seed", [0, 2])
def test_the_quadratic_keeps_the_targets_other_spinor_outside(seed):
    system, context = Pendulum(n=2).build("pendulum"), Context(seed, quiet=True)
    V = QuadraticMethod().train(system, GroupModel(), Dexp(), context).lyapunov
    assert audit(system, V, Effort(1000, 20, 2000), context).coverage > 0.68


class Memory(dict):
    load = dict.get

    def save(self, name, state):
        self.setdefault(name, copy.deepcopy(state))  # keeps the first, as if killed after it


@pytest.mark.parametrize("method", [TINY, PaperMethod(steps=12, resample_every=4)])
def test_neither_a_checkpoint_nor_the_thread_count_changes_the_result(method, monkeypatch):
    monkeypatch.setattr(default, "_TURNS_PER_CHECKPOINT", 3)
    monkeypatch.setattr(paper, "_SAVE_EVERY", 5)
    system, memory, usual = Pendulum(n=2).build("pendulum"), Memory(), torch.get_num_threads()
    results = []
    try:
        for threads in (1, 2) if isinstance(method, DefaultMethod) else (1, 1):
            torch.set_num_threads(threads)
            context = Context(checkpoints=memory, quiet=True)
            trained = method.train(system, LogModel([16]), Dexp("schedule"), context)
            results.append((trained.lyapunov.graph.to_json(), trained.history))
    finally:
        torch.set_num_threads(usual)
    assert memory
    assert results[0] == results[1]


@pytest.mark.parametrize("n", [2, 3, 4])
def test_the_papers_residual_and_v_match_their_definitions(n):
    pendulum, generator = Pendulum(n=n), torch.Generator().manual_seed(0)
    system = pendulum.build("pendulum")
    domain, m = Domain(system, cut=True), system.m
    psi, phi = (
        as_network([p.double() for p in initial_layers([2 * m, 8, 5], generator)], "tanh")
        for _ in range(2)
    )
    omega = lie.sample_chart(30, n, generator)
    R, x = lie.exp(omega), torch.rand(30, m, generator=generator).double()

    def form(network, weight, R, x):
        z = network(torch.cat([lie.log(R), x], 1)) - network(torch.zeros(1, 2 * m).double())
        far = (R - torch.eye(n)).square().sum((1, 2)) + x.square().sum(1)
        return z.square().sum(1) + weight * far

    V, f, h = form(psi, 0.3, R, x), pendulum.f(R, x), 1e-6
    ahead, behind = (form(psi, 0.3, R @ lie.exp(t * x), x + t * f) for t in (h, -h))
    expected = (ahead - behind) / (2 * h) + form(phi, 0.01, R, x) * (1 - V)
    batch = paper.make_batch(domain, omega, x, ("block", 1))
    found = paper.residual(psi, phi, torch.tensor(0.3, dtype=torch.float64), 0.01, batch)
    torch.testing.assert_close(found, expected, rtol=1e-6, atol=1e-6)
    torch.testing.assert_close(Region(system, paper.lyapunov(domain, psi, 0.3), 1).value(R, x), V)


@pytest.mark.parametrize("method", [TINY, PaperMethod(steps=20)])
def test_a_diverged_training_yields_no_region(method):
    system = Pendulum(n=2).build("pendulum")
    with pytest.raises(WorkError, match="diverged"):
        replace(method, rate=1e30).train(system, LogModel([8]), Dexp(), QUIET)


def test_v_has_no_kink_where_f_has_one():
    system = RigidBody(saturation="clip", feedback="quaternion").build("clipped")
    V = TINY.train(system, GroupModel([16]), Dexp(), QUIET).lyapunov
    z = Domain(system).target.repeat(2, 1)
    z[:, 4] = torch.tensor([0.2 - 1e-9, 0.2 + 1e-9], dtype=torch.float64)  # kx·x = u_max
    (gradient,) = torch.autograd.grad(Kernel(V.graph)(z.requires_grad_()).sum(), z)
    torch.testing.assert_close(gradient[0], gradient[1], rtol=1e-6, atol=1e-7)


def test_soap_solves_an_ill_conditioned_problem_in_few_steps():
    generator = torch.Generator().manual_seed(0)
    inputs = lie.sample_haar(1, 8, generator)[0].float() * torch.logspace(0, -2, 8)
    answer, W = torch.randn(1, 4, 8, generator=generator) / 3, torch.zeros(1, 4, 8)
    optimiser = Soap([W])
    for step in range(600):
        optimiser.step([(W - answer) @ inputs @ inputs.T], step, 0.03 * (1 - step / 600), 0)
    torch.testing.assert_close(W, answer, atol=0.02, rtol=0)
