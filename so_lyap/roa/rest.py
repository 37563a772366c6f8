"""The largest angle from which a region holds the body at rest, about every axis."""

import math

import torch

from so_lyap.region import Sublevels


def rest_angle(sublevels: Sublevels, level: float, generator: torch.Generator) -> float:
    """In radians, from a search over the axes. Extra states are at their targets."""
    domain, m = sublevels.domain, sublevels.domain.system.m
    if not level:
        return 0.0

    def inside(omega: torch.Tensor) -> torch.Tensor:
        z = domain.at(torch.nn.functional.pad(omega.flatten(0, -2), (0, domain.system.d)))
        return sublevels.contains(z, level).view(omega.shape[:-1])

    angle = math.pi
    axes = torch.randn(min(1024, 4**m), m, generator=generator, dtype=torch.float64)
    axes = torch.cat([axes, -axes])
    for refinement in range(8):
        axes = axes / axes.norm(dim=1, keepdim=True)
        angles = torch.linspace(0, angle, 25, dtype=torch.float64)
        # The last angle before the first outside, since the region need not be star-shaped.
        held = inside(axes[:, None] * angles[1:, None]).cumprod(1).sum(1)
        low, high = angles[held], angles[(held + 1).clamp(max=24)]
        for _ in range(10):
            middle = (low + high) / 2
            fine = inside(axes * middle[:, None])
            low, high = middle.where(fine, low), high.where(fine, middle)
        angle = high.min().item()
        worst = axes[low.argsort()[:8]].repeat(24, 1)
        noise = torch.randn(worst.shape, generator=generator) * 0.2 * 0.6**refinement
        axes = torch.cat([worst[:8], worst + noise])
    return low.min().item()
