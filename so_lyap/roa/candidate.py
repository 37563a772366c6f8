"""The default method's form of V: log V = log(q/(q + 0.3)) + N(features).

q is a Lyapunov function of the linearisation, so V is right at the target whatever N is.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from so_lyap.graph import Builder, Kernel, Network, Scalar, Scalars, tangents
from so_lyap.region import Lyapunov
from so_lyap.roa.conditions import terms
from so_lyap.roa.survey import Survey
from so_lyap.systems import Domain
from so_lyap.systems.linearisation import solve_lyapunov


def coordinates(domain: Domain, z: Scalars, chart: bool) -> tuple[Scalars, Scalars]:
    """The offset from the target to first order, and terms that vanish only at its attitude."""
    a, x = domain.split(z)
    angle, rest = domain.cover.error(a)
    if chart:
        angle, rest = z[0].builder.log(domain.cover.matrix(a)), rest[:0]
    return np.concatenate([angle, x - domain.system.target_x]), rest


def local_shape(survey: Survey) -> Tensor:
    """P, for offsets in units of the spread, along which zᵀPz decays at the slowest mode's rate."""
    A = survey.linearisation
    P = solve_lyapunov(A + survey.simulator.slowest / 2 * torch.eye(len(A), dtype=A.dtype))
    return P / P.trace()


def quadratic(survey: Survey, offset: Scalars, rest: Scalars, P: Tensor) -> Scalar:
    root = offset @ (torch.linalg.cholesky(P) / survey.spread[:, None]).numpy()
    m = survey.domain.system.m
    q: Scalar = root @ root + rest @ rest * (P.diag() / survey.spread**2)[:m].mean().item()
    return q


class Candidate:
    """`typical` are states of the true region, on which the features are standardised."""

    def __init__(self, domain: Domain, survey: Survey, typical: Tensor, chart: bool) -> None:
        self.domain, self.survey, self.chart = domain, survey, chart
        builder = Builder(domain.size)
        z = builder.inputs
        a, _ = domain.split(z)
        offset, rest = coordinates(domain, z, chart)
        q = quadratic(survey, offset, rest, local_shape(survey) * 4)
        if chart:
            features = [*offset]
        elif domain.cover.sheets == 2:
            features = [
                *a,
                *np.outer(a, a)[np.triu_indices(len(a))][1:],
                *offset[domain.system.m :],
            ]
        else:
            features = [*a, *offset[domain.system.m :]]
        deviation, mean = torch.std_mean(Kernel(builder.graph(features))(typical), 0)
        standard = (np.array(features) - mean.numpy()) * (1 / deviation.clamp(min=1e-300)).numpy()
        self._front = builder.graph([q / (q + 0.3), *standard[(deviation > 0).numpy()]])
        self.features = len(self._front.outputs) - 1
        #: The scalar operations that a state's features take.
        self.operations = len(self._front.nodes)
        self._kernels: dict[tuple[str, int], Kernel] = {}

    def lyapunov(self, network: Network) -> Lyapunov:
        builder = Builder(self.domain.size)
        base, *features = builder.inline(self._front, builder.inputs)
        (N,) = builder.block("network", features, network)
        return Lyapunov(builder.graph([base * N.apply("exp")]), self.chart)

    def conditions(
        self, network: Network, probes: Tensor, dexp: tuple[str, int] = ("spectral", 1)
    ) -> tuple[Tensor, Tensor]:
        """log V and h, on the CPU, differentiable in the probes and in the weights."""
        return self.finish(network, self.front(probes, dexp))

    def front(self, probes: Tensor, dexp: tuple[str, int]) -> Tensor:
        """The part of `conditions` that needs no weights."""
        return self._kernel(dexp)(probes)

    def finish(self, network: Network, front: Tensor) -> tuple[Tensor, Tensor]:
        sizes = [self.features] * 2 + [1] * 3
        u, du, base, drift, weight = front.to(network.weights[0]).split(sizes, 1)
        N, rate = network.tangent(u, du)
        return (base + N)[:, 0].cpu(), drift.addcmul(weight, rate)[:, 0].cpu()

    def _kernel(self, dexp: tuple[str, int]) -> Kernel:
        if dexp not in self._kernels:
            parts = terms(self.domain, self.survey)
            values, rates = tangents(parts.builder.inline(self._front, parts.z), parts.rates, dexp)
            base = values[0].apply("max", 1e-30)
            drift = parts.outflow + parts.weight * rates[0] / base
            outputs = [*values[1:], *rates[1:], base.apply("log"), drift, parts.weight]
            self._kernels[dexp] = Kernel(parts.builder.graph(outputs))
        return self._kernels[dexp]


def initial_layers(sizes: Sequence[int], generator: torch.Generator) -> list[Tensor]:
    """One member's layers, shape (1, out, in + 1), with the biases as the last column."""
    return [
        (torch.rand(1, wide, narrow + 1, generator=generator) * 2 - 1) * narrow**-0.5
        for narrow, wide in pairwise(sizes)
    ]


def as_network(layers: Sequence[Tensor], activation: str) -> Network:
    weights = tuple(layer[..., :-1].clone() for layer in layers)
    return Network(weights, tuple(layer[..., -1].clone() for layer in layers), activation)
