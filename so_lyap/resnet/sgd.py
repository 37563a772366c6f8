"""The paper's optimiser."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from so_lyap.context import Context
from so_lyap.errors import InputError, WorkError
from so_lyap.resnet.derivatives import FlatNet
from so_lyap.resnet.fitting import History, Method, resumed_steps
from so_lyap.resnet.samples import Samples


@dataclass(frozen=True)
class Sgd(Method):
    """SGD with momentum on the mean over entries of the squared error, plus (λΔt/2)‖Θ‖²."""

    rate: float = 10.0
    momentum: float = 0.9
    decay: float = 0.8
    decay_at: tuple[int, ...] = (500, 1000, 2000, 4000, 6000)
    # The paper does not give these three.
    epochs: int = 8000
    batch: int = 512
    penalty: float = 1e-7

    def __post_init__(self) -> None:
        for key in ("rate", "decay", "epochs", "batch"):
            if getattr(self, key) <= 0:
                raise InputError(f"method.{key} is {getattr(self, key)}, but must be positive.")
        if self.penalty < 0 or not 0 <= self.momentum < 1:
            raise InputError("method.penalty must be at least 0, and method.momentum in [0, 1).")

    def fit(
        self, net: FlatNet, train: Samples, fitted: int, context: Context
    ) -> tuple[Tensor, History]:
        state: dict[str, Any] = {
            "theta": net.theta.clone(),
            "velocity": torch.zeros_like(net.theta),
            "history": {"step": [], "training loss": []},
        }
        for epoch in resumed_steps("SGD", self.epochs, state, context):
            rate = self.rate * self.decay ** sum(epoch >= start for start in self.decay_at)
            theta, velocity, total = state["theta"], state["velocity"], 0.0
            for batch in self._batches(train, epoch, context):
                loss, gradient = net.gradient(theta, batch)
                velocity.mul_(self.momentum).add_(gradient, alpha=1 / net.space.size)
                velocity.add_(theta, alpha=self.penalty * net.net.dt)
                theta.sub_(velocity, alpha=rate)
                total += loss * len(batch) / len(train)
            if not math.isfinite(total) or total > 1e12:
                raise WorkError(
                    f"Training diverged in epoch {epoch + 1}. Lower method.rate, which is "
                    f"{self.rate:g}, or use method=default."
                )
            if epoch % max(1, self.epochs // 800) == 0:
                state["history"]["step"].append(epoch)
                state["history"]["training loss"].append(total)
        return state["theta"], state["history"]

    def _batches(self, train: Samples, epoch: int, context: Context) -> Iterable[Samples]:
        if len(train) <= self.batch:
            return [train]
        order = torch.randperm(len(train), generator=context.generator(f"epoch {epoch}"))
        return (train[rows] for rows in order.split(self.batch))
