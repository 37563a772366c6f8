"""The baseline: the quadratic V whose valid sublevel set has the largest volume."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from so_lyap.context import Context
from so_lyap.graph import Builder, Kernel, tangents
from so_lyap.region import Lyapunov
from so_lyap.roa.candidate import coordinates, local_shape
from so_lyap.roa.conditions import interior, terms
from so_lyap.roa.examples import choose, collect
from so_lyap.roa.method import Dexp, Model, Trained, require_positive
from so_lyap.roa.survey import Survey
from so_lyap.roa.swarm import Terrain, climb
from so_lyap.systems import Domain, System

_PARTICLES = 512
_MARGIN = 0.02


@dataclass(frozen=True)
class QuadraticMethod:
    """V = ‖Lᵀe‖² + k‖rest‖², in the offset e and the second-order rest of the attitude error.

    L grows the ellipsoid V < 1, while particles hunt for violations that push it back.
    """

    steps: int = 1500
    rate: float = 0.02

    def __post_init__(self) -> None:
        require_positive("method", self, "steps", "rate")

    def train(self, system: System, model: Model, dexp: Dexp, context: Context) -> Trained:
        survey, generator = Survey(system), context.generator("quadratic")
        domain = survey.domain
        form, terrain = _Form(domain, survey), Terrain(domain, survey.spread)
        examples = collect(survey, domain, 4000, generator)
        particles = interior(choose(examples.converging, _PARTICLES, generator))
        velocity = particles.new_zeros(_PARTICLES, domain.dimension)
        strides = 0.2 * 0.1 ** torch.rand(_PARTICLES, 1, generator=generator)
        memory = interior(examples.equilibria)
        # L = L₀·shape: relative to a start that suits the system, one rate fits all.
        shape = torch.eye(domain.dimension, dtype=torch.float64).requires_grad_()
        log_size = torch.zeros(2, dtype=torch.float64).requires_grad_()
        start = torch.linalg.cholesky(local_shape(survey))
        moments = [torch.zeros_like(p) for p in (shape, shape, log_size, log_size)]
        history: dict[str, list[float]] = {"step": [], "volume": [], "decrease": []}
        for step in context.progress("fitting the quadratic", self.steps):
            share = step / self.steps
            L, k = start @ shape.tril() * log_size[0].exp(), log_size.sum().mul(2).exp()
            conditions = partial(form.conditions, L.detach(), k.detach())
            if step % 8 == 0:
                old = torch.arange(step // 8 % 8, _PARTICLES, 8)
                particles[old] = self._restarts(form, terrain, L.detach(), len(old), generator)
                velocity[old] = 0
            before = particles
            particles, s, h = climb(
                terrain, conditions, before, velocity, lambda s, h: -(h + _MARGIN).relu(), strides
            )
            worst = torch.minimum(-s, h + _MARGIN).nan_to_num(-9).topk(4).indices
            memory = torch.cat([memory, before[worst]])[-1024:]
            s, h = form.conditions(L, k, torch.cat([before, memory]))
            violation = torch.minimum(-s, h + _MARGIN).nan_to_num(0).relu().topk(16).values.mean()
            volume = (start @ shape.tril()).diag().abs().log().mean() + log_size[0]
            local = form.worst_local_rate(L).add(_MARGIN).relu()
            loss = volume + (2 + 20 * share) * (violation + local)
            gradients = torch.autograd.grad(loss, (shape, log_size))
            with torch.no_grad():
                for p, g, mean, square in zip((shape, log_size), gradients, moments[::2], moments[1::2], strict=True):
                    mean.lerp_(g, 0.1)
                    square.lerp_(g * g, max(0.01, 1 / (step + 1)))
                    p -= self.rate * (1 - share) ** 2 * mean / (square.sqrt() + 1e-9)
            if step % 10 == 0:
                row = step, volume.exp().item(), violation.item()
                for values, value in zip(history.values(), row, strict=True):
                    values.append(value)
        return Trained(form.lyapunov(L.detach(), k.item()), history)

    def _restarts(
        self, form: _Form, terrain: Terrain, L: Tensor, count: int, generator: torch.Generator
    ) -> Tensor:
        """Probes on the ellipsoid, and on the faces nearest to it."""
        direction = torch.randn(count, len(L), generator=generator, dtype=torch.float64)
        e = torch.linalg.solve_triangular(L, direction / direction.norm(dim=1, keepdim=True), upper=False, left=False)
        z = terrain.domain.at(e * terrain.units)
        z = terrain.domain.move(z, torch.zeros_like(e))
        z = z.where(terrain.domain.allows(z)[:, None], terrain.domain.at(e * terrain.units / 100))
        return torch.cat([terrain.on_faces(z[: count // 3], generator), interior(z)])[:count]


class _Form:
    def __init__(self, domain: Domain, survey: Survey) -> None:
        self.domain, self.units = domain, survey.spread
        ratio = domain.scale / survey.spread
        self.A = ratio[:, None] * survey.simulator.A / ratio / survey.simulator.slowest
        parts = terms(domain, survey)
        values, rates = tangents(self._terms(parts.z), parts.rates)
        self._kernel = Kernel(parts.builder.graph([*values, *rates, parts.outflow, parts.weight]))

    def _terms(self, z: np.ndarray) -> np.ndarray:
        e, rest = coordinates(self.domain, z, chart=False)
        turn = self.units[: self.domain.system.m].square().mean().item()
        return np.append(e * (1 / self.units.numpy()), rest @ rest / (turn * len(e)))

    def conditions(self, L: Tensor, k: Tensor, probes: Tensor) -> tuple[Tensor, Tensor]:
        e, rest, de, d_rest, outflow, weight = self._kernel(probes).split([len(L), 1] * 2 + [1, 1], 1)
        y = e @ L
        V = y.square().sum(1, keepdim=True) + k * rest + 1e-300
        rate = 2 * (y * (de @ L)).sum(1, keepdim=True) + k * d_rest
        return V.log()[:, 0], (outflow + weight * rate / V)[:, 0]

    def worst_local_rate(self, L: Tensor) -> Tensor:
        """The largest h next to the target."""
        B = torch.linalg.solve_triangular(L, self.A.T @ L, upper=False)
        rate: Tensor = torch.linalg.eigvalsh(B + B.T)[-1]
        return rate

    def lyapunov(self, L: Tensor, k: float) -> Lyapunov:
        builder = Builder(self.domain.size)
        values = self._terms(builder.inputs)
        y = values[:-1] @ L.numpy()
        return Lyapunov(builder.graph([y @ y + values[-1] * k]))
