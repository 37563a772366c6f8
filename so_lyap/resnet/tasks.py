"""The paper's two maps, written for any n."""

import torch
from torch import Tensor

from so_lyap import lie
from so_lyap.context import Context
from so_lyap.resnet.samples import Dataset, Samples
from so_lyap.resnet.spaces import Space

VALIDATION_SHARE = 0.1


def true_map(space: Space, x: Tensor) -> Tensor:
    """On the sphere, the flow of ẋ = x₂B₁x + xₙBₘx over time 1.

    On SO(n), the flow of Ẋ = (tr X² + n)(B₁ + … + Bₘ)X over time 0.1.
    """
    B = lie.hat(space.basis().to(x))
    total = B.sum(0)

    def field(x: Tensor) -> Tensor:
        if space.is_rotation:
            return ((x * x.mT).sum((1, 2), keepdim=True) + space.n) * (total @ x)
        return x[:, 1:2] * (x @ B[0].T) + x[:, -1:] * (x @ B[-1].T)

    steps = 4 * space.n**2  # Runge-Kutta's error is then about 1e-8
    h = (0.1 if space.is_rotation else 1.0) / steps
    for _ in range(steps):
        k1 = field(x)
        k2 = field(x + h / 2 * k1)
        k3 = field(x + h / 2 * k2)
        k4 = field(x + h * k3)
        x = x + h / 6 * (k1 + 2 * (k2 + k3) + k4)
    return space.project(x)


def paper_dataset(space: Space, train: int, test: int, context: Context) -> Dataset:
    """Uniform inputs with their images. The test set does not depend on the training size."""

    def draw(count: int, purpose: str) -> Samples:
        x = space.sample(count, context.generator(purpose))
        y = torch.cat([true_map(space, chunk) for chunk in x.split(8192)])
        return Samples(x, y, x.new_empty(count, 0))

    held_out = max(1, round(VALIDATION_SHARE * train))
    return Dataset(draw(train, "training inputs"), train - held_out, draw(test, "test inputs"))
