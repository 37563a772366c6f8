"""Whole proofs, on systems whose right level is known, and with faults that sampling would miss."""

import math
import time
from dataclasses import replace

import numpy as np
import pytest
import torch

from so_lyap import lie
from so_lyap.errors import InputError, WorkError
from so_lyap.graph import Builder, Kernel, Network, tangents
from so_lyap.proof import Ascent, Prover, require_provable, restore, snapshot
from so_lyap.proof.core.claims import Problem
from so_lyap.proof.core.ledger import halve
from so_lyap.proof.core.program import Program
from so_lyap.region import Lyapunov
from so_lyap.systems import Domain, Pendulum, RigidBody, define


def angle(R):
    return torch.atan2(R[:, 1, :1], R[:, 0, :1])


def spring(R, x):
    return -R[:, 1, :1] - x


def planar(f=spring, bound=3.0, **options):
    return define("planar", 2, f, [[-bound, bound]], **options)


def energy(system, rate_unit=1.0, cross=0.2, network=None):
    """4|v|² + |x|² + cross·2v·x + 4(1 − w)², in the default form if there is a network."""
    domain = Domain(system)
    builder = Builder(domain.size)
    (w, *v), x = domain.split(builder.inputs)
    v, x = np.array(v) * 2, (x - np.array(system.target_x)) / rate_unit
    q = v @ v + x @ x + v @ x[: len(v)] * cross + (1 - w) ** 2 * 4
    if network:
        q = q / (q + 0.3) * builder.block("network", builder.inputs, network)[0].apply("exp")
    return Lyapunov(builder.graph([q]))


def small_network(inputs, size=0.3):
    generator, shapes = torch.Generator().manual_seed(0), [(8, inputs), (1, 8)]
    weights = [torch.randn(1, *shape, generator=generator).double() * size for shape in shapes]
    return Network(tuple(weights), tuple(each[..., 0] * 0.5 for each in weights), "tanh")


def prove(system, V, cap=100.0, threads=1, gpu=None):
    ascent = Ascent(Prover(system, V, gpu), cap, threads)
    for _ in ascent.climb(time.monotonic() + 120):
        pass
    assert ascent.finished
    return ascent.prover


def value_at(system, V, offset):
    return Kernel(V.graph)(Domain(system).at(torch.tensor([offset]).double())).item()


def lowest_violation(system, V, extra):
    """On a lattice of the double cover and at one more state, by training's own derivatives."""
    domain = Domain(system)
    builder = Builder(domain.size)
    values = builder.inline(V.graph, builder.inputs)
    value, rate = tangents(values, builder.inline(domain.field, builder.inputs))
    turn, x = torch.cartesian_prod(torch.linspace(-3.14, 3.14, 600), torch.linspace(-3, 3, 600)).T
    z = torch.stack([turn.cos(), turn.sin(), x], 1).double()
    z = torch.cat([z, z.new_tensor([extra])])
    V, rate = Kernel(builder.graph([*value, *rate]))(z).T
    return V[rate >= 0].min().item()


@pytest.mark.parametrize("network", [None, small_network(3)])
def test_the_level_comes_close_to_the_lowest_violation(network):
    system = planar()
    V = energy(system, network=network)
    prover = prove(system, V, threads=2)
    truth = lowest_violation(system, V, prover.obstacle.state)
    assert 0.998 * truth < prover.proved_level < truth
    assert prover.obstacle.violation and prover.core.epsilon < 1e-9


@pytest.mark.parametrize("unit", [1e-5, 1e5])
def test_units_do_not_matter(unit):
    system = planar(lambda R, x: -R[:, 1, :1] * unit**2 - x * unit, bound=3 * unit)
    expected = prove(planar(), energy(planar())).proved_level
    assert prove(system, energy(system, unit)).proved_level == pytest.approx(expected, rel=0.01)


def test_a_target_away_from_the_identity_gives_the_same_level():
    system = planar(lambda R, x: -(angle(R) - 2.5).sin() - x, target_rotvec=[2.5])
    wrapped = planar(
        lambda R, x: R[:, 0, :1] * math.sin(2.5) - R[:, 1, :1] * math.cos(2.5) - x,
        target_rotvec=[2.5],
    )
    expected = prove(planar(), energy(planar())).proved_level
    assert prove(wrapped, energy(wrapped)).proved_level == pytest.approx(expected, rel=0.01)
    # atan2 jumps at a half turn of the user's frame, and the prover sees no further than that.
    assert prove(system, energy(system)).proved_level < value_at(system, energy(system), [0.65, 0])


def bump(R, x, at, width=1e-4):
    return torch.exp(-((angle(R) - at[0]) ** 2 + (x - at[1]) ** 2) / width**2)


@pytest.mark.parametrize("place", [0.7, -0.01, 1e-3])
def test_a_spurious_equilibrium_is_never_inside(place):
    system = planar(lambda R, x: spring(R, x) * (1 - 1.5 * bump(R, x, (place, 0))))
    V = energy(system)
    prover, fault = prove(system, V), value_at(system, V, [place, 0])
    assert 0.7 * fault < prover.proved_level < fault
    assert prover.obstacle.violation


def test_a_gpu_stops_below_a_spurious_equilibrium_too(gpu):
    system = planar(lambda R, x: spring(R, x) * (1 - 1.5 * bump(R, x, (0.7, 0))))
    V = energy(system)
    fault = value_at(system, V, [0.7, 0])
    assert 0.7 * fault < prove(system, V, threads=2, gpu=gpu).proved_level < fault
    assert 2 in gpu._kernels


def test_a_thin_leak_through_a_limit_is_never_inside():
    """There V still decreases, as the angle falls fast enough."""

    def f(R, x):
        return -0.2 * R[:, 1, :1] - 2 * x + 0.81 * bump(R, x, (-0.5, 0.45), 1e-5)

    tight = planar(lambda R, x: -0.2 * R[:, 1, :1] - 2 * x, bound=0.45)
    leaky = planar(f, bound=0.45)
    V = energy(leaky, cross=0.8)
    fault = value_at(leaky, V, [-0.5, 0.45])
    assert prove(tight, V).proved_level > 2 * fault
    prover = prove(leaky, V)
    assert 0.99 * fault < prover.proved_level < fault
    assert prover.obstacle.cause == "the flow leaves through the upper limit of x1"


def test_angle_limits_and_constraints_stop_the_level_where_the_flow_leaves():
    V = energy(planar())
    fault = value_at(planar(), V, [0.8, 0])
    for options, cause in (
        ({"angle_limits": [-2, 0.8]}, "the upper limit of the angle"),
        ({"constraint": lambda R, x: R[:, 1, 0] - math.sin(0.8)}, "the constraint"),
        ({"constraint": lambda R, x: R[:, 0, 0].clamp(-1, 1).acos() - 0.8}, "the constraint"),
    ):
        prover = prove(planar(**options), V)
        assert 0.99 * fault < prover.proved_level < fault
        assert cause in prover.obstacle.cause


def test_a_tiny_island_of_the_constraint_is_never_inside():
    system = planar(constraint=lambda R, x: bump(R, x, (0.5, 0.5))[:, 0] - 0.5)
    V = energy(system)
    assert 0.99 < prove(system, V).proved_level / value_at(system, V, [0.5, 0.5]) < 1


def test_a_cut_is_a_limit():
    system = planar(lambda R, x: -2 * R[:, 1, :1] / (2 + 2 * R[:, 0, :1] + 1e-3).sqrt() - x)
    V = energy(system)
    assert prove(system, replace(V, cut=True)).proved_level < value_at(system, V, [3.1396, 0])


def test_a_jump_is_never_inside_and_a_clip_is():
    def f(R, x, step):
        return spring(R, x) + torch.where(x > 0.6, step - 0.2 * (x - 0.6), 0)

    kinked, broken = (planar(lambda R, x, step=step: f(R, x, step)) for step in (0.0, -1e-9))
    V = energy(kinked)
    assert prove(kinked, V).proved_level > 2
    prover = prove(broken, V)
    assert 0.3 < prover.proved_level < 0.36
    assert "jumps" in prover.obstacle.cause and not prover.obstacle.violation


def test_a_kink_at_the_target_is_proved_and_a_jump_there_is_not():
    drag = planar(lambda R, x: spring(R, x) - x.abs() * x - 0.1 * x.clamp(min=0))
    assert prove(drag, energy(drag)).proved_level > 1
    friction = replace(drag, dynamics=planar(lambda R, x: spring(R, x) - 1e-9 * x.sign()).dynamics)
    assert prove(friction, energy(friction)).proved_level is None


def test_a_violation_in_every_neighbourhood_of_the_target_proves_nothing():
    system = planar()
    assert prove(system, energy(system, cross=0.0)).proved_level is None
    assert prove(system, energy(system, cross=-1e-9)).proved_level is None


def test_an_equilibrium_off_the_target_is_within_epsilon():
    system = planar(lambda R, x: spring(R, x) + 1e-7)
    system = replace(system, target_rotvec=(0.0,))
    assert 1e-7 < prove(system, energy(system)).core.epsilon < 1e-4


def test_an_island_on_the_far_sheet_is_found():
    system, builder = planar(), Builder(3)
    (q,) = builder.inline(energy(system).graph, builder.inputs)
    w, v, x = builder.inputs
    hole = (((w + 1) ** 2 + v * v + (x - 1) ** 2) * -1e8).apply("exp")
    V = Lyapunov(builder.graph([q * (1 - hole * 0.99)]))
    assert prove(system, V).proved_level < 0.171


def turned(R):
    return lie.exp(torch.tensor([0.4, -2.0, 1.1], dtype=torch.float64)).T @ R


SPATIAL = {
    "pendulum": lambda: Pendulum(n=3).build("pendulum"),
    "clip, lag and quaternion feedback": lambda: RigidBody(
        saturation="clip", feedback="quaternion", lag=[0.1, 0, 0]
    ).build("body"),
    "log, norm and a far target": lambda: define(
        "own",
        3,
        lambda R, x: -lie.log(turned(R)) - x * (1 + x.norm(dim=-1, keepdim=True)),
        [[-1, 1]] * 3,
        target_rotvec=[0.4, -2.0, 1.1],
        constraint=lambda R, x: 0.2 - turned(R)[:, 2, 2],
    ),
}


@pytest.mark.parametrize("name", SPATIAL)
def test_the_claims_are_about_the_stored_system(name):
    """The prover's own chart and derivatives agree with those that training uses."""
    system = SPATIAL[name]()
    domain = Domain(system)
    V = energy(system, network=small_network(domain.size))
    problem = Problem(system, V.graph, cut=False)
    z = Domain(replace(system, half_turn_limit=False)).sample(64, torch.Generator().manual_seed(0))
    z = torch.cat([z, domain.mirror(z)])
    points = torch.cat([z[:, :4] / z[:, :4].abs().amax(1, keepdim=True), z[:, 4:]], 1).numpy()
    within = (problem.roots[:, 0] <= points[:, None]) & (points[:, None] <= problem.roots[:, 1])
    assert within.all(2).any(1).all()
    claim = problem.claims()[0]
    outputs = [claim.log_V, claim.conditions[0], *problem.f]
    found = Program(outputs, len(points[0]), 1).bound(np.stack([points, points], 1)).middle
    builder = Builder(domain.size)
    field = builder.inline(domain.field, builder.inputs)
    (value,), (rate,) = tangents(builder.inline(V.graph, builder.inputs), field)
    expected = Kernel(builder.graph([value.apply("log"), rate, *field[4:]]))(z).numpy()
    np.testing.assert_allclose(found[:, 2:], expected[:, 2:], atol=1e-8)
    np.testing.assert_allclose(found[:, 0], expected[:, 0], atol=1e-9)
    assert (np.sign(found[:, 1]) == np.sign(expected[:, 1])).all()


def test_six_states_with_a_log_a_norm_and_a_planted_equilibrium():
    clean = SPATIAL["log, norm and a far target"]()
    V, place = energy(clean, cross=0.8), [0.2, -0.1, 0.15]
    fault = value_at(clean, V, [*place, 0, 0, 0])
    assert prove(clean, V, cap=2 * fault).proved_level >= 1.99 * fault

    def f(R, x):
        error = lie.vee(turned(R)) - lie.vee(lie.exp(torch.tensor(place, dtype=torch.float64)))
        distance = (error.square() + x.square()).sum(-1, keepdim=True)
        return -(lie.vee(turned(R)) + x) * (1 - 1.5 * torch.exp(-distance / 1e-8))

    planted = define("planted", 3, f, [[-1, 1]] * 3, target_rotvec=[0.4, -2.0, 1.1])
    assert 0.99 * fault < prove(planted, V, cap=2 * fault).proved_level < fault


def test_halving_loses_no_point():
    random = np.random.default_rng(0)
    cells = np.sort(random.normal(size=(50, 2, 4)), 1)
    sides = random.integers(0, 4, (50, 4))
    sides[np.arange(4) >= random.integers(1, 5, (50, 1))] = -1
    pieces, parents = halve(cells, sides)
    volumes = np.bincount(parents, np.diff(pieces, axis=1).prod((1, 2)))
    np.testing.assert_allclose(volumes, np.diff(cells, axis=1).prod((1, 2)))
    points = cells[:, :1] + random.random((50, 40, 4)) * np.diff(cells, axis=1)
    held = ((pieces[:, :1] <= points[parents]) & (points[parents] <= pieces[:, 1:])).all(2)
    assert (np.add.reduceat(held.astype(int), np.searchsorted(parents, np.arange(50))) == 1).all()


def test_a_stopped_proof_goes_on_to_the_same_end():
    system = planar()
    V = energy(system, network=small_network(3))
    whole, state, levels = prove(system, V), None, []
    while True:
        ascent = Ascent(Prover(system, V), 100, 1)
        if state:
            restore(ascent, "subject", state)
        next(ascent.climb(time.monotonic() + 600), None)
        state, levels = snapshot(ascent, "subject"), [*levels, ascent.prover.level]
        if ascent.finished:
            break
    assert len(levels) > 2 and levels == sorted(levels)
    assert ascent.prover.proved_level == pytest.approx(whole.proved_level, rel=0.005)

    def restored_level(subject):
        fresh = Ascent(Prover(system, V), 100, 1)
        restore(fresh, subject, state)
        return fresh.prover.proved_level

    assert restored_level("subject") and restored_level("another V") is None
    state["ledgers"][0]["levels"] += 1
    assert restored_level("subject") is None


def test_what_cannot_be_proved_is_refused_at_once():
    with pytest.raises(InputError, match="n = 4"):
        require_provable(Pendulum(n=4).build("four"))
    with pytest.raises(InputError, match=r"test_prover.py:\d+.*erf"):
        require_provable(planar(lambda R, x: spring(R, x).erf()))
    with pytest.raises(WorkError, match="jumps"):
        require_provable(planar(lambda R, x: spring(R, x) - 1e-9 * x.sign()))
    rough = define("rough", 3, lambda R, x: -lie.log(R * 1.00001) - x, [[-1, 1]] * 3)
    with pytest.raises(InputError, match=r"test_prover.py:\d+.*rotation"):
        require_provable(rough)
