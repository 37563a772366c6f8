"""The networks that a manifold ResNet is compared with."""

from typing import Literal

import roma
import torch
from torch import Tensor, nn

from so_lyap.resnet.layers import Net, with_context
from so_lyap.resnet.spaces import Space

type Head = Literal["normalised", "6d", "svd"]


class NoChange(Net):
    def __init__(self, space: Space) -> None:
        super().__init__()
        self.space = space

    def forward(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        return x


class ClassicalResNet(Net):
    """x ← x + Δt A σ(W x + b) on the flattened state; if `projected`, then the nearest point."""

    def __init__(self, space: Space, layers: int, context: int, projected: bool) -> None:
        super().__init__()
        self.space, self.on_manifold, self.dt = space, projected, 1 / layers
        d = space.size
        self.layers = nn.ModuleList(
            nn.Sequential(nn.Linear(d + context, d), nn.Sigmoid(), nn.Linear(d, d, bias=False))
            for _ in range(layers)
        )

    def forward(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        flat = self.space.flatten(x)
        for layer in self.layers:
            flat = torch.add(flat, layer(with_context(flat, context)), alpha=self.dt)
        x = flat.reshape(x.shape)
        return self.space.project(x) if self.on_manifold else x


class Mlp(Net):
    """Two hidden layers, a skip connection, and a head that ends on the manifold.

    The width is the one whose parameter count is nearest to `parameters`.
    """

    def __init__(self, space: Space, parameters: int, context: int, head: Head) -> None:
        super().__init__()
        self.space, self.head = space, head
        quaternion = head == "normalised" and space.is_rotation
        inputs, outputs = (
            space.size + context,
            4 if quaternion else 6 if head == "6d" else space.size,
        )

        def count(width: int) -> int:
            return (inputs + 1) * width + (width + 1) * (width + outputs)

        width = min(range(1, 1000), key=lambda width: abs(count(width) - parameters))
        self.body = nn.Sequential(
            nn.Linear(inputs, width),
            nn.Sigmoid(),
            nn.Linear(width, width),
            nn.Sigmoid(),
            nn.Linear(width, outputs),
        )

    def forward(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        y = self.body(with_context(self.space.flatten(x), context))
        if self.head == "6d":
            return roma.special_gramschmidt(x[..., :2] + y.unflatten(-1, (3, 2)))
        if self.head == "normalised" and self.space.is_rotation:
            quaternion = roma.quat_normalize(y + y.new_tensor([0, 0, 0, 1]))
            return roma.unitquat_to_rotmat(quaternion) @ x
        return self.space.project(x + y.reshape(x.shape))
