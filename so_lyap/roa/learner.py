"""The default method's optimisation: its schedules, and a step on a batch."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from so_lyap.graph import Network
from so_lyap.roa.candidate import Candidate, as_network
from so_lyap.roa.loss import TERMS, Loss
from so_lyap.roa.soap import Soap

#: The weight of violations at these shares of the run. The region takes its shape while the
#: weight is small, and is repaired as it grows and the rate falls.
_SHARES, _PRESSURES = (0, 0.6, 1), (0.03, 2, 16)
_WEIGHT_DECAY = 0.05
_LARGEST_GRADIENT = 10


class Learner:
    def __init__(self, candidate: Candidate, layers: list[Tensor], steps: int, rate: float) -> None:
        self.candidate, self.layers, self.steps, self.rate = candidate, layers, steps, rate
        self.optimiser, self.loss = Soap(layers), Loss()
        #: A running mean of the share of the true region that is held.
        self.held = 1.0
        self.history: dict[str, list[float]] = {name: [] for name in ("step", *TERMS)}

    def network(self) -> Network:
        """A copy of the weights as they are now."""
        return as_network(self.layers, "silu")

    def state(self) -> dict[str, Any]:
        numbers = {"held": self.held, "history": self.history}
        return {"layers": self.layers, "optimiser": self.optimiser.state, **numbers}

    def restore(self, state: dict[str, Any]) -> None:
        self.held, self.history = state["held"], state["history"]
        for ours, saved in zip(self.layers, state["layers"], strict=True):
            ours.copy_(saved)
        for moments, saved in zip(self.optimiser.state, state["optimiser"], strict=True):
            moments.update({key: value.to(moments[key]) for key, value in saved.items()})

    def learn(self, first: int, fronts: Tensor, faces: Tensor, roles: Tensor) -> None:
        """A step on each batch, from step `first` on."""
        steps = range(first, min(first + len(fronts), self.steps))
        batches = zip(steps, fronts, faces, strict=False)
        terms = torch.stack([self._step(*batch, roles) for batch in batches]).mean(0)
        if first % 40 == 0 or steps.stop == self.steps:
            row = steps[-1], *terms.tolist()
            for values, value in zip(self.history.values(), row, strict=True):
                values.append(value)

    def _step(self, step: int, front: Tensor, face: Tensor, roles: Tensor) -> Tensor:
        share, network = step / self.steps, self.network()
        parameters = [p.requires_grad_() for p in (*network.weights, *network.biases)]
        terms, held = self.loss(*self.candidate.finish(network, front), face, roles)
        pressure = math.exp(np.interp(share, _SHARES, np.log(_PRESSURES)))
        # Volume counts by ratios, or a small region would be given up altogether.
        factors = terms.new_tensor([1 / max(self.held, 0.1), 1, pressure, 1])
        parts = torch.autograd.grad(terms, parameters, factors)
        pairs = zip(parts, parts[len(self.layers) :], strict=False)
        gradients = [torch.cat([weight, bias[..., None]], -1) for weight, bias in pairs]
        self.held += 0.02 * (held - self.held)
        size = torch.nn.utils.get_total_norm(gradients).item()
        if size < math.inf:
            if size > _LARGEST_GRADIENT:
                gradients = [gradient * (_LARGEST_GRADIENT / size) for gradient in gradients]
            rate = self.rate * min((step + 1) / 50, max(1 - share, 0.12) ** 2)
            self.optimiser.step(gradients, step, rate, _WEIGHT_DECAY)
        return terms.detach()
