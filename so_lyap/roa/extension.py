"""Carries a terminal function W out along the forecast, and tries out which way holds the most."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from so_lyap.context import Context
from so_lyap.graph import Builder, Graph, Kernel, tangents
from so_lyap.region import Lyapunov, Sublevels
from so_lyap.roa.candidate import coordinates, quadratic
from so_lyap.roa.examples import Examples, choose
from so_lyap.roa.falsifier import Falsifier
from so_lyap.roa.forecast import Forecast
from so_lyap.roa.swarm import Terrain
from so_lyap.systems.linearisation import solve_lyapunov

_POOL = 8192
#: V at a state that grazes a limit is about this, or more.
_WALL = 2.0

#: The falsifier's starts and steps, and the most margin to allow in log V.
type Search = tuple[int, int, float]
_SEARCHES = (1024, 20, 0.1), (4096, 40, 0.7)


class Plan(NamedTuple):
    """How many notches longer the stride is than at first, and how many steeper the wall."""

    longer: int = 0
    steeper: int = 0


@dataclass(frozen=True)
class Trial:
    """V = cost + weight · W(end), and what a light search made of it."""

    plan: Plan
    lyapunov: Lyapunov
    #: The share of the true region below the lowest violation.
    held: float
    #: The plans that might hold more, the likeliest first.
    leads: list[Plan]

    @property
    def to_beat(self) -> float:
        """A bolder V may hide a violation from a trial, so it must win by a margin."""
        return self.held + 0.1 * (1 - self.held)


class Extension:
    """A terminal function of None stands for the ellipsoid that fits the forecast's ends."""

    def __init__(
        self, forecast: Forecast, examples: Examples, operations: float, context: Context
    ) -> None:
        self.examples, self.domain, self.survey = examples, forecast.domain, forecast.survey
        # The audit's starts must be new to V.
        self.context = replace(context, seed=context.generator("trials").initial_seed())
        generator = self.context.generator("pool")
        self.typical = choose(examples.converging, _POOL, generator)
        others = examples.converging_paths, examples.failing, examples.failing_paths
        drawn = [choose(pool, _POOL, generator) for pool in others]
        # Samples seldom fall where a body at rest is let go, or one at its target is kicked.
        some, target = self.typical[: _POOL // 4], self.domain.target
        attitude = torch.arange(self.domain.size) < self.domain.cover.size
        axes = torch.cat([some.where(attitude, target), some.where(~attitude, target)])
        axes = axes[self.domain.allows(axes)]
        self.pool = torch.cat([self.typical, *drawn, axes, examples.equilibria])
        self._hints: list[Tensor] = []
        #: Each trial that was the best so far.
        self.leaders: list[Trial] = []

        steps = max(1, round(operations / forecast.step_operations))
        arrival = self.survey.simulator.run(self.typical[:1024]).time.quantile(0.99).item()
        # Accurate enough for most flows, and shorter if that still reaches the target.
        stride = min(0.6, 0.8 * arrival / (steps * forecast.unit))
        steepness = min(2.5 / stride**2, 32)
        self.graph = lru_cache(2)(
            lambda plan: forecast.graph(
                steps,
                min(stride * 1.25**plan.longer, 1.8),  # the steps are stable up to 2.8
                max(steepness * 1.5**plan.steeper, 1.2),
            )
        )

    def ends(self, plan: Plan, z: Tensor) -> Tensor:
        """Of those states whose forecast keeps within the limits."""
        cost, end = Kernel(self.graph(plan))(z).split([1, self.domain.size], 1)
        return end[(cost[:, 0] < 2 * _WALL) & self.domain.allows(end)]

    def best(self, terminal: Graph | None, plan: Plan, trials: int, bar: float) -> Trial:
        """Follows the leads from `plan`. A V that cannot hold the share `bar` is not searched."""
        seen: list[Plan] = []
        best: Trial | None = None
        for _ in self.context.progress("tuning the forecast", trials):
            last = self._trial(terminal, plan, bar, _SEARCHES[:trials])
            if best is None or last.held > best.to_beat:
                self.leaders.append(best := last)
            seen.append(plan)
            if max(best.held, bar) > 0.99:
                break
            bar = max(bar, best.to_beat)
            if last.leads[0] == plan and seen.count(plan) == 1:
                continue
            leads = [*last.leads * (last.held > best.held - 0.05), *best.leads, *last.leads]
            leads = [lead for lead in leads if lead not in seen]
            if not leads:
                break
            plan = leads[0]
        assert best is not None
        return best

    def _trial(
        self, terminal: Graph | None, plan: Plan, bar: float, searches: Sequence[Search]
    ) -> Trial:
        """V goes through the searches in turn, for as long as it seems to hold more than `bar`."""
        builder = Builder(self.domain.size)
        cost, *end = builder.inline(self.graph(plan), builder.inputs)
        (W,) = builder.inline(terminal or self._ellipsoid(plan), end)
        flow = builder.inline(self.domain.field, builder.inputs)
        parts = Kernel(builder.graph(np.concatenate(tangents(builder.array([cost, W]), flow))))
        sampled = parts(torch.cat([self.pool, self._cliffs(Kernel(builder.graph([W])))]))
        weight, _ = self._weight(parts, sampled)
        V = Lyapunov(builder.graph([cost + W * weight]), self.domain.cut)
        costs, values = sampled[:_POOL, 0], sampled[:_POOL, 0] + weight * sampled[:_POOL, 1]
        sublevels, quiet = Sublevels(self.domain.system, V), replace(self.context, quiet=True)
        falsifier, probe, level = None, None, 1.5 * _WALL
        held = (values < level).double().mean().item()
        for starts, steps, most_doubt in searches:
            if held <= bar:
                break
            falsifier = falsifier or Falsifier(sublevels, self.survey, self.examples, quiet)
            found = falsifier.search(starts, steps, self._hints)
            if (probe := found.probe) is None:
                return Trial(plan, V, 1, [])
            self._hints.append(probe)
            level = math.exp(found.log_value - min(found.doubt, most_doubt))
            held = (values < level).double().mean().item()

        longer, shorter = (plan._replace(longer=plan.longer + k) for k in (1, -1))
        steeper, gentler = (plan._replace(steeper=plan.steeper + k) for k in (1, -1))
        if probe is None or probe[-1] >= 0 or level > _WALL / 2:
            # Only the horizon and the wall lose states.
            walled = (costs >= level).double().mean().item()
            leads = [steeper, longer] if 2 * walled > 1 - held else [longer, steeper]
        else:  # the steps' errors, which the wall magnifies
            leads = [shorter, gentler]
            if level < _WALL / 6:
                leads.insert(0, plan._replace(longer=plan.longer - 2))
        if probe is not None:  # what the search found may call for another weight
            other, hope = self._weight(parts, sampled)
            if other > 1.5 * weight and hope > held + 0.2 * (1 - held):
                leads.insert(0, plan)
        return Trial(plan, V, held, leads)

    def _weight(self, parts: Kernel, sampled: Tensor) -> tuple[float, float]:
        """A search ends on a violation's rim, so there W must descend with plenty to spare."""
        rims = [probe[:-1] for probe in self._hints if probe[-1] < 0]
        if rims:
            spare = sampled.new_tensor([1, 1, 1, 1 / 3])
            sampled = torch.cat([sampled, parts(torch.stack(rims)) * spare])
        return _best_weight(*sampled.T)

    def _cliffs(self, W: Kernel) -> Tensor:
        """States that linger by a saddle, where the flow magnifies the steps' errors."""
        generator = self.context.generator("cliffs")
        z = self.typical.repeat(3, 1)
        low = W(self.typical).nanquantile(0.8).log()
        high = W(self.pool).nanquantile(0.9).log().maximum(low + 3)
        aims = low.lerp(high, torch.rand(len(z), generator=generator, dtype=z.dtype)).exp()
        terrain = Terrain(self.domain, self.survey.spread)
        return terrain.on_cliffs(z, lambda at: W(at[:, :-1].float())[:, 0], aims, generator)[:, :-1]

    def _ellipsoid(self, plan: Plan) -> Graph:
        """The linearisation's Lyapunov function whose sublevel sets are shaped like the ends."""
        survey, builder = self.survey, Builder(self.domain.size)
        offsets = survey.offsets(self.ends(plan, self.typical)) / survey.spread
        offsets = offsets[offsets.norm(dim=1).argsort()[: int(0.9 * len(offsets))]]
        spread, identity = offsets.T @ offsets, torch.eye(self.domain.dimension)
        spread += identity * (0.02 * spread.diag().mean() + 1e-30)
        A = survey.linearisation + 0.3 * survey.simulator.slowest * identity
        P = solve_lyapunov(A.T, spread / spread.trace()).inverse()
        offset, rest = coordinates(self.domain, builder.inputs, chart=False)
        return builder.graph([quadratic(survey, offset, rest, P / P.trace())])


def _best_weight(cost: Tensor, W: Tensor, cost_rate: Tensor, W_rate: Tensor) -> tuple[float, float]:
    """The largest weight that holds nearly the most samples below any that rises; that share."""
    weights = torch.logspace(-9, 3, 100, dtype=W.dtype) / W[:_POOL].nanmedian().clamp(min=1e-30)
    shares = []
    for weight in weights:
        V = cost + weight * W
        # Samples do not reach the bottom of a violation.
        level = V.where(cost_rate + weight * W_rate >= 0, math.inf).min().mul(0.7).clamp(max=_WALL)
        shares.append((V[:_POOL] < level).double().mean())
    held = torch.stack(shares)
    return weights[held >= 0.997 * held.max()][-1].item(), held.max().item()
