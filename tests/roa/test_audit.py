"""The audit, on systems and functions V whose right level is known."""

import math

import pytest
import torch

from so_lyap import lie
from so_lyap.context import Context
from so_lyap.graph import Builder
from so_lyap.region import Lyapunov
from so_lyap.roa import Effort, audit
from so_lyap.roa.survey import Survey
from so_lyap.systems import define

LIGHT = Effort(starts=2000, steps=30, samples=8000)


def spring(extra=lambda theta, x: 0, rate=1.0, **options):
    def f(R, x):
        return -lie.log(R) - x + extra(lie.log(R), x)

    return define("spring", 2, f, [[-rate, rate]], angle_limits=(-2, 2), **options)


def audited(system, change=lambda V, theta, x: V):
    """V = θ² + θx + x², for which V̇ = −V on the plain spring."""
    builder = Builder(3)
    w, v, x = builder.inputs
    theta = 2 * v.apply("atan2", w)
    V = change(theta * theta + theta * x + x * x, theta, x)
    return audit(system, Lyapunov(builder.graph([V])), LIGHT, Context(quiet=True))


def test_the_level_stops_where_the_flow_first_leaves_the_box():
    found = audited(spring())  # at x = ±1, θ = ∓1
    assert found.violation["value"] == pytest.approx(1, rel=2e-3)
    assert "limit of x1" in found.violation["cause"]
    assert 0.95 < found.level < 1
    assert found.rest_angle == pytest.approx(found.level**0.5, rel=1e-3)


def test_the_volume_of_an_ellipse_lies_in_its_interval():
    found = audited(spring(rate=3))  # the flow first leaves at θ = ±2, x = 0
    assert found.violation["value"] == pytest.approx(4, rel=2e-3)
    theta = torch.linspace(-2, 2, 100_001).double()
    area = torch.trapezoid((4 * found.level - 3 * theta**2).clamp(min=0).sqrt(), theta)
    low, high = found.volume_interval
    assert low - 0.005 < area / 24 < high + 0.005 < low + 0.03
    assert found.coverage == pytest.approx(found.volume_fraction / found.true_fraction)


def test_a_constraint_is_a_limit():
    found = audited(spring(constraint=lambda R, x: lie.log(R)[:, 0] - 0.5))
    assert found.violation["value"] == pytest.approx(0.25, rel=2e-3)
    assert "constraint" in found.violation["cause"]


def test_a_pocket_that_no_simulation_would_show_is_found():
    def dent(V, theta, x):
        return V - 0.02 * (((theta - 0.4) ** 2 + (x - 0.2) ** 2) * (-1 / 0.01**2)).apply("exp")

    found = audited(spring(), dent)
    assert 0.1 < found.level < 0.26
    assert found.violation["rotvec"] + found.violation["x"] == pytest.approx([0.4, 0.2], abs=0.03)


def test_an_island_far_from_the_target_is_found():
    def island(V, theta, x):
        return V * (1 - 0.99 * (((theta - 1.5) ** 2 + (x - 0.8) ** 2) * -50).apply("exp"))

    assert audited(spring(), island).level < 0.0409


def test_a_second_equilibrium_stays_outside():
    system = spring(lambda theta, x: 0.7 * torch.exp(-(((theta - 0.6) / 0.02) ** 2) - 400 * x**2))
    assert 0.1 < audited(system).level < 0.36


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda V, theta, x: theta * theta - theta * x + x * x, "next to the target"),
        (lambda V, theta, x: V * math.nan, "diverged"),
        (lambda V, theta, x: V + 1, "not zero at the target"),
        (lambda V, theta, x: V * (1 - 4 * x * x), "positive elsewhere"),
    ],
)
def test_a_function_that_is_no_lyapunov_function_gets_an_empty_region(change, reason):
    found = audited(spring(), change)
    assert (found.level, found.coverage, found.volume_fraction, found.confirmed) == (0, 0, 0, 0)
    assert reason in found.why_empty


@pytest.mark.parametrize("n", [2, 3, 4])
def test_a_focused_sample_measures_volumes_without_bias(n):
    """The limits are so tight that almost no uniform state converges."""
    m = lie.dimension(n)
    survey = Survey(define("tight", n, lambda R, x: -lie.vee(R) - x, [[-0.01, 0.01]] * m))
    z, weights = survey.draw(60_000, torch.Generator().manual_seed(0))
    assert survey.success > 0.03
    radius = 0.012
    near = survey.offsets(z)[:, :m].norm(dim=1) < radius
    ball = math.pi ** (m / 2) / math.gamma(m / 2 + 1) * radius**m
    group = {2: 2 * math.pi, 3: 8 * math.pi**2, 4: 16 * math.pi**4}[n]
    assert weights[near].sum().item() == pytest.approx(ball / group, rel=0.1)
