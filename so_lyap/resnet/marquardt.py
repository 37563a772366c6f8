"""Levenberg–Marquardt with geodesic acceleration (Transtrum and Sethna), for any sample count."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from so_lyap.context import Context
from so_lyap.errors import InputError
from so_lyap.resnet.derivatives import FlatNet
from so_lyap.resnet.fitting import History, Method, resumed_steps
from so_lyap.resnet.samples import Samples

FIRST_STAGE = 16_384  # samples; validation uses no more than this either
CURVATURE_SAMPLES = 2048
JACOBIAN_ENTRIES = 45_000_000


@dataclass(frozen=True)
class _Stage:
    samples: int
    penalty: float
    steps: int


@dataclass(frozen=True)
class Marquardt(Method):
    """Returns the parameters with the least validation loss.

    The weight penalty is `penalty`·loss·‖θ‖² / (P + ‖θ‖²) for P parameters, with all but the
    first ‖θ‖² held fixed in a step. So it fades as exact data is fitted, and stays on noisy data.
    """

    steps: int = 150
    patience: int = 20
    penalty: float = 0.3

    def __post_init__(self) -> None:
        if self.steps < 1 or self.patience < 1 or self.penalty < 0:
            raise InputError(
                "method.steps and method.patience must be at least 1, and method.penalty 0 or more."
            )

    def fit(
        self, net: FlatNet, train: Samples, fitted: int, context: Context
    ) -> tuple[Tensor, History]:
        shuffle = context.generator("shuffle")
        pool = train[torch.randperm(fitted, generator=shuffle)]
        held_out = fitted + torch.randperm(len(train) - fitted, generator=shuffle)
        validation = train[held_out[:FIRST_STAGE]]
        plan = [(stage, k) for stage in self._stages(fitted) for k in range(stage.steps)]
        state: dict[str, Any] = {
            "best": net.theta.clone(),
            "least": net.loss(net.theta, validation),
            "history": {"step": [], "training loss": [], "validation loss": []},
        }
        for step in resumed_steps("Levenberg–Marquardt", len(plan), state, context):
            stage, k = plan[step]
            if k == 0:
                state |= {"theta": state["best"], "damping": 0.01 * state["least"]}
                state |= {"idle": 0, "mark": math.inf}
            if state["idle"] >= self.patience:
                continue
            samples, draw = pool[: stage.samples], context.generator(f"curvature {step}")
            moved = _step(net, state["theta"], samples, stage.penalty, state["damping"], draw)
            if moved is None:
                state["idle"] = self.patience
                continue
            state["theta"], loss, state["damping"] = moved
            checked = net.loss(state["theta"], validation)
            state["idle"] += 1
            if checked < 0.999 * state["least"] or loss < 0.6 * state["mark"]:
                state |= {"idle": 0, "mark": loss}
            if checked < state["least"]:
                state |= {"best": state["theta"], "least": checked}
            history = state["history"]
            for name, value in zip(history, (len(history["step"]) + 1, loss, checked), strict=True):
                history[name].append(value)
        return state["best"], state["history"]

    def _stages(self, count: int) -> list[_Stage]:
        """Most steps on a subset, some with a stronger penalty, and a few on ever more samples."""
        size, steps = min(count, FIRST_STAGE), max(1, self.steps // 6)
        stages = [_Stage(size, self.penalty, self.steps), _Stage(size, 5 * self.penalty, steps)]
        while size < count:
            size = count if 16 * size >= count else 8 * size
            stages.append(_Stage(size, self.penalty * FIRST_STAGE / size, steps))
            steps = max(1, steps // 4)
        return stages


def _step(
    net: FlatNet,
    theta: Tensor,
    samples: Samples,
    penalty: float,
    damping: float,
    generator: torch.Generator,
) -> tuple[Tensor, float, float] | None:
    """The next parameters, their loss and the next damping; None if nothing lowers the loss.

    The loss and the gradient are over all the samples, and the curvature over a bounded draw.
    """
    loss, gradient = net.gradient(theta, samples)
    ridge = penalty * loss / (len(theta) + float(theta @ theta))
    objective = loss + ridge * float(theta @ theta)
    downhill = -(gradient / 2 + ridge * theta)
    most = max(1, min(CURVATURE_SAMPLES, JACOBIAN_ENTRIES // (len(theta) * net.freedom)))
    drawn = samples
    if len(samples) > most:
        drawn = samples[torch.randperm(len(samples), generator=generator)[:most]]
    outputs, directions, J = net.jacobian(theta, drawn)
    curvature = _Curvature(J, len(drawn))
    for _ in range(16):
        if solve := curvature.solver(damping + ridge):
            velocity = solve(downhill)
            # The outputs' second derivative along the step, by a difference over a tenth of it.
            shift = net.outputs(theta + velocity / 10, drawn) - outputs
            bend = 20 * (10 * (directions @ shift[:, :, None]).flatten() - J @ velocity)
            acceleration = -solve(bend @ J / len(drawn))
            if acceleration.norm() <= 0.75 * velocity.norm():
                trial = theta + velocity + acceleration / 2
                trial_loss = net.loss(trial, samples)
                if trial_loss + ridge * float(trial @ trial) < objective:
                    return trial, trial_loss, damping / 4
        damping = 3 * max(damping, ridge / 10)
    return None


class _Curvature:
    """Solves (JᵀJ/N + μI) v = g through the smaller of JᵀJ and JJᵀ."""

    def __init__(self, J: Tensor, count: int) -> None:
        self.J, self.count, self.wide = J, count, len(J) < J.shape[1]
        tall = J.T if self.wide else J
        size = tall.shape[1]
        # Cholesky reads the lower triangle alone, so the blocks above it are never computed.
        self.gram, width = J.new_zeros(size, size), max(128, size // 6 + 1)
        for start in range(0, size, width):
            block = tall[:, start:].T @ tall[:, start : start + width]
            self.gram[start:, start : start + width] = block / count
        self.diagonal = self.gram.diagonal().clone()

    def solver(self, mu: float) -> Callable[[Tensor], Tensor] | None:
        self.gram.diagonal().copy_(self.diagonal + mu)
        factor, failed = torch.linalg.cholesky_ex(self.gram)

        def inverse(g: Tensor) -> Tensor:
            half = torch.linalg.solve_triangular(factor, g[:, None], upper=False)
            return torch.linalg.solve_triangular(factor.T, half, upper=True)[:, 0]

        def woodbury(g: Tensor) -> Tensor:
            return (g - inverse(self.J @ g) @ self.J / self.count) / mu

        return None if failed else woodbury if self.wide else inverse
