"""How much of the allowed states, and of the true region, a region holds."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from so_lyap.roa.survey import Survey

type Interval = tuple[float, float]


@dataclass(frozen=True)
class Volume:
    """Shares under Haar measure × uniform, with 95% confidence intervals."""

    volume_fraction: float
    true_fraction: float
    coverage: float
    volume_interval: Interval
    true_interval: Interval
    coverage_interval: Interval


@dataclass(frozen=True)
class Census:
    """A weighted sample of the allowed states, and the fate of each."""

    z: Tensor
    weights: Tensor
    converged: Tensor

    def volume(self, inside: Tensor) -> Volume:
        true = self.weights[self.converged].sum().item()
        held = self.weights[inside].sum().item()
        coverage = held / true if held else 0.0
        return Volume(
            min(held, 1),
            min(true, 1),
            coverage,
            _total_interval(self.weights * inside),
            _total_interval(self.weights * self.converged),
            _wilson(coverage, _effective_size(self.weights[self.converged])),
        )


def take_census(survey: Survey, samples: int, generator: torch.Generator) -> Census:
    """Simulates enough draws for `samples` of them to converge, or as many as is affordable."""
    draws = int(samples / max(survey.success, 0.05))
    z, weights = survey.draw(survey.affordable(draws), generator)
    return Census(z, weights, survey.simulator.run(z).converged)


def _effective_size(weights: Tensor) -> float:
    return (weights.sum() ** 2 / weights.square().sum()).nan_to_num(1).item()


def _total_interval(weights: Tensor) -> Interval:
    total = min(weights.sum().item(), 1)
    if not 0 < total < 1:
        return _wilson(total, len(weights))
    # The size of a uniform sample that would give the same variance.
    variance = (weights.square().sum().item() - total**2 / len(weights)) or 1e-300
    return _wilson(total, abs(total * (1 - total) / variance))


def _wilson(share: float, size: float) -> Interval:
    share, pull = min(share, 1), 1.96**2 / size
    half = math.sqrt(pull * share * (1 - share) + pull**2 / 4)
    low, high = ((share + pull / 2 + sign * half) / (1 + pull) for sign in (-1, 1))
    return min(max(low, 0), share), max(min(high, 1), share)
