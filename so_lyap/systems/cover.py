"""Coordinates for an attitude that need no chart.

For n = 2 and 3 they are unit spinors, which cover the group twice. On that cover the two ways
round to the target end at different points, so the thin ridge that V needs between them on the
group is a plain slope. Above that they are the matrix's entries.

Methods on `Scalars` write graphs; those on tensors act on batches.
"""

from abc import ABC, abstractmethod

import numpy as np
import torch
from torch import Tensor

from so_lyap import lie
from so_lyap.graph import Scalars
from so_lyap.graph.lowering import basis, determinant


class Cover(ABC):
    size: int
    sheets: int

    def __init__(self, n: int) -> None:
        self.n, self.m = n, lie.dimension(n)

    @abstractmethod
    def lift(self, E: Tensor) -> Tensor:
        """The coordinates of rotation matrices."""

    @abstractmethod
    def sample(self, count: int, generator: torch.Generator) -> Tensor:
        """Coordinates under Haar measure."""

    @abstractmethod
    def matrix(self, a: Scalars) -> Scalars: ...

    @abstractmethod
    def rate(self, a: Scalars, omega: Scalars) -> Scalars:
        """ȧ at the body rate omega."""

    @abstractmethod
    def normalised(self, a: Scalars) -> Scalars:
        """The nearest point of the cover, to second order in the distance from it or better."""

    @abstractmethod
    def error(self, a: Scalars) -> tuple[Scalars, Scalars]:
        """The rotation vector to first order, and the second-order rest of a − identity."""

    @abstractmethod
    def clearance(self, a: Scalars) -> Scalars:
        """The product of cos(angle/2) over the angles, which is zero at a half turn."""


class Spinors(Cover):
    sheets = 2

    def __init__(self, n: int) -> None:
        super().__init__(n)
        self.size = self.m + 1

    def lift(self, E: Tensor) -> Tensor:
        return lie.spinor(E)

    def sample(self, count: int, generator: torch.Generator) -> Tensor:
        a = torch.randn(count, self.size, generator=generator, dtype=torch.float64)
        return a / a.norm(dim=1, keepdim=True)

    def matrix(self, a: Scalars) -> Scalars:
        V = np.tensordot(a[1:], basis(self.m), 1)
        E: Scalars = np.eye(self.n) + (V * a[0] + V @ V) * 2
        return E

    def rate(self, a: Scalars, omega: Scalars) -> Scalars:
        v, half = a[1:], omega * 0.5
        turn = np.tensordot(v, basis(3), 1) @ half if self.n == 3 else 0
        return np.array([-(v @ half), *(half * a[0] + turn)])

    def normalised(self, a: Scalars) -> Scalars:
        unit: Scalars = a * (1 / (a @ a) ** 0.5)
        return unit

    def error(self, a: Scalars) -> tuple[Scalars, Scalars]:
        return a[1:] * 2, (1 - a[:1]) * 2

    def clearance(self, a: Scalars) -> Scalars:
        return a[:1]


class Matrices(Cover):
    sheets = 1

    def __init__(self, n: int) -> None:
        super().__init__(n)
        self.size = n * n

    def lift(self, E: Tensor) -> Tensor:
        return E.flatten(-2)

    def sample(self, count: int, generator: torch.Generator) -> Tensor:
        return lie.sample_haar(count, self.n, generator).flatten(1)

    def matrix(self, a: Scalars) -> Scalars:
        return a.reshape(self.n, self.n)

    def rate(self, a: Scalars, omega: Scalars) -> Scalars:
        return (self.matrix(a) @ np.tensordot(omega, basis(self.m), 1)).ravel()

    def normalised(self, a: Scalars) -> Scalars:
        E = self.matrix(a)  # one Newton–Schulz step
        return (E @ (np.eye(self.n) * 1.5 - (E.T @ E) * 0.5)).ravel()

    def error(self, a: Scalars) -> tuple[Scalars, Scalars]:
        E = self.matrix(a)
        rest = (np.eye(self.n) - (E + E.T) * 0.5) * 0.5**0.5
        return np.tensordot(basis(self.m) / 2, E), rest.ravel()

    def clearance(self, a: Scalars) -> Scalars:
        squared = determinant((self.matrix(a) + np.eye(self.n)) * 0.5)
        return np.array([squared.apply("max", 1e-30) ** 0.5])


def cover(n: int) -> Cover:
    return Spinors(n) if n <= 3 else Matrices(n)
