"""An inverted pendulum on SO(n), held upright by a weak motor."""

from dataclasses import dataclass

import torch
from torch import Tensor

from so_lyap import lie
from so_lyap.errors import InputError
from so_lyap.systems.definition import check_n, define
from so_lyap.systems.system import System


@dataclass(frozen=True)
class Pendulum:
    n: int = 3
    #: The first and last entry of the mass distribution Λ; those between are evenly spaced.
    moments: tuple[float, float] = (0.7, 0.3)
    mgl: float = 1.0
    kR: float = 3.0
    kx: float = 2.0
    u_max: float = 0.6
    #: A [low, high] for each rate; ±1 if left out.
    bounds: list[list[float]] | None = None

    def f(self, R: Tensor, x: Tensor) -> Tensor:
        moments = torch.linspace(*self.moments, self.n, dtype=x.dtype)
        inertia = moments[:, None] + moments  # M = ΛX + XΛ, entry by entry
        up = torch.eye(self.n, dtype=x.dtype)[-1]
        X, Gamma = lie.hat(x), R[:, -1]
        M = inertia * X
        # Each of these is A − Aᵀ for some A, and vee takes half of that difference.
        passive = 2 * (M @ X - self.mgl * Gamma[:, :, None] * up)
        command = -self.kR * lie.vee(R) - self.kx * x
        torque = lie.vee(passive) + self.u_max * torch.tanh(command / self.u_max)
        return torque / lie.vee(inertia * lie.hat(x.new_ones(x.shape[-1])))

    def build(self, name: str) -> System:
        if min(self.u_max, *self.moments) <= 0:
            raise InputError("system.u_max and system.moments must be positive.")
        m = check_n(self.n)
        if self.bounds is not None and len(self.bounds) != m:
            raise InputError(f"system.bounds needs a [low, high] for each of the {m} rates.")
        return define(name, self.n, self.f, self.bounds or [[-1, 1]] * m)
