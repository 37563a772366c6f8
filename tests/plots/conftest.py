import numpy as np
import pytest
import torch

from so_lyap import lie
from so_lyap.graph import Builder, Network
from so_lyap.region import Lyapunov, Region
from so_lyap.systems import Domain, Pendulum, define


@pytest.fixture(scope="session")
def pendulum():
    """The planar pendulum, with V = 16 sin²(angle/4) + rate²."""
    builder = Builder(3)
    w, _, rate = builder.inputs
    V = Lyapunov(builder.graph([8 * (1 - w) + rate * rate]))
    return Region(Pendulum(n=2).build("pendulum"), V, 0.09)


@pytest.fixture(scope="session")
def vehicle():
    """A turned target, an extra state, a constraint and a V with a network in it."""
    rotvec, generator = [0.4, 0, 1], torch.Generator().manual_seed(0)
    target = lie.exp(torch.tensor(rotvec, dtype=torch.float64))
    system = define(
        "vehicle",
        3,
        lambda R, x: torch.cat([-lie.vee(target.T.to(R) @ R) - x[:, :3], 5 - x[:, 3:]], 1),
        [[-1, 1]] * 3 + [[4, 7]],
        target_rotvec=rotvec,
        target_x=[5],
        constraint=lambda R, x: torch.erf(-R[:, 2, 2]),
    )
    domain = Domain(system)
    builder = Builder(domain.size)
    a, x = domain.split(builder.inputs)
    e = np.concatenate([*domain.cover.error(a), x - system.target_x])
    weights = tuple(
        torch.randn(s, generator=generator).double() / 4 for s in [(2, 6, 8), (2, 1, 6)]
    )
    (N,) = builder.block("network", e, Network(weights, tuple(w[..., 0] for w in weights), "silu"))
    V = Lyapunov(builder.graph([e @ e * N.apply("exp")]))
    return Region(system, V, 0.8, proved_level=0.2)
