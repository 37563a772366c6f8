"""Inputs with their targets, and the three sets that a fit is made and judged on."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from torch import Tensor


@dataclass(frozen=True)
class Samples:
    x: Tensor
    y: Tensor
    context: Tensor  # (samples, columns), often with no columns

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, index: slice | Tensor) -> Self:
        return type(self)(self.x[index], self.y[index], self.context[index])

    def chunks(self, size: int) -> Iterator[Self]:
        return (self[start : start + size] for start in range(0, len(self), size))

    def to(self, device: str) -> Self:
        return type(self)(self.x.to(device), self.y.to(device), self.context.to(device))


@dataclass(frozen=True)
class Dataset:
    """The first `fitted` training samples are for fitting; a method may validate on the rest."""

    train: Samples
    fitted: int
    test: Samples
