"""Where a state will be after a while, and what the way there costs, as a graph.

If W is a Lyapunov function on a small set, then cost + W(end) is one on nearly all states that
reach that set in time and within the limits. The steps are coarse and follow a smoothed f. That can
only shrink the region, since the audit tests the resulting V against the true f.
"""

import math
from functools import cached_property
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from so_lyap.graph import Builder, Graph, Kernel, Scalar, Scalars
from so_lyap.graph.smoothing import limited, smoothed
from so_lyap.roa.candidate import coordinates, local_shape, quadratic
from so_lyap.roa.survey import Survey
from so_lyap.systems import Domain
from so_lyap.systems.linearisation import jacobian


class Forecast:
    """`typical` are states of the true region."""

    def __init__(self, survey: Survey, domain: Domain, typical: Tensor) -> None:
        self.survey, self.domain = survey, domain
        self._field = _vanishing(smoothed(domain.field, typical[:2048]), domain.target)
        self._limits = smoothed(domain.limits, typical[:2048])
        self._margins = -Kernel(self._limits)(domain.target[None])[0].numpy()
        builder = Builder(domain.size)
        offset, rest = coordinates(domain, builder.inputs, chart=False)
        q = quadratic(survey, offset, rest, local_shape(survey))
        self._local = builder.graph([q * (1 / Kernel(builder.graph([q]))(typical).mean().item())])
        speeds = torch.linalg.eigvals(jacobian(domain, typical[:256]).nan_to_num(0, 0, 0)).abs()
        #: The flow's shortest time scale, where most states are.
        self.unit = 1 / max(speeds.amax(1).quantile(0.9).item(), survey.simulator.fastest)

    @cached_property
    def step_operations(self) -> int:
        return len(self.graph(2, 0.6, 7).nodes) - len(self.graph(1, 0.6, 7).nodes)

    def graph(self, steps: int, stride: float, steepness: float) -> Graph:
        """z -> the cost, then the state after `steps` steps of `stride` units on average.

        The cost sums the distance from the target, and a wall that rises over the last
        1/`steepness` of the way to each limit. The wall weighs more later, so that its sum falls.
        """
        domain, builder = self.domain, Builder(self.domain.size)
        # The first steps are the shortest, since the state is then fastest and nearest the limits.
        strides = stride * np.interp(np.arange(steps) + 0.5, [0, steps], [0.6, 1.4])
        looks = math.ceil(1.5 * stride * steepness**0.5)  # in each step, so that no peak slips by
        z, time, horizon = builder.inputs, 0.0, steps * stride
        rate = builder.inline(self._field, z)
        wall, distance = 0.5 * self._wall(z, steepness), self._distance(z) * (strides[0] / 2)
        for length, following in pairwise([*strides, 0]):  # both sums are trapezoidal
            dt, joint = length * self.unit, (length + following) / 2
            end = self._advanced(z, rate, dt)
            end_rate = builder.inline(self._field, end)
            for share in np.arange(1, looks + 1) / looks:
                between, now = _hermite(z, rate, end, end_rate, dt, share), time + share * length
                span = (length if share < 1 else joint) / strides[0]
                wall += self._wall(between, steepness) * (
                    span * (1 + now) * math.exp(now / horizon)
                )
            z, rate, time = end, end_rate, time + length
            distance += self._distance(z) * joint
        a, x = domain.split(z)
        a = domain.cover.normalised(np.array([limited(entry, 1.1, 0.2) for entry in a]))
        return builder.graph([wall + distance * (0.8 / horizon), *a, *x])

    def _advanced(self, z: Scalars, k1: Scalars, dt: float) -> Scalars:
        """A Runge–Kutta step. Far past the limits, where it could blow up, x is held."""
        builder, domain = z[0].builder, self.domain
        k2 = builder.inline(self._field, z + k1 * (dt / 2))
        k3 = builder.inline(self._field, z + k2 * (dt / 2))
        k4 = builder.inline(self._field, z + k3 * dt)
        a, x = domain.split(z + (k1 + (k2 + k3) * 2 + k4) * (dt / 6))
        middle, half = (domain.high + domain.low) / 2, (domain.high - domain.low) / 2
        held = zip(x, middle.tolist(), half.tolist(), strict=True)
        return np.array([*a, *(limited(y - c, 1.5 * r, 0.5 * r) + c for y, c, r in held)])

    def _wall(self, z: Scalars, steepness: float) -> Scalar:
        """Zero well within the limits, and 1 at any one of them."""
        system, (a, x) = self.domain.system, self.domain.split(z)
        # Each gauge is 0 at the target and `steepness` at its limit.
        gauges = []
        for y, target, (low, high) in zip(x, system.target_x, system.bounds, strict=True):
            sides = ((y - target) * (steepness / (limit - target)) for limit in (low, high))
            gauges.append(z[0].builder.apply("max", *sides))
        others = z[0].builder.inline(self._limits, z) * (steepness / self._margins) + steepness
        gauges.extend(others[2 * system.d :])
        if self.domain.cut and self.domain.cover.sheets == 1:
            # The cut's own gauge has a cusp. The trace is n − 4 or less at any half turn.
            turn = system.n - np.trace(self.domain.cover.matrix(a))
            gauges[system.d] = turn * (steepness / 3.6)
        total: Scalar = np.sum([(gauge - (steepness - 1)).apply("max", 0) ** 8 for gauge in gauges])
        return total

    def _distance(self, z: Scalars) -> Scalar:
        """About 1 at a typical state. Near the target it is the linearisation's quadratic."""
        (q,) = z[0].builder.inline(self._local, z)
        distance: Scalar = q / ((q + 0.01) ** 0.5 + 0.1)
        return distance


def _vanishing(field: Graph, target: Tensor) -> Graph:
    """Smoothing may have moved the equilibrium."""
    builder = Builder(field.inputs)
    residual = Kernel(field)(target[None])[0].numpy()
    return builder.graph(builder.inline(field, builder.inputs) - residual)


def _hermite(
    z: Scalars, rate: Scalars, end: Scalars, end_rate: Scalars, dt: float, u: float
) -> Scalars:
    if u == 1:
        return end
    blend, bend = u * u * (3 - 2 * u), dt * u * (1 - u)
    between: Scalars = z + (end - z) * blend + rate * (bend * (1 - u)) - end_rate * (bend * u)
    return between
