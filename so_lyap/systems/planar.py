"""Planar benchmarks from the literature on neural Lyapunov functions, with θ = Log R."""

import math
from dataclasses import dataclass, field

import torch
from torch import Tensor

from so_lyap import lie
from so_lyap.systems.definition import define
from so_lyap.systems.system import System


@dataclass(frozen=True)
class VanDerPol:
    """The oscillator in reversed time, so that its limit cycle bounds the region."""

    mu: float = 1.0
    angle_limits: tuple[float, float] = (-2.5, 2.5)
    bounds: list[list[float]] = field(default_factory=lambda: [[-3.5, 3.5]])

    def f(self, R: Tensor, x: Tensor) -> Tensor:
        theta = lie.log(R)
        return -theta - self.mu * (1 - theta**2) * x

    def build(self, name: str) -> System:
        return define(name, 2, self.f, self.bounds, angle_limits=self.angle_limits)


@dataclass(frozen=True)
class TwoMachine:
    """The swing equation of two generators that run `delta` apart."""

    damping: float = 0.5
    delta: float = math.pi / 3
    angle_limits: tuple[float, float] = (-2.0, 3.0)
    bounds: list[list[float]] = field(default_factory=lambda: [[-3.0, 1.5]])

    def f(self, R: Tensor, x: Tensor) -> Tensor:
        return -self.damping * x - torch.sin(lie.log(R) + self.delta) + math.sin(self.delta)

    def build(self, name: str) -> System:
        return define(name, 2, self.f, self.bounds, angle_limits=self.angle_limits)
