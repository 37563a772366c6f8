"""The baseline: the quadratic V whose valid sublevel set has the largest volume."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from so_lyap.context import Context
from so_lyap.graph import Builder, Kernel, Scalars, tangents
from so_lyap.region import Lyapunov
from so_lyap.roa.candidate import coordinates, local_shape
from so_lyap.roa.conditions import interior, terms
from so_lyap.roa.examples import choose, collect
from so_lyap.roa.leaks import find_leaks
from so_lyap.roa.method import Dexp, Model, Trained, require_positive
from so_lyap.roa.survey import Survey
from so_lyap.roa.swarm import Terrain, climb
from so_lyap.systems import System

_PARTICLES = 256
_MARGIN = 0.005


@dataclass(frozen=True)
class QuadraticMethod:
    """V = ‖Lᵀe‖² + k‖rest‖², in the offset e and the second-order rest of the attitude error.

    Adam grows the ellipsoid V < 1, while particles hunt for violations that push it back.
    """

    steps: int = 1500
    rate: float = 0.03

    def __post_init__(self) -> None:
        require_positive("method", self, "steps", "rate")

    def train(self, system: System, model: Model, dexp: Dexp, context: Context) -> Trained:
        survey, generator = Survey(system), context.generator("quadratic")
        domain = survey.domain
        terrain, form = Terrain(domain, survey.spread), _Form(survey)
        examples = collect(survey, domain, 2000, generator)
        equilibria = interior(examples.equilibria)
        known = torch.cat([equilibria, find_leaks(terrain, survey, examples, 2048, generator)])
        memory = torch.cat([known, interior(examples.failing)])
        memory = memory[form.conditions(*form.shape(), memory)[0].argsort()[:256]]
        particles = interior(choose(examples.converging, _PARTICLES, generator))
        form.fit_inside(torch.cat([memory, particles]))
        velocity = particles.new_zeros(_PARTICLES, domain.dimension)
        strides = 0.3 * 0.05 ** torch.rand(_PARTICLES, 1, generator=generator).double()
        optimiser = torch.optim.Adam(form.parameters, betas=(0.8, 0.95), fused=True)
        history: dict[str, list[float]] = {"step": [], "size": [], "decrease": []}
        for step in context.progress("fitting the quadratic", self.steps):
            L, k = form.shape()
            if step % 8 == 0:
                old = torch.arange(step // 8 % 8, _PARTICLES, 8)
                fresh = choose(known, 8, generator), _on_ellipsoid(terrain, L, len(old), generator)
                particles[old], velocity[old] = torch.cat(fresh)[: len(old)], 0
            before, conditions = particles, partial(form.conditions, L.detach(), k.detach())
            particles, s, h = climb(terrain, conditions, before, velocity, _cap, strides)
            memory = torch.cat([memory, before[_violation(s, h, before).topk(2).indices]])[-512:]
            probes = torch.cat([before, memory, equilibria])
            s, h = form.conditions(L, k, probes)
            violation = _violation(s, h, probes).relu().topk(16)[0].mean()
            if len(equilibria):  # V cannot be made to fall there, so they must be left outside
                violation = violation + (-s[-len(equilibria) :].min()).relu()
            violation = violation + (form.worst_local_rate(L) + 0.05).relu()
            log_size = -L.diag().abs().log().mean()
            optimiser.param_groups[0]["lr"] = self.rate * (1 - step / self.steps) ** 2
            optimiser.zero_grad()
            (3 * violation - log_size).backward()
            optimiser.step()
            if step % 10 == 0:
                row = step, log_size.exp().item(), violation.item()
                for values, value in zip(history.values(), row, strict=True):
                    values.append(value)
        return Trained(form.lyapunov(), history)


def _cap(s: Tensor, h: Tensor) -> Tensor:
    return torch.where(h + _MARGIN < 0, 0.05, -torch.inf)


def _violation(s: Tensor, h: Tensor, probes: Tensor) -> Tensor:
    """The lesser of the depth inside and the fault. No shape can turn the flow on a face."""
    fault = (h + 2 * _MARGIN) * torch.where(probes[:, -1] < 0, 4, 400)
    return torch.minimum(-s, fault).nan_to_num(-9)


def _on_ellipsoid(terrain: Terrain, L: Tensor, count: int, generator: torch.Generator) -> Tensor:
    """Probes near V = 1, a quarter of them moved onto faces."""
    domain = terrain.domain
    direction = torch.randn(count, len(L), generator=generator, dtype=torch.float64)
    offset = direction / direction.norm(dim=1, keepdim=True) @ L.detach().inverse() * terrain.units
    z = domain.move(domain.at(offset), torch.zeros_like(offset))
    z = z.where(domain.allows(z)[:, None], domain.target)
    return torch.cat([terrain.on_faces(z[: count // 4], generator), interior(z)])


class _Form:
    """L is relative to the linearisation's Lyapunov function, so that one rate suits any system."""

    def __init__(self, survey: Survey) -> None:
        self.domain, self.units = survey.domain, survey.spread
        self._start = torch.linalg.cholesky(local_shape(survey))
        self._A = survey.linearisation / survey.simulator.slowest
        size = len(self._start)
        self.parameters = [
            torch.zeros(shape, dtype=torch.float64, requires_grad=True)
            for shape in ((size, size), (), ())
        ]
        parts = terms(self.domain, survey)
        values, rates = tangents(self._terms(parts.z), parts.rates)
        self._kernel = Kernel(parts.builder.graph([*values, *rates, parts.outflow, parts.weight]))

    def shape(self) -> tuple[Tensor, Tensor]:
        """L and k."""
        entries, log_scale, log_k = self.parameters
        L = self._start @ (entries.tril(-1) + entries.diag().exp().diag())
        return L * log_scale.exp(), (2 * log_scale + 3 * log_k).exp()

    @torch.no_grad()
    def fit_inside(self, probes: Tensor) -> None:
        """Scales the ellipsoid to pass through the lowest of these probes."""
        self.parameters[1] -= self.conditions(*self.shape(), probes)[0].min() / 2

    def conditions(self, L: Tensor, k: Tensor, probes: Tensor) -> tuple[Tensor, Tensor]:
        sizes = [len(L), 1, len(L), 1, 1, 1]
        e, rest, de, d_rest, outflow, weight = self._kernel(probes).split(sizes, 1)
        y = e @ L
        V = y.square().sum(1, keepdim=True) + k * rest + 1e-100
        rate = 2 * (y * (de @ L)).sum(1, keepdim=True) + k * d_rest
        return V.log()[:, 0], (outflow + weight * rate / V)[:, 0]

    def worst_local_rate(self, L: Tensor) -> Tensor:
        """The largest h next to the target."""
        B = torch.linalg.solve_triangular(L, self._A.T @ L, upper=False)
        rate: Tensor = torch.linalg.eigvalsh(B + B.T)[-1]
        return rate

    @torch.no_grad()
    def lyapunov(self) -> Lyapunov:
        (L, k), builder = self.shape(), Builder(self.domain.size)
        values = self._terms(builder.inputs)
        y = values[:-1] @ L.numpy()
        return Lyapunov(builder.graph([y @ y + values[-1] * k.item()]))

    def _terms(self, z: Scalars) -> Scalars:
        e, rest = coordinates(self.domain, z, chart=False)
        turn = self.units[: self.domain.system.m].square().mean().item()
        return np.append(e * (1 / self.units.numpy()), rest @ rest / (turn * len(e)))
