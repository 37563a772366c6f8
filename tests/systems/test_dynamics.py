"""The built-in systems against their equations, written out here in NumPy."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from so_lyap import lie
from so_lyap.errors import InputError
from so_lyap.systems import Pendulum, RigidBody, System, TwoMachine, VanDerPol

CASES = Path(__file__).parents[3] / "shared" / "cases" / "dynamics.jsonl"
NAMED = {
    "pendulum_so2": Pendulum(n=2),
    "pendulum_so3": Pendulum(n=3),
    "pendulum_so4": Pendulum(n=4),
    "satellite_so3": RigidBody(),
    "quadrotor_pid": RigidBody(
        inertia=[0.02, 0.02, 0.04],
        kR=[1.5, 1.5, 0.8],
        kx=[0.35, 0.35, 0.15],
        kI=0.2,
        u_max=[1, 1, 0.3],
        bounds=[[-6, 6]] * 3 + [[-2, 2]] * 3,
    ),
    "van_der_pol": VanDerPol(),
    "van_der_pol_stiff": VanDerPol(mu=3, angle_limits=(-3, 3), bounds=[[-6, 6]]),
    "two_machine": TwoMachine(),
}


def f(system, R, x):
    return system.f(*(torch.tensor(a, dtype=torch.float64) for a in (R, x))).numpy()


@pytest.mark.skipif(not CASES.exists(), reason="the reference values are not in this checkout")
def test_the_named_systems_give_the_reference_values():
    for case in map(json.loads, CASES.read_text().splitlines()):
        system = NAMED[case["system"]].build("named")
        np.testing.assert_allclose(f(system, case["R"], case["x"]), case["f"], rtol=1e-12)


def test_the_pendulum_on_so3_obeys_eulers_equation():
    R, x = Rotation.random(20, rng=0).as_matrix(), np.random.default_rng(0).uniform(-1, 1, (20, 3))
    J, e_R = np.array([0.8, 1, 1.2]), (R - R.mT)[:, [2, 0, 1], [1, 2, 0]] / 2
    torque = -np.cross([0, 0, 1], R[:, 2]) + 0.6 * np.tanh((-3 * e_R - 2 * x) / 0.6)
    expected = (np.cross(J * x, x) + torque) / J
    np.testing.assert_allclose(f(Pendulum().build("pendulum"), R, x), expected, atol=1e-13)


def test_a_rigid_body_with_every_option():
    J = np.array([[2, 0.1, 0], [0.1, 3, -0.2], [0, -0.2, 4]])
    bias, kI = np.array([0.1, 0, -0.05]), np.array([0.1, 0, 0.2])
    body = RigidBody(J.tolist(), 2, 4, kI.tolist(), 0.5, "clip", "quaternion", 0.1, bias.tolist())
    system = System.from_json(json.loads(json.dumps(body.build("body").to_json())))
    rotations, x = Rotation.random(20, rng=1), np.random.default_rng(1).uniform(-0.5, 0.5, (20, 8))
    omega, z, u = x[:, :3], np.insert(x[:, 3:5], 1, 0, axis=1), x[:, 5:]
    e = 2 * rotations.as_quat(canonical=True)[:, :3]
    command = np.clip(-2 * e - 4 * omega - kI * z, -0.5, 0.5)
    acceleration = np.linalg.solve(J, (np.cross(omega @ J, omega) + u + bias).T).T
    expected = np.hstack([acceleration, (omega + 2 * e)[:, [0, 2]], (command - u) / 0.1])
    np.testing.assert_allclose(f(system, rotations.as_matrix(), x), expected, atol=1e-9)
    np.testing.assert_allclose(system.target_x, [0, 0, 0, 1, -0.25, -0.1, 0, 0.05], atol=1e-12)
    assert system.half_turn_limit


def test_a_bias_with_no_integrator_shifts_the_target():
    system = RigidBody(bias=[0.1, 0, 0], saturation="clip").build("biased")
    np.testing.assert_allclose(system.target_rotvec, [np.arcsin(0.1), 0, 0], atol=1e-12)
    assert lie.log(system.target_R)[0] == pytest.approx(np.arcsin(0.1))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (RigidBody(inertia=[1, -1, 1]), "system.inertia"),
        (RigidBody(inertia=[[1, 0.5, 0], [0, 1, 0], [0, 0, 1]]), "symmetric"),
        (RigidBody(kR=[1, 2]), "one for each axis"),
        (RigidBody(u_max=0), "system.u_max"),
        (RigidBody(bias=0.4), "cannot hold"),
        (RigidBody(kR=0.01, bias=0.2), "No equilibrium"),
        (RigidBody(kx=0), "not exponentially stable"),
        (RigidBody(bounds=[[-1, 1]]), "3 rates"),
        (Pendulum(kR=0.5), "not exponentially stable"),
        (Pendulum(n=11), "from 2 to 10"),
    ],
)
def test_impossible_parameters_are_refused(body, message):
    with pytest.raises(InputError, match=message):
        body.build("body")
