"""A space telescope that must never point near the Sun while it turns back to its target."""

import math

import torch

from so_lyap import lie

J = torch.tensor([120.0, 140.0, 80.0])  # kg·m²
kR = 0.6  # N·m per radian of attitude error
kx = 14.0  # N·m per rad/s
u_max = 0.2  # N·m

BORESIGHT = torch.tensor([0.0, 0.0, 1.0])  # in the body's frame
SUN = torch.tensor([1.0, 0.0, 0.0])  # in the world's frame, 90° from the target
KEEP_OUT = math.radians(30)


def f(R, x):
    error = lie.vee(R - R.mT) / 2
    torque = (-kR * error - kx * x).clamp(-u_max, u_max)
    return (torch.linalg.cross(J * x, x) + torque) / J


def g(R, x):
    """Negative while the boresight is outside the cone around the Sun."""
    return (R @ BORESIGHT) @ SUN - math.cos(KEEP_OUT)
