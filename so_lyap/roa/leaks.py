"""Where the flow leaves the limits. That depends on no V, so it is found once."""

import torch
from torch import Tensor

from so_lyap.graph import Kernel
from so_lyap.roa.conditions import terms
from so_lyap.roa.examples import Examples, choose
from so_lyap.roa.survey import Survey
from so_lyap.roa.swarm import Terrain


def find_leaks(
    terrain: Terrain, survey: Survey, examples: Examples, count: int, generator: torch.Generator
) -> Tensor:
    """Probes with outward flow, up to `count` of them.

    Each starts on a face beside the true region and climbs until the flow turns outward. So most
    end where it just grazes, even if that is only along an edge of the box.
    """
    parts = terms(terrain.domain, survey)
    outflow = Kernel(parts.builder.graph([parts.outflow]))
    probes = terrain.on_faces(choose(examples.converging, count, generator), generator)
    velocity = probes.new_zeros(len(probes), terrain.domain.dimension)
    leaks = []
    for step in range(40):
        point = probes.detach().requires_grad_()
        with torch.enable_grad():
            flow = outflow(point)
            (gradient,) = torch.autograd.grad(flow.sum(), point)
        inward = flow[:, 0] < 0
        leaks.append(probes[flow[:, 0] >= 0])
        probes, gradient, velocity = probes[inward], gradient[inward], velocity[inward]
        length = probes.new_full([len(probes), 1], 0.05 + 0.005 * step)
        probes = terrain.ascend(probes, gradient, velocity, length)
    return torch.cat(leaks)
