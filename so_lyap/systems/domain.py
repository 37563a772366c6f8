"""The states that a system allows, and its flow on them.

A state is z = (a, x), where `a` holds the attitude error E = targetᵀR on the cover. An offset is
a tangent vector: a rotation vector in the body frame, then a change in x.
"""

import math
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from so_lyap import lie
from so_lyap.graph import Builder, Graph, Kernel, Scalars
from so_lyap.graph.calculus import adjoint
from so_lyap.systems.cover import cover
from so_lyap.systems.system import System

#: A cut at the half turn lies where the cover's clearance is this: 0.11° short of it, for n ≤ 3.
CUT = 1e-3


class Domain:
    """`cut` makes the half turn a limit even if the system allows it, as a chart needs."""

    def __init__(self, system: System, cut: bool = False) -> None:
        self.system, self.cut = system, cut or system.half_turn_limit
        self.cover = cover(system.n)
        self.size = self.cover.size + system.d
        self.dimension = system.m + system.d
        self.low, self.high = torch.tensor(system.bounds, dtype=torch.float64).T
        identity = self.cover.lift(torch.eye(system.n, dtype=torch.float64))
        self.target = torch.cat([identity, self.low.new_tensor(system.target_x)])
        #: The limits of the angle of E, for n = 2.
        self.arc: tuple[float, float] | None = None
        #: If set, only the sign of `a` with a·hemisphere ≥ 0 can be allowed.
        self.hemisphere: Tensor | None = identity if self.cut and system.n <= 3 else None
        if system.angle_limits:
            low, high = (limit - system.target_rotvec[0] for limit in system.angle_limits)
            self.arc = low, high
            middle = (low + high) / 4
            self.hemisphere = self.low.new_tensor([math.cos(middle), math.sin(middle)])
        reach = min(1, (self.arc[1] - self.arc[0]) / 2) if self.arc else 1
        #: A unit of each coordinate of an offset: a radian, and half the width of the limits.
        self.scale = torch.cat([self.low.new_full([system.m], reach), (self.high - self.low) / 2])

    @property
    def two_sided(self) -> bool:
        """Whether both signs of `a` count."""
        return self.cover.sheets == 2 and self.hemisphere is None

    def split(self, z: Scalars) -> tuple[Scalars, Scalars]:
        return z[: self.cover.size], z[self.cover.size : self.size]

    def arguments(self, z: Scalars) -> Scalars:
        """(R, x) as the system's graphs take them."""
        a, x = self.split(z)
        return np.concatenate([(self.system.target_R.numpy() @ self.cover.matrix(a)).ravel(), x])

    @cached_property
    def field(self) -> Graph:
        """z -> ż"""
        builder = Builder(self.size)
        a, x = self.split(builder.inputs)
        f = builder.inline(self.system.dynamics, self.arguments(builder.inputs))
        return builder.graph([*self.cover.rate(a, x[: self.system.m]), *f])

    @cached_property
    def limits(self) -> Graph:
        """z -> values at or below zero: x's lower limits, its upper ones, then any others."""
        builder = Builder(self.size)
        a, x = self.split(builder.inputs)
        per_unit = (2 / (self.high - self.low)).numpy()
        values = [*((self.low.numpy() - x) * per_unit), *((x - self.high.numpy()) * per_unit)]
        if self.arc:
            for sign, limit in zip((-1, 1), self.arc, strict=True):  # ± sin((angle − limit)/2)
                values.append(sign * (a[1] * math.cos(limit / 2) - a[0] * math.sin(limit / 2)))
        if self.cut:
            values.extend(CUT - self.cover.clearance(a))
        if self.system.constraint:
            values.extend(builder.inline(self.system.constraint, self.arguments(builder.inputs)))
        return builder.graph(values)

    @cached_property
    def limit_names(self) -> list[str]:
        sides = ("lower", "upper")
        names = [f"the {side} limit of {x}" for side in sides for x in self.system.state_names]
        names += [f"the {side} angle limit" for side in sides if self.arc]
        names += ["the half turn"] * self.cut
        return names + ["the constraint"] * (len(self.limits.outputs) - len(names))

    @cached_property
    def limit_values(self) -> Kernel:
        return Kernel(self.limits)

    def allows(self, z: Tensor) -> Tensor:
        return (self.limit_values(z) <= 0).all(1)

    @cached_property
    def velocity(self) -> Kernel:
        """z -> ż as an offset: the body rates, then f."""
        builder = Builder(self.size)
        _, x = self.split(builder.inputs)
        _, f = self.split(builder.inline(self.field, builder.inputs))
        return Kernel(builder.graph([*x[: self.system.m], *f]))

    def encode(self, R: Tensor, x: Tensor) -> Tensor:
        """The user's (R, x) as z, on the hemisphere if there is one."""
        E = self.system.target_R.to(R).mT @ R if any(self.system.target_rotvec) else R
        return self.fold(torch.cat([self.cover.lift(E), x], -1))

    def decode(self, z: Tensor) -> tuple[Tensor, Tensor]:
        R = self._arguments(z)[:, : self.system.n**2].unflatten(1, (self.system.n, self.system.n))
        return R, z[:, self.cover.size :]

    def mirror(self, z: Tensor) -> Tensor:
        """The same states on the other sheet of the double cover."""
        return torch.cat([-z[..., : self.cover.size], z[..., self.cover.size :]], -1)

    def fold(self, z: Tensor) -> Tensor:
        if self.hemisphere is None:
            return z
        side = z[..., : self.cover.size] @ self.hemisphere.to(z)
        return z.where(side[..., None] >= 0, self.mirror(z))

    def distance(self, z: Tensor) -> Tensor:
        """Roughly how many units the states lie from the target."""
        distance: Tensor = ((z - self.target) / self.entry_units(self.scale)).norm(dim=1)
        return distance

    def entry_units(self, units: Tensor) -> Tensor:
        """Units for an offset's coordinates, as units for z's entries."""
        turn = units[: self.system.m].mean() * (0.5 if self.cover.sheets == 2 else 2**0.5)
        return torch.cat([turn.expand(self.cover.size), units[self.system.m :]])

    def sample(self, count: int, generator: torch.Generator) -> Tensor:
        """Uniform states within the box and the angle limits. Some may break other limits."""
        unit = torch.rand(count, 1 + self.system.d, generator=generator, dtype=torch.float64)
        if self.arc:
            half = (self.arc[0] + unit[:, :1] * (self.arc[1] - self.arc[0])) / 2
            a = torch.cat([half.cos(), half.sin()], 1)
        else:
            a = self.cover.sample(count, generator)
        return self.fold(torch.cat([a, self.low + unit[:, 1:] * (self.high - self.low)], 1))

    def sample_scales(self, count: int, generator: torch.Generator, smallest: float) -> Tensor:
        """States around the target, at distances log-uniform from `smallest` to 3 units."""
        direction = torch.randn(count, self.dimension, generator=generator, dtype=torch.float64)
        share = torch.rand(count, 1, generator=generator, dtype=torch.float64)
        radius = 3 * (smallest / 3) ** share / direction.norm(dim=1, keepdim=True)
        return self.at(direction * radius * self.scale)

    def at(self, offset: Tensor) -> Tensor:
        """The states at these offsets from the target."""
        omega, shift = offset.split([self.system.m, self.system.d], 1)
        x = self.target[self.cover.size :] + shift
        return self.fold(torch.cat([self.cover.lift(lie.exp(omega)), x], 1))

    def move(self, z: Tensor, offset: Tensor) -> Tensor:
        """`moved`, for batches."""
        return self._move(torch.cat([z, offset], 1))

    def moved(self, z: Scalars, offset: Scalars) -> Scalars:
        """The state a short offset away (to first order), held within the box."""
        a, x = self.split(z)
        omega, shift = np.split(offset, [self.system.m])
        omega = omega * (0.5 / (omega @ omega + 0.25) ** 0.5)  # at most half a radian
        turn = self.cover.rate(a, omega)
        a = a + turn + self.cover.rate(turn, omega) * 0.5
        for _ in range(1 if self.cover.sheets == 2 else 3):
            a = self.cover.normalised(a)
        limited = zip(x + shift, self.system.bounds, strict=True)
        return np.array(
            [*a, *(y.apply("max", low).apply("min", high) for y, (low, high) in limited)]
        )

    def pulled_back(self, z: Scalars, gradient: Scalars) -> Scalars:
        """A gradient with respect to z, as one with respect to an offset."""
        m, k = self.system.m, self.cover.size
        rate = Builder(k + m)
        transposed = adjoint(rate.graph(self.cover.rate(*np.split(rate.inputs, [k]))))
        to_a, to_x = self.split(gradient)
        return np.r_[z[0].builder.inline(transposed, [*z[:k], *[0] * m, *to_a])[k:], to_x]

    @cached_property
    def _arguments(self) -> Kernel:
        builder = Builder(self.size)
        return Kernel(builder.graph(self.arguments(builder.inputs)))

    @cached_property
    def _move(self) -> Kernel:
        builder = Builder(self.size + self.dimension)
        return Kernel(builder.graph(self.moved(*np.split(builder.inputs, [self.size]))))
