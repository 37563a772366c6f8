"""The conditions that make a region right, as one number h that must be negative.

A probe is a state z followed by a face: the index of the limit that it lies on, or −1. Off the
faces h is d(log V)/dt; on one it is the outward flow. Both are divided by the flow's local speed,
so that h means the same in any units and at any time scale.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from so_lyap.graph import Builder, Graph, Scalar, Scalars, tangents
from so_lyap.roa.survey import Survey
from so_lyap.systems import Domain


@dataclass(frozen=True)
class Terms:
    """On a probe, h = outflow + weight · d(log V)/dt."""

    builder: Builder
    z: Scalars
    #: The time derivative of each input.
    rates: Scalars
    outflow: Scalar
    weight: Scalar


def terms(domain: Domain, survey: Survey) -> Terms:
    builder = Builder(domain.size + 1)
    z, face = builder.inputs[:-1], builder.inputs[-1]
    rates = builder.array([*builder.inline(domain.field, z), 0])
    velocity = np.concatenate([domain.split(z)[1][: domain.system.m], domain.split(rates)[1]])
    velocity = velocity * (1 / survey.spread.numpy())
    slowness = 1 / (survey.simulator.slowest**2 + velocity @ velocity / (2 * len(velocity))) ** 0.5
    _, outflows = tangents(builder.inline(domain.limits, z), rates)
    outflow = sum(face.apply("eq", j).apply("gate", flow) for j, flow in enumerate(outflows))
    return Terms(builder, z, rates, outflow * slowness, face.apply("lt", 0) * slowness)


def lyapunov_conditions(domain: Domain, survey: Survey, V: Graph) -> Graph:
    """A probe -> log V and h."""
    parts = terms(domain, survey)
    (value,), (rate,) = tangents(parts.builder.inline(V, parts.z), parts.rates)
    h = parts.outflow + parts.weight.apply("gate", rate / value)
    return parts.builder.graph([value.apply("log"), h])


def interior(z: Tensor) -> Tensor:
    """The states as probes on no face."""
    return torch.nn.functional.pad(z, (0, 1), value=-1)
