"""Particles that climb towards violations, on the allowed states and on their faces."""

from collections.abc import Callable

import torch
from torch import Tensor

from so_lyap.systems import Domain

#: probes -> (log V, h), differentiable
type Conditions = Callable[[Tensor], tuple[Tensor, Tensor]]

_TOLERANCE = 1e-7  # how far from a curved face a state may be and count as on it


class Terrain:
    """Moves probes about a domain, in steps measured in `units` of an offset."""

    def __init__(self, domain: Domain, units: Tensor) -> None:
        self.domain, self.units = domain, units
        self.faces = len(domain.limits.outputs)
        self._box = 2 * domain.system.d

    def on_faces(self, z: Tensor, generator: torch.Generator) -> Tensor:
        """Probes on random faces near these states. A few land on edges and corners."""
        z = z.clone()
        x = z[:, self.domain.cover.size :]
        chance = torch.rand(x.shape, generator=generator) * x.shape[1]
        x.copy_(self.domain.low.where(chance < 0.25, self.domain.high.where(chance > x.shape[1] - 0.25, x)))
        # The curved faces are few but large, so each is drawn more often.
        odds = torch.ones(self.faces)
        odds[self._box :] = 3
        face = torch.multinomial(odds, len(z), replacement=True, generator=generator)
        probes = self.confine(torch.cat([z, face[:, None]], 1), iterations=12)
        return probes[self.holds(probes)]

    def jitter(self, probes: Tensor, size: Tensor | float, generator: torch.Generator) -> Tensor:
        noise = torch.randn(len(probes), self.domain.dimension, generator=generator)
        return self.move(probes, noise * size)

    def move(self, probes: Tensor, step: Tensor) -> Tensor:
        """Steps shrink near the target, where everything happens at a smaller scale."""
        z, face = probes[:, :-1], probes[:, -1:]
        nearness = self.domain.distance(z, self.units).clamp(max=1)[:, None]
        moved = self.domain.move(z, step * nearness * self.units)
        moved = self.confine(torch.cat([moved, face], 1))
        return moved if self.faces == self._box else moved.where(self.holds(moved)[:, None], probes)

    def confine(self, probes: Tensor, iterations: int = 3) -> Tensor:
        """Puts each probe back on its face, and within the other limits."""
        domain, d = self.domain, self.domain.system.d
        face = probes[:, -1:]
        x = probes[:, domain.cover.size : -1]
        side = face - torch.arange(d)
        x.copy_(domain.low.where(side == 0, domain.high.where(side == d, x)))
        for _ in range(iterations if self.faces > self._box else 0):
            excess = self._excess(probes, domain.limit_values(probes[:, :-1]))
            astray = (excess.abs() > _TOLERANCE / 10).any(1).nonzero()[:, 0]
            if not len(astray):
                break
            probes[astray, :-1] = self._newton(probes[astray])
        return probes

    def holds(self, probes: Tensor) -> Tensor:
        """Whether each probe is allowed and on its face."""
        excess = self._excess(probes, self.domain.limit_values(probes[:, :-1]))
        return (excess.abs() <= _TOLERANCE).all(1)

    def uphill(self, probes: Tensor, gradient: Tensor) -> Tensor:
        """The unit step along a gradient with respect to z, less what the box would block."""
        domain, m, d = self.domain, self.domain.system.m, self.domain.system.d
        step = domain.pull_back(probes[:, :-1], gradient) * self.units
        x, along_x = probes[:, domain.cover.size : -1], step[:, m:]
        side = probes[:, -1:] - torch.arange(d)
        blocked = torch.where(along_x > 0, x >= domain.high, x <= domain.low)
        along_x.masked_fill_(blocked | (side == 0) | (side == d), 0)
        unit: Tensor = step / step.norm(dim=1, keepdim=True)
        return unit.nan_to_num(0, 0, 0)

    def _excess(self, probes: Tensor, g: Tensor) -> Tensor:
        return g.where((probes[:, -1:] == torch.arange(self.faces)) | ~(g <= 0), 0)

    def _newton(self, probes: Tensor) -> Tensor:
        z = probes[:, :-1].clone().requires_grad_()
        with torch.enable_grad():
            excess = self._excess(probes, self.domain.limit_values(z))
            worst = excess.gather(1, excess.abs().argmax(1, keepdim=True))
            (gradient,) = torch.autograd.grad(worst.sum(), z)
        z, worst = z.detach(), worst.detach()
        step = self.uphill(probes, -gradient * worst.sign()) * self.units
        slope = (self.domain.pull_back(z, gradient) * step).sum(1, keepdim=True)
        return self.domain.move(z, (-step * worst / slope).nan_to_num(0, 0, 0))


def climb(
    terrain: Terrain,
    conditions: Conditions,
    probes: Tensor,
    velocity: Tensor,
    cap: Callable[[Tensor, Tensor], Tensor],
    length: Tensor | float,
) -> tuple[Tensor, Tensor, Tensor]:
    """One step of each probe: up h while log V is below its cap, and down log V otherwise.

    `cap` is given log V and h. Returns the moved probes, and log V and h before the move.
    `velocity` is updated in place. It sums unit steps, so zigzags across a narrow ridge cancel.
    """
    point = probes.detach().requires_grad_()
    with torch.enable_grad():
        s, h = conditions(point)
        objective = h.where(s < cap(s.detach(), h.detach()), -s)
        (gradient,) = torch.autograd.grad(objective.sum(), point)
    velocity.lerp_(terrain.uphill(probes, gradient[:, :-1]), 0.4)
    return terrain.move(probes, velocity * length), s.detach(), h.detach()
