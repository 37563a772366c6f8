"""Follows batches of states until each reaches the target, leaves the limits or runs out of time.

The method is the classical Runge–Kutta one, projected back onto the group at every stage. Each
state has its own step, set by an embedded third-order estimate of the error.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
import torch
from torch import Tensor

from so_lyap.graph import Builder, Kernel, Scalar, Scalars, tangents
from so_lyap.systems.domain import Domain
from so_lyap.systems.linearisation import jacobian, solve_lyapunov

#: Called at the start and after each step with the moving states' indices, times and values.
type Observer = Callable[[Tensor, Tensor, Tensor], None]

_LONGEST_MOVE = 0.25  # per step, in the domain's units, so that no limit is stepped over
_CHUNK = 32_768


@dataclass(frozen=True)
class Fates:
    #: 1 if the state reached the target, −1 if it did so on the cover's other sheet, else 0.
    sheet: Tensor
    #: When it arrived, left the limits or was given up.
    time: Tensor
    steps: int

    @property
    def converged(self) -> Tensor:
        return self.sheet != 0


class Simulator:
    def __init__(self, domain: Domain, tolerance: float = 1e-4) -> None:
        self.domain, self.tolerance = domain, tolerance
        #: The linearisation at the target, in the domain's units.
        self.A = jacobian(domain, domain.target[None])[0]
        eigenvalues = torch.linalg.eigvals(self.A)
        self.slowest = -eigenvalues.real.max().item()
        self.fastest = eigenvalues.abs().max().item()
        self._field = Kernel(domain.field)

    @property
    def horizon(self) -> float:
        """The least time for which a state is followed. Late arrivals extend it."""
        return self._pilot[0]

    @property
    def mean_steps(self) -> float:
        return self._pilot[1]

    def run(self, z: Tensor, observe: Observer | None = None) -> Fates:
        return self._run(z, self.horizon, observe)

    @cached_property
    def _pilot(self) -> tuple[float, float]:
        generator = torch.Generator().manual_seed(0)
        z = torch.cat(
            [self.domain.sample(192, generator), self.domain.sample_scales(64, generator, 1e-2)]
        )
        fates = self._run(z, 20 / self.slowest, None)
        latest = (fates.time * fates.converged).max().item()
        return max(20 / self.slowest, 2 * latest), fates.steps / len(z)

    def _run(self, z: Tensor, horizon: float, observe: Observer | None) -> Fates:
        size = self.domain.size
        sheet, time, steps = torch.zeros(len(z), dtype=torch.int64), z.new_zeros(len(z)), 0
        for index in self.domain.allows(z).nonzero()[:, 0].split(_CHUNK):
            clock = z.new_tensor([0.02 / self.fastest, 0, 0]).expand(len(index), 3)
            state = torch.cat([z[index], self._field(z[index]), clock], 1).numpy()
            moving = index.numpy()
            for _ in range(int(5_000 + 2 * horizon * self.fastest)):
                if not len(moving):
                    break
                if observe:
                    now = torch.from_numpy(state)
                    observe(torch.from_numpy(moving), now[:, -2], now[:, :size])
                state = self._step(torch.from_numpy(state)).numpy()
                steps += len(moving)
                t, verdict = state[:, -2], state[:, -1]
                done = (verdict != 0) | ~(t < horizon)
                if done.any():
                    arrived = np.abs(verdict[done]) == 1
                    horizon = max(horizon, 2 * t[done][arrived].max(initial=0))
                    sheet.numpy()[moving[done]] = np.where(arrived, verdict[done], 0)
                    time.numpy()[moving[done]] = t[done]
                    moving, state = moving[~done], state[~done]
            time.numpy()[moving] = state[:, -2]
        return Fates(sheet, time, steps)

    @cached_property
    def _step(self) -> Kernel:
        """(z, ż, step, time, verdict) to the same. The verdict is a sheet, 2 for out, or 0."""
        domain = self.domain
        builder = Builder(2 * domain.size + 3)
        z, k1, (h, t, _) = np.split(builder.inputs, [domain.size, 2 * domain.size])
        units = domain.entry_units(domain.scale).numpy()

        def on_group(y: Scalars) -> Scalars:
            a, x = domain.split(y)
            return np.concatenate([domain.cover.normalised(a), x])

        def length(y: Scalars) -> Scalar:
            return _largest(entry.apply("abs") for entry in y * (1 / units))

        k2 = builder.inline(domain.field, on_group(z + k1 * (h / 2)))
        k3 = builder.inline(domain.field, on_group(z + k2 * (h / 2)))
        k4 = builder.inline(domain.field, on_group(z + k3 * h))
        end = on_group(z + (k1 + (k2 + k3) * 2 + k4) * (h / 6))
        k5 = builder.inline(domain.field, end)
        middle = on_group((z + end) * 0.5 + (k1 - k5) * (h / 8))

        distance = self._distance(z)
        # Relative to the distance left, so that accuracy holds in small regions too.
        tolerance = self.tolerance * (distance**0.5 * 10).apply("min", 1)
        error = length(k4 - k5) * h / 6 / (tolerance + 1e-12)
        longest = (_LONGEST_MOVE / length(k1)).apply("min", 1 / self.slowest)
        # Where f jumps, no step is small enough.
        shortest = 1e-3 * longest.apply("min", 1 / self.fastest)
        fine = error.apply("le", 1) * h.apply("le", 1.5 * longest)
        accept = fine + h.apply("le", 2 * shortest)
        growth = error.apply("lt", 1e3).apply("where", 0.85 / (error**0.5) ** 0.5, 0.1)
        following = (h * growth.apply("min", 4)).apply("min", longest).apply("max", shortest)

        worst = _largest(g for y in (middle, end) for g in builder.inline(domain.limits, y))
        sheet = end[0].apply("lt", 0).apply("where", -1, 1) if domain.cover.sheets == 2 else 1
        arrived = self._distance(end).apply("lt", self._arrival) * sheet
        verdict = worst.apply("le", 0).apply("where", arrived, 2)
        pairs = zip([*end, *k5, t + h, verdict], [*z, *k1, t, 0], strict=True)
        *state, t, verdict = (accept.apply("where", new, old) for new, old in pairs)
        return Kernel(builder.graph([*state, following, t, verdict]))

    def _distance(self, z: Scalars) -> Scalar:
        """The linearisation's Lyapunov function, alike on both sheets, in squared units."""
        domain = self.domain
        a, x = domain.split(z)
        angle, rest = domain.cover.error(a)
        if domain.cover.sheets == 2:
            angle, rest = angle * a[0], 1 - a[:1] * a[0]
        e = np.concatenate([angle, x - domain.system.target_x]) * (1 / domain.scale.numpy())
        root = e @ self._root
        distance: Scalar = root @ root + rest @ rest / domain.scale[0].item() ** 2
        return distance

    @cached_property
    def _root(self) -> np.ndarray:
        P = solve_lyapunov(self.A)
        root: np.ndarray = torch.linalg.cholesky(P / torch.linalg.eigvalsh(P)[0]).numpy()
        return root

    @cached_property
    def _arrival(self) -> float:
        """A distance well inside the one at which samples stop descending or meet a limit."""
        builder = Builder(self.domain.size)
        field = builder.inline(self.domain.field, builder.inputs)
        distance, rate = tangents(builder.array([self._distance(builder.inputs)]), field)
        z = self.domain.sample_scales(16_384, torch.Generator().manual_seed(0), 1e-6)
        value, slope = Kernel(builder.graph([*distance, *rate]))(z).T
        unsafe = value[~(slope < 0) | ~self.domain.allows(z)]
        return min([0.01, *(unsafe / 25).tolist()])


def _largest(values: Iterable[Scalar]) -> Scalar:
    return reduce(lambda a, b: a.apply("max", b), values)
