"""Residual layers that stay on a sphere or a rotation group."""

import math

import torch
from torch import Tensor, nn

from so_lyap import lie
from so_lyap.resnet.spaces import Space


def with_context(x: Tensor, context: Tensor | None) -> Tensor:
    return x if context is None else torch.cat([x, context], dim=-1)


class Gain(nn.Module):
    """A learned factor for each entry."""

    def __init__(self, size: int, bound: float) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(size).uniform_(-bound, bound))

    def forward(self, x: Tensor) -> Tensor:
        return self.weight * x


class ManifoldLayer(nn.Module):
    """x ← Exp(Δt Σᵢ aᵢ σ(⟨wᵢ, x⟩ + bᵢ) Bᵢ) x, with Bᵢ = hat(generators[i]).

    The generators are by default a whole basis of so(n). `context` further inputs join x inside σ.
    """

    steps: Tensor  # Δt times the generators

    def __init__(
        self, space: Space, generators: Tensor | None = None, dt: float = 1.0, context: int = 0
    ) -> None:
        super().__init__()
        generators = space.basis() if generators is None else generators
        self.space = space
        self.register_buffer("steps", dt * generators.double())
        self.linear = nn.Linear(space.size + context, len(generators))
        self.a = Gain(len(generators), 1 / math.sqrt(space.size))

    def forward(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        u = self.a(self.linear(with_context(self.space.flatten(x), context)).sigmoid())
        return self.space.act(lie.exp(u @ self.steps.to(u)), x)


class Net(nn.Module):
    """A map `net(x, context)` of a space. Its parameters sit in `nn.Linear` and `Gain` modules."""

    space: Space
    on_manifold = True
    dt = 1.0  # the step of a layer


class ManifoldResNet(Net):
    """M manifold layers, with Δt = 1/M."""

    def __init__(
        self, space: Space, layers: int, generators: Tensor | None = None, context: int = 0
    ) -> None:
        super().__init__()
        self.space, self.dt = space, 1 / layers
        self.layers = nn.ModuleList(
            ManifoldLayer(space, generators, self.dt, context) for _ in range(layers)
        )

    def forward(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        for layer in self.layers:
            x = layer(x, context)
        # One Newton step towards the manifold removes the rounding that the layers gathered.
        cubed = x @ x.mT @ x if self.space.is_rotation else x * x.square().sum(-1, keepdim=True)
        return x + (x - cubed) / 2
