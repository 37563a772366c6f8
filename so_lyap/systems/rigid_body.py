"""A rigid body under saturated PD or PID attitude control, in SI units."""

from dataclasses import dataclass, field
from typing import Literal

import torch
from torch import Tensor

from so_lyap import lie
from so_lyap.errors import InputError
from so_lyap.systems.definition import define
from so_lyap.systems.system import System

type PerAxis = float | list[float]


@dataclass(frozen=True)
class RigidBody:
    """x holds the rates, an integrator for each axis with kI > 0, then any lagging torques."""

    #: Three principal moments, or the full matrix.
    inertia: list[float] | list[list[float]] = field(default_factory=lambda: [0.6, 1.0, 1.4])
    kR: PerAxis = 1.0
    kx: PerAxis = 1.5
    kI: PerAxis = 0.0
    u_max: PerAxis = 0.3
    saturation: Literal["tanh", "clip"] = "tanh"
    #: The attitude error: sin(angle) times the axis, or 2 sin(angle/2) times it.
    feedback: Literal["geometric", "quaternion"] = "geometric"
    #: The actuators' time constant; 0 for none.
    lag: PerAxis = 0.0
    bias: PerAxis = 0.0
    #: A [low, high] for each rate, and if wanted for the states after them.
    bounds: list[list[float]] = field(default_factory=lambda: [[-1.0, 1.0] for _ in range(3)])

    def build(self, name: str) -> System:
        J = self._inertia()
        kR, kx, kI, u_max, lag, bias = map(
            self._per_axis, ("kR", "kx", "kI", "u_max", "lag", "bias")
        )
        for key, valid in (("u_max", u_max > 0), ("kI", kI >= 0), ("lag", lag >= 0)):
            if not valid.all():
                raise InputError(f"system.{key} is {getattr(self, key)}. Make it positive.")
        if not (bias.abs() < u_max).all():
            raise InputError(
                f"system.bias is {self.bias}, which the actuators cannot hold. "
                f"Keep it below system.u_max, {self.u_max}."
            )
        axes = torch.eye(3, dtype=torch.float64)
        integrating, lagging = axes[kI > 0], axes[lag > 0]

        def f(R: Tensor, x: Tensor) -> Tensor:
            omega, z, u = x.split([3, len(integrating), len(lagging)], -1)
            e = lie.vee(R)
            if self.feedback == "quaternion":
                e = e * 2 / (1 + R.diagonal(0, -2, -1).sum(-1, keepdim=True)).clamp(1e-12).sqrt()
            demand = (-kR * e - kx * omega - kI * (z @ integrating)) / u_max
            command = u_max * (demand.tanh() if self.saturation == "tanh" else demand.clamp(-1, 1))
            torque = command * (lag == 0) + u @ lagging + bias
            acceleration = (torch.linalg.cross(omega @ J, omega) + torque) @ J.inverse()
            following = (command @ lagging.T - u) / (lagging @ lag)
            return torch.cat([acceleration, (omega + 2 * e) @ integrating.T, following], -1)

        holding = u_max * (bias / u_max).atanh() if self.saturation == "tanh" else bias
        settled = integrating @ holding / (integrating @ kI)
        defaults = [
            *([z - 2, z + 2] for z in settled.tolist()),
            # Wider than the torque can get, so that the flow points strictly inward there.
            *([-1.05 * u, 1.05 * u] for u in (lagging @ u_max).tolist()),
        ]
        if len(self.bounds) not in (3, 3 + len(integrating), 3 + len(defaults)):
            raise InputError(
                f"system.bounds has {len(self.bounds)} entries. Give a [low, high] for each of "
                f"the 3 rates, then if wanted for the {len(integrating)} integrators and the "
                f"{len(lagging)} lagging torques."
            )
        return define(
            name,
            3,
            f,
            [*self.bounds, *defaults[len(self.bounds) - 3 :]],
            target_x=[0, 0, 0, *settled.tolist(), *(lagging @ -bias).tolist()],
            half_turn_limit=self.feedback == "quaternion",
            # With no integrator to hold it, a bias shifts the attitude at which the body settles.
            seek_target=bool(bias[kI == 0].any()),
        )

    def _per_axis(self, key: str) -> Tensor:
        values = torch.tensor(getattr(self, key), dtype=torch.float64)
        if values.shape not in ((), (3,)) or not values.isfinite().all():
            raise InputError(
                f"system.{key} is {getattr(self, key)}. Give one number, or one for each axis."
            )
        return values.expand(3).clone()

    def _inertia(self) -> Tensor:
        refusal = InputError(
            f"system.inertia is {self.inertia}. Give three positive moments, or a symmetric "
            "positive definite 3 × 3 matrix."
        )
        rows = [len(row) if isinstance(row, list | tuple) else 0 for row in self.inertia]
        if rows not in ([0] * 3, [3] * 3):
            raise refusal
        J = torch.tensor(self.inertia, dtype=torch.float64)
        J = J if J.ndim == 2 else J.diag()
        if not (J - J.T).abs().max() <= 1e-6 * J.abs().max() or torch.linalg.eigvalsh(J)[0] <= 0:
            raise refusal
        return (J + J.T) / 2
