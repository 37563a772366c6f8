"""Searches the whole domain for the lowest value of V at which a condition fails."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from so_lyap.context import Context
from so_lyap.graph import Kernel, tangents
from so_lyap.region import Sublevels
from so_lyap.roa.conditions import interior, terms
from so_lyap.roa.examples import Examples, choose
from so_lyap.roa.survey import Survey
from so_lyap.roa.swarm import Conditions, Terrain, climb

#: An h above this counts as a violation, so that one that only touches zero is found too.
NEARLY = -1e-4
_BATCH = 2048
_SMALLEST = 1e-7  # the closest approach to the target, in units; below it rounding rules


@dataclass(frozen=True)
class Findings:
    #: The lowest violation from each start that found any, by rising log V.
    probes: Tensor
    log_values: Tensor
    #: Where the most promising searches ended, for a simulation to start from.
    suspects: Tensor


class Falsifier:
    def __init__(
        self, sublevels: Sublevels, survey: Survey, examples: Examples, context: Context
    ) -> None:
        self.domain, self.examples, self.context = sublevels.domain, examples, context
        self.terrain = Terrain(self.domain, survey.spread)
        self.generator = context.generator("falsifier")
        parts = terms(self.domain, survey)
        V, rate = tangents(parts.builder.inline(sublevels.graph, parts.z), parts.rates)
        h = parts.outflow + parts.weight.apply("gate", rate[0] / V[0])
        graph = parts.builder.graph([V[0].apply("log"), h])
        self.rough, self.exact = (
            _conditions(Kernel(graph, dtype, context.device))
            for dtype in (torch.float32, torch.float64)
        )
        self.found: list[tuple[Tensor, Tensor]] = []
        #: log V at the lowest violation so far.
        self.lowest = math.inf

    def search(self, starts: int, steps: int) -> Findings:
        self._check_known_failures()
        near = interior(self.domain.sample_scales(_BATCH // 2, self.generator, _SMALLEST))
        self._ascend(near[self.terrain.holds(near)], self.exact, steps // 2, 0.3, 0.02)
        finalists = []
        for _ in self.context.progress("searching for violations", math.ceil(starts / _BATCH)):
            probes, promise = self._ascend(self._starts(), self.rough, steps, 0.25, 0.02)
            finalists.append(probes[promise.argsort(descending=True)[: _BATCH // 12]])
        suspects = [
            self._ascend(probes, self.rough, 2 * steps, 0.06, 0.002, depth=0)[0]
            for probes in torch.cat(finalists).split(_BATCH)
        ]
        for length in (0.1, 0.02):  # follow the lowest violations to their very bottom
            lowest = self._findings()[0][:256]
            self._ascend(lowest, self.exact, steps, length, length / 50, depth=None)
        return Findings(*self._findings(), torch.cat(suspects)[:, :-1])

    def _findings(self) -> tuple[Tensor, Tensor]:
        probes, s = map(torch.cat, zip(*self.found, strict=True))
        order = s.argsort(stable=True)
        return probes[order], s[order]

    def _record(self, probes: Tensor, s: Tensor) -> None:
        self.found.append((probes, s))
        self.lowest = min([self.lowest, *s.tolist()])

    def _check_known_failures(self) -> None:
        """No region may hold another equilibrium. V's largest value bounds the level too."""
        equilibria = interior(self.examples.equilibria)
        self._record(equilibria, self.exact(equilibria)[0])
        probes = interior(choose(self.examples.failing_paths, 4 * _BATCH, self.generator))
        s = self.exact(probes)[0]
        self._record(probes[s.argsort()[:16]], s.sort().values[:16])

    def _starts(self) -> Tensor:
        """Of eight times as many candidates: those closest to a violation, and random ones."""
        examples, generator, terrain = self.examples, self.generator, self.terrain
        pools = (examples.converging, examples.converging_paths, examples.failing_paths)
        z = torch.cat([choose(pool, 2 * _BATCH, generator) for pool in pools])
        near_rest = choose(examples.equilibria, _BATCH // 2, generator)
        z = torch.cat([z, near_rest, self.domain.sample(_BATCH // 2, generator)])
        z = z[self.domain.allows(z)]
        sizes = 0.5 * torch.rand(len(z), 1, generator=generator) ** 2
        inner = terrain.jitter(interior(z), sizes, generator)
        faces = terrain.on_faces(choose(z, _BATCH, generator), generator)
        chosen = []
        for probes, count in ((inner, _BATCH * 7 // 16), (faces, _BATCH // 16)):
            s, h = map(torch.cat, zip(*map(self.rough, probes.split(_BATCH)), strict=True))
            above = (s - min(self.lowest, s.max().item())).clamp(min=0)
            luck = torch.rand(len(s), generator=generator)
            for score in (h.clamp(max=0) - 2 * above, luck - above / 4):
                chosen.append(probes[score.argsort(descending=True)[:count]])
        return torch.cat(chosen)

    def _ascend(
        self,
        probes: Tensor,
        conditions: Conditions,
        steps: int,
        first: float,
        last: float,
        depth: float | None = 1.0,
    ) -> tuple[Tensor, Tensor]:
        """Climbs with step lengths from `first` to `last`. Returns the best probes and their h.

        Each start has its own cap on log V, around `depth` below the lowest violation so far.
        A violation lowers the cap to just under itself, so the search goes on downwards.
        """
        count = len(probes)
        draw = torch.rand(2, count, generator=self.generator, dtype=torch.float64)
        caps = self.lowest + 0.1 + (1 - draw[0]).log() * draw[0] * (depth or 0)
        if depth is None:
            caps.fill_(math.inf)
        stride = 0.25 ** draw[1, :, None]
        velocity = probes.new_zeros(count, self.domain.dimension)
        low, lowest_probes = probes.new_full([count], math.inf), probes
        high, best_probes = -low, probes

        def cap(s: Tensor, h: Tensor) -> Tensor:
            return caps.where(h < NEARLY, -math.inf)

        for step in range(steps):
            length = stride * first * (last / first) ** (step / steps)
            moved, s, h = climb(self.terrain, conditions, probes, velocity, cap, length)
            resolved = self.domain.distance(probes[:, :-1]) > (
                _SMALLEST / 10 if conditions is self.exact else 1e-3
            )
            lower = resolved & ~(h < NEARLY) & (s < low)
            low, lowest_probes = s.where(lower, low), probes.where(lower[:, None], lowest_probes)
            caps = caps.minimum(low + 0.1)
            promise = h.clamp(max=0) - (s - caps).clamp(min=0)
            better = resolved & (promise > high)
            high, best_probes = promise.where(better, high), probes.where(better[:, None], best_probes)
            probes = moved
        failed = low < math.inf
        self._record(lowest_probes[failed], low[failed])
        # A search that found a violation goes on from its lowest, if that could set the level.
        promise = (self.lowest + 0.3 - low).where(failed, high)
        return lowest_probes.where(failed[:, None], best_probes), promise


def _conditions(kernel: Kernel) -> Conditions:
    def conditions(probes: Tensor) -> tuple[Tensor, Tensor]:
        s, h = kernel(probes).unbind(1)
        return s, h

    return conditions
