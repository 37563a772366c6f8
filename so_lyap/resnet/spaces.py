"""The two kinds of manifold: spheres and rotation groups. SO(n) acts on each from the left."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import roma
import torch
from torch import Tensor
from torch.linalg import vector_norm

from so_lyap import lie


@dataclass(frozen=True)
class Space(ABC):
    n: int
    is_rotation: ClassVar[bool]

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.n, self.n) if self.is_rotation else (self.n,)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def dimension(self) -> int:
        return lie.dimension(self.n) if self.is_rotation else self.n - 1

    def flatten(self, x: Tensor) -> Tensor:
        return x.flatten(-len(self.shape))

    def basis(self) -> Tensor:
        """The coordinates of B₁, B₂, ..., which for n = 3 are e_z, e_y, e_x."""
        return torch.eye(lie.dimension(self.n), dtype=torch.float64).flip(0)

    def defect(self, x: Tensor) -> Tensor:
        """The Euclidean or Frobenius distance from the manifold."""
        return vector_norm(self.flatten(x - self.project(x)), dim=-1)

    @abstractmethod
    def sample(self, count: int, generator: torch.Generator) -> Tensor:
        """Uniform points, in float64."""

    @abstractmethod
    def project(self, x: Tensor) -> Tensor:
        """The nearest point of the manifold."""

    @abstractmethod
    def tangents(self, x: Tensor) -> Tensor:
        """An orthonormal basis of each tangent space, shape (batch, dimension, size)."""

    @abstractmethod
    def turn(self, a: Tensor, b: Tensor) -> Tensor:
        """The coordinates w of the shortest turn with exp(w) a = b."""

    @abstractmethod
    def act(self, Q: Tensor, x: Tensor) -> Tensor:
        """The points x, turned by the rotations Q."""

    def angle(self, a: Tensor, b: Tensor) -> Tensor:
        """The angle between two points, in radians."""
        return vector_norm(self.turn(a, b), dim=-1)


class Sphere(Space):
    """The unit vectors of Rⁿ."""

    is_rotation = False

    def sample(self, count: int, generator: torch.Generator) -> Tensor:
        return self.project(torch.randn(count, self.n, generator=generator, dtype=torch.float64))

    def project(self, x: Tensor) -> Tensor:
        return x / vector_norm(x, dim=-1, keepdim=True)

    def tangents(self, x: Tensor) -> Tensor:
        # The other rows of the Householder reflection that takes x to the first axis.
        v = x.clone()
        v[:, 0] += torch.where(x[:, 0] < 0, -1.0, 1.0)
        v = self.project(v)
        return torch.eye(self.n).to(x)[1:] - 2 * v[:, 1:, None] * v[:, None]

    def turn(self, a: Tensor, b: Tensor) -> Tensor:
        plane = 2 * lie.vee(b[..., :, None] * a[..., None, :])
        sine = vector_norm(plane, dim=-1, keepdim=True)
        return plane * self.angle(a, b)[..., None] / sine.clamp(min=1e-30)

    def angle(self, a: Tensor, b: Tensor) -> Tensor:
        return 2 * torch.atan2(vector_norm(a - b, dim=-1), vector_norm(a + b, dim=-1))

    def act(self, Q: Tensor, x: Tensor) -> Tensor:
        return (Q * x[..., None, :]).sum(-1)


class Rotations(Space):
    """The group SO(n)."""

    is_rotation = True

    def sample(self, count: int, generator: torch.Generator) -> Tensor:
        return lie.sample_haar(count, self.n, generator)

    def project(self, x: Tensor) -> Tensor:
        return roma.special_procrustes(x) if x.numel() else x

    def tangents(self, x: Tensor) -> Tensor:
        return (lie.hat(self.basis().to(x)) @ x[:, None]).flatten(-2) / math.sqrt(2)

    def turn(self, a: Tensor, b: Tensor) -> Tensor:
        return lie.log(b @ a.mT)

    def act(self, Q: Tensor, x: Tensor) -> Tensor:
        return Q @ x
