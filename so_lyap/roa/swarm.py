"""Particles that climb towards violations, on the allowed states and on their faces."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from so_lyap.graph import Builder, Kernel, Scalar, Scalars
from so_lyap.roa.conditions import interior
from so_lyap.roa.examples import choose
from so_lyap.systems import Domain

#: probes -> (log V, h), differentiable
type Conditions = Callable[[Tensor], tuple[Tensor, Tensor]]

_TOLERANCE = 1e-7  # how far from a curved face a state may be and count as on it
_HALVINGS = 14


class Terrain:
    """Moves probes about a domain, in steps measured in `units` of an offset."""

    def __init__(self, domain: Domain, units: Tensor) -> None:
        self.domain, self.units = domain, units
        self._faces = torch.arange(len(domain.limits.outputs))
        self._curved = len(self._faces) > 2 * domain.system.d

    def on_faces(self, z: Tensor, generator: torch.Generator) -> Tensor:
        """Probes on random faces near these states. Some land on edges and corners."""
        domain, d = self.domain, self.domain.system.d
        a, x = z.split([domain.cover.size, d], 1)
        chance = torch.rand(x.shape, generator=generator) * d
        x = domain.low.where(chance < 0.2, domain.high.where(chance > d - 0.2, x))
        odds = 1.0 + 2 * (self._faces >= 2 * d)  # the curved faces are few but large
        face = torch.multinomial(odds, len(z), replacement=True, generator=generator)
        still = z.new_zeros(len(z), domain.dimension)
        probes = self._confine(self._shift(torch.cat([a, x, face[:, None], still], 1)), 12)
        return probes[self.holds(probes)]

    def jitter(self, probes: Tensor, size: Tensor | float, generator: torch.Generator) -> Tensor:
        noise = torch.randn(len(probes), self.domain.dimension, generator=generator) * size
        return self._admit(self._shift(torch.cat([probes, noise], 1)), probes)

    def scatter(self, probes: Tensor, reach: float, generator: torch.Generator) -> Tensor:
        """Jitters each probe by a size of its own up to `reach`, mostly a small one."""
        sizes = reach * torch.rand(len(probes), 1, generator=generator) ** 2
        return self.jitter(probes, sizes, generator)

    def explore(
        self, probes: Tensor, count: int, generator: torch.Generator
    ) -> tuple[Tensor, Tensor]:
        """Fresh probes around these, and up to `count` more on the faces near them.

        V must decrease on the faces too, where it has examples on one side only, so the first
        result ends with the states of the second.
        """
        inner = self.scatter(probes, 0.5, generator)
        faces = self.on_faces(choose(inner[:, :-1], count, generator), generator)
        return torch.cat([inner, interior(faces[:, :-1])]), faces

    def on_cliffs(
        self,
        z: Tensor,
        height: Callable[[Tensor], Tensor],
        aims: Tensor,
        generator: torch.Generator,
    ) -> Tensor:
        """Probes where `height` first passes each aim, on random rays from these states.

        V is steepest by the true region's edge, in layers too thin for samples or steps to land in.
        """
        probes = interior(z)
        step = torch.randn(len(z), self.domain.dimension, generator=generator, dtype=z.dtype)
        step[::2, self.domain.system.m :] = 0  # these turn only, so they stay clear of the box
        for _ in range(_HALVINGS):
            step /= 2
            moved = self._shift(torch.cat([probes, 3 * step], 1))
            below = (height(moved) < aims) & self.holds(moved)
            probes = moved.where(below[:, None], probes)
        return probes

    def ascend(self, probes: Tensor, gradient: Tensor, velocity: Tensor, length: Tensor) -> Tensor:
        """A step along the running mean of unit gradients, kept in `velocity`.

        Zigzags across a narrow ridge cancel in that mean, and progress along it adds up.
        """
        outputs = self._ascend(torch.cat([probes, gradient, velocity, length], 1))
        velocity.copy_(outputs[:, probes.shape[1] :])
        return self._admit(outputs[:, : probes.shape[1]], probes)

    def holds(self, probes: Tensor) -> Tensor:
        """Whether each probe is allowed and on its face."""
        return self._excess(probes)[:, 0].abs() <= _TOLERANCE

    def _admit(self, moved: Tensor, before: Tensor) -> Tensor:
        if not self._curved:
            return moved
        moved = self._confine(moved, 3)
        return moved.where(self.holds(moved)[:, None], before)

    def _confine(self, probes: Tensor, iterations: int) -> Tensor:
        """Newton's method, onto each probe's curved face and within the other curved limits."""
        rows, point = torch.arange(len(probes)), probes
        for _ in range(iterations * self._curved):
            (astray,) = torch.where(self._excess(point)[:, 0].abs() > _TOLERANCE / 10)
            if not len(astray):
                break
            rows, point = rows[astray], point[astray].requires_grad_()
            with torch.enable_grad():
                excess = self._excess(point)
                (gradient,) = torch.autograd.grad(excess.sum(), point)
            probes[rows] = point = self._newton(torch.cat([point, gradient, excess], 1).detach())
        return probes

    @cached_property
    def _excess(self) -> Kernel:
        """A probe -> the value of the limit that it misses most: its face, or one it breaks."""
        builder, (probe,) = self._inputs()
        worst = total = builder.wrap(0)
        for j, g in enumerate(builder.inline(self.domain.limits, probe[:-1])):
            miss = probe[-1].apply("eq", j).apply("where", g, g.apply("le", 0).apply("where", 0, g))
            worst = miss.apply("abs").apply("le", worst.apply("abs")).apply("where", worst, miss)
            total = total + miss.apply("abs")
        return Kernel(builder.graph([total.apply("le", np.inf).apply("where", worst, np.nan)]))

    def _inputs(self, *sizes: int) -> tuple[Builder, list[Scalars]]:
        """A graph's inputs: a probe, then vectors of these sizes."""
        ends = np.cumsum([self.domain.size + 1, *sizes])
        builder = Builder(int(ends[-1]))
        return builder, np.split(builder.inputs, ends[:-1])

    @cached_property
    def _shift(self) -> Kernel:
        builder, (probe, step) = self._inputs(self.domain.dimension)
        return Kernel(builder.graph(self._moved(probe, self._near_target(probe, step))))

    @cached_property
    def _ascend(self) -> Kernel:
        sizes = self.domain.size + 1, self.domain.dimension, 1
        builder, (probe, gradient, velocity, length) = self._inputs(*sizes)
        velocity = velocity * 0.6 + _normalised(self._free(probe, gradient), 1) * 0.4
        step = self._near_target(probe, velocity * length)
        return Kernel(builder.graph([*self._moved(probe, step), *velocity]))

    @cached_property
    def _newton(self) -> Kernel:
        builder, (probe, gradient, excess) = self._inputs(self.domain.size + 1, 1)
        descent = self._free(probe, gradient * -excess)
        step = _normalised(descent, 2) * excess**2
        return Kernel(builder.graph(self._moved(probe, step)))

    def _near_target(self, probe: Scalars, step: Scalars) -> Scalars:
        """Steps shrink near the target, where everything happens at a smaller scale."""
        domain = self.domain
        away = (probe[:-1] - domain.target.numpy()) * (1 / domain.entry_units(self.units).numpy())
        shrunk: Scalars = step * (away @ away).apply("min", 1) ** 0.5
        return shrunk

    def _free(self, probe: Scalars, gradient: Scalars) -> Scalars:
        """A gradient with respect to a step, less the parts that the box would block."""
        system, face = self.domain.system, probe[-1]
        slope = self.domain.pulled_back(probe, gradient) * self.units.numpy()
        for j, (x, (low, high)) in enumerate(
            zip(self.domain.split(probe)[1], system.bounds, strict=True)
        ):
            part = slope[system.m + j]
            blocked = part.apply("lt", 0).apply(
                "where", x.apply("le", low), (-x).apply("le", -high)
            )
            pinned = face.apply("eq", j) + face.apply("eq", system.d + j)
            slope[system.m + j] = (blocked + pinned).apply("where", 0, part)
        return slope

    def _moved(self, probe: Scalars, step: Scalars) -> Scalars:
        system, face = self.domain.system, probe[-1]
        a, x = self.domain.split(self.domain.moved(probe, step * self.units.numpy()))
        for j, (low, high) in enumerate(system.bounds):
            x[j] = face.apply("eq", j).apply("where", low, x[j])
            x[j] = face.apply("eq", system.d + j).apply("where", high, x[j])
        return np.array([*a, *x, face])


def _normalised(vector: Scalars, power: float) -> Scalars:
    """vector / ‖vector‖^power, or zero where that is not finite."""
    square: Scalar = (vector * vector).sum()
    usable = square.apply("lt", 1e300) * (-square).apply("lt", -1e-300)
    factor = 1 / square ** (power / 2)
    return np.array([usable.apply("where", entry * factor, 0) for entry in vector])


def climb(
    terrain: Terrain,
    conditions: Conditions,
    probes: Tensor,
    velocity: Tensor,
    cap: Callable[[Tensor, Tensor], Tensor],
    length: Tensor,
) -> tuple[Tensor, Tensor, Tensor]:
    """One step of each probe: up h while log V is below its cap, and down log V otherwise.

    `cap` is given log V and h. Returns the moved probes, and log V and h before the move.
    """
    point = probes.detach().requires_grad_()
    with torch.enable_grad():
        s, h = conditions(point)
    up = (s < cap(s.detach(), h.detach())).to(s.dtype)
    (gradient,) = torch.autograd.grad((s, h), point, (up - 1, up))
    return terrain.ascend(probes, gradient, velocity, length), s.detach(), h.detach()
