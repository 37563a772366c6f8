"""What every training method is given, and what it returns."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Literal, Protocol

from so_lyap.context import Context
from so_lyap.errors import InputError
from so_lyap.region import Lyapunov
from so_lyap.systems import System


def require_positive(group: str, settings: object, *keys: str) -> None:
    for key in keys:
        if not 0 < (value := getattr(settings, key)) < math.inf:
            raise InputError(f"{group}.{key} is {value}. Give a positive number.")


@dataclass(frozen=True)
class Model:
    #: The widths of the hidden layers of V's network.
    widths: list[int] = field(default_factory=lambda: [64, 64, 64])
    #: Whether the network sees the attitude through Log, which cuts the group at half turns.
    chart: ClassVar[bool]

    def __post_init__(self) -> None:
        if not self.widths or min(self.widths) < 1:
            raise InputError(f"model.widths is {self.widths}. Give positive widths, as in [64,64].")


class GroupModel(Model):
    chart = False


class LogModel(Model):
    chart = True


@dataclass(frozen=True)
class Dexp:
    """How training computes dExp⁻¹. The audit always uses the exact spectral mode."""

    mode: Literal["schedule", "series", "block", "spectral"] = "spectral"
    #: The series' number of even Bernoulli terms.
    terms: int = 4
    #: The share of the steps after which the schedule turns from the series to the block.
    switch_at: float = 0.8

    def __post_init__(self) -> None:
        require_positive("dexp", self, "terms")
        if not 0 <= self.switch_at <= 1:
            raise InputError(f"dexp.switch_at is {self.switch_at}. Give a share from 0 to 1.")

    def switch_step(self, steps: int) -> int | None:
        return round(self.switch_at * steps) if self.mode == "schedule" else None

    def at(self, step: int, steps: int) -> tuple[str, int]:
        """The mode and terms for `lie.dexp_inv` at this step."""
        switch = self.switch_step(steps)
        if switch is None:
            return self.mode, self.terms
        return "series" if step < switch else "block", self.terms


@dataclass(frozen=True)
class Trained:
    lyapunov: Lyapunov
    #: "step", and the terms of the loss at those steps.
    history: dict[str, list[float]]
    switch_step: int | None = None
    #: The level that the method itself would claim. Only the audit's is offered as safe.
    claimed_level: float | None = None
    #: Other Vs, with the coverage that each promises, in case the audit leaves less of the first.
    spares: Sequence[tuple[Lyapunov, float]] = ()


class Method(Protocol):
    def train(self, system: System, model: Model, dexp: Dexp, context: Context) -> Trained: ...
