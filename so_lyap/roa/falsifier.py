"""Searches the whole domain for the lowest value of V at which a condition fails."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import batched
from typing import NamedTuple

import torch
from torch import Tensor

from so_lyap.context import Context, workers
from so_lyap.graph import Kernel
from so_lyap.region import Sublevels
from so_lyap.roa.conditions import interior, lyapunov_conditions
from so_lyap.roa.examples import Examples, choose
from so_lyap.roa.leaks import find_leaks
from so_lyap.roa.survey import Survey
from so_lyap.roa.swarm import Conditions, Terrain, climb

#: An h above this counts as a violation, so that one that only touches zero is found too.
_NEARLY = -1e-4
#: The closest approach to the target, in units. Nearer than that, rounding decides h's sign.
_NEAREST = {torch.float32: 1e-3, torch.float64: 1e-7}
_BATCH = 1024
_TOGETHER = 4  # batches that start from the same knowledge, so threads do not change the result
_KEPT = 256


class Searches(NamedTuple):
    """For each search: its lowest violation, or else its closest miss."""

    probes: Tensor
    #: log V at the violation; infinite for a miss.
    low: Tensor
    #: How close a miss came: 0 at best.
    promise: Tensor

    def best(self, score: Tensor, count: int) -> Searches:
        order = score.argsort(descending=True, stable=True)[:count]
        return Searches(*(column[order[score[order] > -math.inf]] for column in self))

    def lowest(self, count: int = _KEPT) -> Searches:
        return self.best(-self.low, count)

    @staticmethod
    def join(parts: Iterable[Searches]) -> Searches:
        return Searches(*map(torch.cat, zip(*parts, strict=True)))


@dataclass(frozen=True)
class Findings:
    #: The lowest violation found, and log V there. None if there is none.
    probe: Tensor | None
    log_value: float
    #: How far below that, in log V, a much longer search might still find one.
    doubt: float
    #: Where the most promising searches ended, for a simulation to start from.
    suspects: Tensor


class Falsifier:
    def __init__(
        self, sublevels: Sublevels, survey: Survey, examples: Examples, context: Context
    ) -> None:
        self.domain, self.examples, self.context = sublevels.domain, examples, context
        self.terrain = Terrain(self.domain, survey.spread)
        graph = lyapunov_conditions(self.domain, survey, sublevels.graph)
        self._kernel = Kernel(graph, context.device)
        generator = context.generator("leaks")
        self._leaks = find_leaks(self.terrain, survey, examples, 16 * _BATCH, generator)
        # Where several limits are near at once, the flow is fastest and a V most often wrong.
        box = self.domain.limit_values(examples.converging)[:, : 2 * self.domain.system.d]
        nearness = box.mul(4).exp().sum(1)
        self._cornered = examples.converging[nearness.topk(len(nearness) // 20).indices]

    def search(self, starts: int, steps: int, hints: Sequence[Tensor] = ()) -> Findings:
        """`hints` are probes at which a similar V failed."""
        found, hopeful = self._opening(steps), []
        if hints:
            hinted = self._around(torch.stack(list(hints)), _lowest_value(found), steps)
            found = Searches.join([found, hinted.lowest(2)]).lowest()
        groups = list(batched(range(math.ceil(starts / _BATCH)), _TOGETHER, strict=False))
        with workers() as pool:
            for group in self.context.progress("searching for violations", len(groups)):
                bar = _lowest_value(found)
                tasks = [pool.submit(self._explore, k, bar, steps) for k in groups[group]]
                searches = Searches.join(task.result() for task in tasks)
                found = Searches.join([found, searches]).lowest()
                hopeful.append(searches.best(searches.promise, len(searches.low) // 12).probes)
            bar = _lowest_value(found)
            tasks = [
                pool.submit(self._ascend, probes, f"finer {k}", bar, 2 * steps, (0.06, 0.001), 0)
                for k, probes in enumerate(torch.cat(hopeful).split(_BATCH // 2))
            ]
            finer = Searches.join(task.result() for task in tasks)
        found = self._polished(Searches.join([found, finer]).lowest(), steps)
        suspects = finer.probes[:, :-1]
        if not len(found.low):
            return Findings(None, math.inf, 0, suspects)
        # The gap among the lowest independent finds measures how thin their tail is.
        gap = (found.low[:8][-1] - found.low[0]).nan_to_num(0).item()
        nearby = self._around(found.probes[:32], _lowest_value(found), 2 * steps)
        worst = self._polished(Searches.join([found, nearby]).lowest(64), steps)
        doubt = gap + min(0.01 + 0.005 * self._slope(worst.probes[:1]), 0.3)
        return Findings(worst.probes[0], worst.low[0].item(), doubt, suspects)

    def search_near(self, z: Tensor, level: float) -> tuple[Tensor, float]:
        """The lowest violation by this state, at any scale, and log V there: infinite if none."""
        generator, faces = self.context.generator("near"), len(self.domain.limits.outputs)
        probes = torch.cat([z.expand(faces + 1, -1), torch.arange(-1, faces)[:, None]], 1)
        probes = torch.cat([probes[:1], probes[self.terrain.holds(probes)]]).repeat(128, 1)
        found, bar = [], math.log(level)
        for size in (0.1, 1e-3, 1e-5, 1e-7):
            starts = self.terrain.jitter(probes, size, generator)
            lengths = size, size / 100
            found.append(self._ascend(starts, f"{size}", bar, 30, lengths, 0, torch.float64))
        every = Searches.join(found)
        lowest = every.low.argmin()
        return every.probes[lowest], every.low[lowest].item()

    def _conditions(self, precision: torch.dtype) -> Conditions:
        def conditions(probes: Tensor) -> tuple[Tensor, Tensor]:
            s, h = self._kernel(probes.to(precision)).double().unbind(1)
            return s, h

        return conditions

    def _opening(self, steps: int) -> Searches:
        """States known to fail, and a search at every scale down to the target."""
        generator = self.context.generator("opening")
        doomed = choose(self.examples.failing_paths, 8 * _BATCH, generator)
        probes = torch.cat([interior(self.examples.equilibria), interior(doomed), self._leaks])
        s = self._conditions(torch.float64)(probes)[0].nan_to_num(math.inf, math.inf)
        known = Searches(probes, s, torch.full_like(s, -math.inf)).lowest(4)
        near = self.domain.sample_scales(_BATCH, generator, 10 * _NEAREST[torch.float64])
        near = interior(near[self.domain.allows(near)])
        bar = _lowest_value(known)
        searches = self._ascend(near, "near", bar, steps // 2 + 1, (0.3, 0.02), 1, torch.float64)
        return Searches.join([known, searches]).lowest()

    def _explore(self, batch: int, bar: float, steps: int) -> Searches:
        """Of nine times as many candidates, starts from the worst and from random ones."""
        examples, terrain = self.examples, self.terrain
        generator = self.context.generator(f"starts {batch}")
        pools = [
            (examples.converging, 1.5),
            (examples.converging_paths, 2),
            (self._cornered, 1),
            (examples.failing_paths, 0.5),
            (examples.equilibria, 0.25),
        ]
        z = torch.cat([choose(pool, int(k * _BATCH), generator) for pool, k in pools])
        anywhere = self.domain.sample(_BATCH // 4, generator)
        z = torch.cat([z, anywhere, self.domain.sample_scales(_BATCH // 4, generator, 0.03)])
        z = z[self.domain.allows(z)]
        sizes = 0.5 * torch.rand(len(z), 1, generator=generator) ** 2
        faces = terrain.on_faces(choose(z, _BATCH, generator), generator)
        scattered = terrain.jitter(interior(z), sizes, generator)
        inner = torch.cat([scattered, interior(faces[:, :-1]), self._cliffs(bar, generator)])
        faces = torch.cat([faces, choose(self._leaks, _BATCH // 4, generator)])
        chosen = []
        for probes, count in ((inner, _BATCH * 7 // 16), (faces, _BATCH // 16)):
            s, h = self._conditions(torch.float32)(probes)
            above = (s - bar).clamp(min=0)
            luck = torch.rand(len(s), generator=generator)
            for score in (h.clamp(max=0) - 2 * above, luck - above / 4):
                chosen.append(probes[score.argsort(descending=True, stable=True)[:count]])
        return self._ascend(torch.cat(chosen), f"caps {batch}", bar, steps, (0.25, 0.01), 1)

    def _cliffs(self, bar: float, generator: torch.Generator) -> Tensor:
        def height(probes: Tensor) -> Tensor:
            return self._conditions(torch.float32)(probes)[0]

        z = choose(self.examples.converging, _BATCH, generator)
        aims = bar - 1.5 * torch.rand(_BATCH, generator=generator) ** 2
        return self.terrain.on_cliffs(z, height, aims, generator)

    def _around(self, probes: Tensor, bar: float, steps: int) -> Searches:
        """Violations cluster, so searches start afresh around known ones."""
        generator = self.context.generator("around")
        sizes = 0.3 * torch.rand(_BATCH, 1, generator=generator) ** 2
        probes = self.terrain.jitter(choose(probes, _BATCH, generator), sizes, generator)
        return self._ascend(probes, "nearby", bar, steps, (0.1, 0.002), 0)

    def _polished(self, found: Searches, steps: int) -> Searches:
        """Follows each violation to its very bottom, in double precision."""
        end = self._ascend(
            found.probes, "polish", math.inf, 2 * steps, (0.06, 3e-4), 0, torch.float64
        )
        lower = end.low < found.low
        probes = end.probes.where(lower[:, None], found.probes)
        return Searches(probes, end.low.where(lower, found.low), found.promise).lowest()

    def _slope(self, probe: Tensor) -> float:
        """Roughly the size of log V's gradient, per unit."""
        point = probe.clone().requires_grad_()
        (gradient,) = torch.autograd.grad(self._conditions(torch.float64)(point)[0].sum(), point)
        units = self.domain.entry_units(self.terrain.units)
        return float((gradient[0, :-1] * units).norm().nan_to_num(math.inf))

    def _ascend(
        self,
        probes: Tensor,
        purpose: str,
        bar: float,
        steps: int,
        lengths: tuple[float, float],
        depth: float,
        precision: torch.dtype = torch.float32,
    ) -> Searches:
        """Climbs h, with steps that shrink between the two `lengths`, and descends at a violation.

        Each search keeps under its own cap on log V, which lies some `depth` below `bar`.
        """
        conditions, count = self._conditions(precision), len(probes)
        draw = torch.rand(2, count, generator=self.context.generator(purpose), dtype=torch.float64)
        caps = bar + 0.1 + (1 - draw[0]).log() * draw[0] * depth
        strides, shrink = lengths[0] * 0.25 ** draw[1, :, None], lengths[1] / lengths[0]
        velocity = probes.new_zeros(count, self.domain.dimension)
        best, low, promise = (
            probes,
            caps.new_full([count], math.inf),
            caps.new_full([count], -math.inf),
        )

        def cap(s: Tensor, h: Tensor) -> Tensor:
            return caps.minimum(low + 0.1).where(h < _NEARLY, -math.inf)

        for step in range(steps):
            length = strides * shrink ** (step / steps)
            moved, s, h = climb(self.terrain, conditions, probes, velocity, cap, length)
            resolved = self.domain.distance(probes[:, :-1]) > _NEAREST[precision]
            lower = resolved & ~(h < _NEARLY) & (s < low)
            low = s.where(lower, low)
            closeness = h.clamp(max=0) - (s - caps).clamp(min=0)
            closer = resolved & (closeness > promise) & (low == math.inf)
            promise = closeness.where(closer, promise)
            best, probes = probes.where((lower | closer)[:, None], best), moved
        return Searches(best, low, promise.where(low == math.inf, -math.inf))


def _lowest_value(found: Searches) -> float:
    return min(found.low.tolist(), default=math.inf)
