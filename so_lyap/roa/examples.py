"""Simulated states for training and for the falsifier to start from."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from so_lyap.roa.survey import Survey
from so_lyap.systems import Domain
from so_lyap.systems.linearisation import jacobian


def choose(z: Tensor, count: int, generator: torch.Generator) -> Tensor:
    """Rows drawn with replacement; none if there are none."""
    return z[torch.randint(len(z), [count], generator=generator)] if len(z) else z


@dataclass(frozen=True)
class Examples:
    """On the double cover, a state converges only with the sign that arrives at w = 1."""

    #: Uniform in the true region.
    converging: Tensor
    failing: Tensor
    #: States along the trajectories of each.
    converging_paths: Tensor
    failing_paths: Tensor
    #: The equilibria other than the target.
    equilibria: Tensor


def collect(survey: Survey, domain: Domain, count: int, generator: torch.Generator) -> Examples:
    """About `count` converging states, and the rest, within `domain`: the survey's, or cut."""
    simulator = survey.simulator
    draws = survey.affordable(int(count / max(survey.success, 0.1)))
    z, weights = survey.draw(min(draws, 8_000_000 // domain.size), generator)
    z = domain.fold(z)
    seen: list[tuple[Tensor, Tensor]] = []
    share = min(1, 2 * count / (len(z) * simulator.mean_steps * survey.success**0.5))
    share = min(share, 8_000_000 / (domain.size * len(z) * simulator.mean_steps))

    def observe(index: Tensor, _: Tensor, now: Tensor) -> None:
        kept = torch.randint(len(index), [int(share * len(index) + 0.5)], generator=generator)
        seen.append((index[kept], now[kept]))

    sheet = simulator.run(z, observe).sheet
    owner, path = map(torch.cat, zip(*seen, strict=True))
    converging, failing = _by_fate(domain, z, sheet)
    if weights.min() < weights.max():
        chances = weights[sheet != 0] * domain.allows(_arriving(domain, z, sheet))
        picks = torch.multinomial(chances, count, replacement=True, generator=generator)
        converging = _arriving(domain, z, sheet)[picks]
    paths = _by_fate(domain, path, sheet[owner])
    starts = torch.cat([domain.sample(512, generator), choose(paths[1], 256, generator)])
    return Examples(converging, failing, *paths, find_equilibria(domain, starts))


def _arriving(domain: Domain, z: Tensor, sheet: Tensor) -> Tensor:
    return z.where(sheet[:, None] > 0, domain.mirror(z))[sheet != 0]


def _by_fate(domain: Domain, z: Tensor, sheet: Tensor) -> tuple[Tensor, Tensor]:
    good, bad = _arriving(domain, z, sheet), z[sheet == 0]
    if domain.cover.sheets == 2:
        bad = torch.cat([bad, domain.mirror(good)])
    return good[domain.allows(good)], bad[domain.allows(bad)]


def find_equilibria(domain: Domain, z: Tensor) -> Tensor:
    """The allowed equilibria but the target that Newton's method reaches from these states."""
    z = z[: max(32, 200_000 // domain.dimension**2)].clone()
    z[:, domain.cover.size : domain.cover.size + domain.system.m] = 0
    for _ in range(30):
        A = jacobian(domain, z).nan_to_num(0, 0, 0)
        velocity = (domain.velocity(z) / domain.scale).nan_to_num(0, 0, 0)
        # Slightly damped, since equilibria may come in whole families.
        rows = A.norm(dim=2, keepdim=True).clamp(min=1e-300)
        A, residual = A / rows, velocity[..., None] / rows
        normal = A.mT @ A + 1e-10 * torch.eye(domain.dimension)
        step = -torch.linalg.solve(normal, A.mT @ residual)[..., 0]
        z = domain.move(z, step / step.norm(dim=1, keepdim=True).clamp(min=1) * domain.scale)
    still = (residual.abs().amax((1, 2)) < 1e-8) & domain.velocity(z).isfinite().all(1)
    z = z[still]
    z = torch.cat([z, domain.mirror(z)]) if domain.cover.sheets == 2 else z
    z = z[domain.allows(z) & (domain.distance(z) > 1e-5)]
    first = np.unique((z * 1e4).round().numpy() + 0, axis=0, return_index=True)[1]
    return z[first]
