"""A rigid body under saturated PD control. Change it into your own system."""

import torch

from so_lyap import lie

J = torch.tensor([0.8, 1.0, 1.3])  # principal moments of inertia, kg·m²
kR = 1.0  # N·m per radian of attitude error
kx = 1.5  # N·m per rad/s
u_max = 0.4  # the most torque about each axis, N·m


def f(R, x):
    """Returns ẋ, shape (batch, d). The attitude's own equation, Ṙ = R x̂, is built in.

    R has shape (batch, n, n), and takes the body's frame to the world's. x has shape (batch, d):
    first the n(n−1)/2 body rates, then any extra states, such as an integrator.

    Use torch operations. To choose by a state's value, write torch.where or clamp, not `if`.
    """
    error = lie.vee(R - R.mT) / 2  # sin(angle) times the axis
    torque = u_max * torch.tanh((-kR * error - kx * x) / u_max)
    return (torch.linalg.cross(J * x, x) + torque) / J


def g(R, x):
    """Must stay at or below zero, if the YAML file names it. Here: a tilt of at most 120°."""
    return -0.5 - R[:, 2, 2]
