import numpy as np
import pytest
import torch
from scipy.integrate import solve_ivp
from scipy.linalg import solve_continuous_lyapunov

from so_lyap import lie
from so_lyap.systems import Domain, Pendulum, RigidBody, Simulator, TwoMachine, VanDerPol
from so_lyap.systems.linearisation import solve_lyapunov


def share(spec, count):
    domain = Domain(spec.build("system"))
    z = domain.sample(count, torch.Generator().manual_seed(0))
    return Simulator(domain).run(z).converged


@pytest.mark.parametrize("n", [2, 3, 4])
def test_trajectories_match_scipy_and_stay_on_the_group(n):
    pendulum = Pendulum(n=n)
    domain = Domain(pendulum.build("pendulum"))
    z = domain.at(torch.linspace(-0.2, 0.25, domain.dimension).double()[None])
    steps = []
    fates = Simulator(domain).run(z, lambda index, t, now: steps.append((t.clone(), now.clone())))
    times, path = map(torch.cat, zip(*steps, strict=True))
    R, x = domain.decode(path)

    def field(t, y):
        R, x = torch.tensor(y[: n * n]).view(1, n, n), torch.tensor(y[n * n :])[None]
        return torch.cat([(R @ lie.hat(x)).flatten(), pendulum.f(R, x)[0]]).numpy()

    ours = torch.cat([R.flatten(1), x], 1).numpy()
    exact = solve_ivp(field, (0, times[-1]), ours[0], dense_output=True, rtol=1e-8, atol=1e-10)
    assert fates.converged.all()
    np.testing.assert_allclose(ours, exact.sol(times).T, atol=3e-4)
    np.testing.assert_allclose(R.mT @ R, np.broadcast_to(np.eye(n), R.shape), atol=1e-9)


@pytest.mark.parametrize(
    ("spec", "expected"),
    [(VanDerPol(), 13.72 / 35), (TwoMachine(), 0.4417), (Pendulum(), 0.095), (RigidBody(), 0.9972)],
)
def test_the_true_share_matches_fixed_step_references(spec, expected):
    error = (expected * (1 - expected) / 20_000) ** 0.5
    assert share(spec, 20_000).double().mean() == pytest.approx(expected, abs=4 * error)


@pytest.mark.parametrize(("mass", "speed"), [(1e-5, 1), (1e5, 1), (1, 1e-4), (1, 1e3)])
def test_units_change_no_fate(mass, speed):
    def body(mass, speed):
        torque = mass * speed**2
        inertia = [mass * j for j in (0.6, 1, 1.4)]
        bounds = [[-0.4 * speed, 0.4 * speed]] * 3
        return RigidBody(inertia, torque, 0.8 * mass * speed, u_max=0.3 * torque, bounds=bounds)

    plain = share(body(1, 1), 1000)
    assert 0 < plain.sum() < 1000
    assert torch.equal(share(body(mass, speed), 1000), plain)


def test_lyapunovs_equation_matches_scipy():
    A = np.random.default_rng(0).normal(size=(9, 9)) * np.logspace(-2, 1, 9)
    A -= (np.linalg.eigvals(A).real.max() + 1e-3) * np.eye(9)
    expected = solve_continuous_lyapunov(A.T, -np.eye(9))
    np.testing.assert_allclose(solve_lyapunov(torch.tensor(A)), expected, rtol=1e-7)
