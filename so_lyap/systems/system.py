"""A body that turns as Ṙ = R x̂, ẋ = f(R, x), with its limits and its target."""

from dataclasses import dataclass, fields
from typing import Any, Self

import torch
from torch import Tensor

from so_lyap import lie
from so_lyap.graph import Graph, evaluate


@dataclass(frozen=True, eq=False)
class System:
    """All in the user's frame and units. `define` makes one from a function, and checks it."""

    name: str
    n: int
    #: (R row by row, x) -> ẋ
    dynamics: Graph
    bounds: tuple[tuple[float, float], ...]
    target_rotvec: tuple[float, ...]
    #: All of x at the target; the rates are zero.
    target_x: tuple[float, ...]
    state_names: tuple[str, ...]
    angle_limits: tuple[float, float] | None = None
    #: (R row by row, x) -> values that must stay at or below zero
    constraint: Graph | None = None
    #: Whether a half turn from the target is a limit, because f jumps there.
    half_turn_limit: bool = False

    @property
    def m(self) -> int:
        return lie.dimension(self.n)

    @property
    def d(self) -> int:
        return len(self.bounds)

    @property
    def target_R(self) -> Tensor:
        return lie.exp(torch.tensor(self.target_rotvec, dtype=torch.float64))

    def f(self, R: Tensor, x: Tensor) -> Tensor:
        return evaluate(self.dynamics, torch.cat([R.flatten(-2), x], -1))

    def to_json(self) -> dict[str, Any]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {k: v.to_json() if isinstance(v, Graph) else v for k, v in values.items()}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        limits, constraint = stored["angle_limits"], stored["constraint"]
        system = cls(
            name=str(stored["name"]),
            n=int(stored["n"]),
            dynamics=Graph.from_json(stored["dynamics"]),
            bounds=tuple((float(low), float(high)) for low, high in stored["bounds"]),
            target_rotvec=tuple(map(float, stored["target_rotvec"])),
            target_x=tuple(map(float, stored["target_x"])),
            state_names=tuple(map(str, stored["state_names"])),
            angle_limits=limits and (float(limits[0]), float(limits[1])),
            constraint=constraint and Graph.from_json(constraint),
            half_turn_limit=bool(stored["half_turn_limit"]),
        )
        sizes = {len(system.dynamics.outputs), len(system.target_x), len(system.state_names)}
        graphs = filter(None, (system.dynamics, system.constraint))
        if (
            sizes != {system.d}
            or len(system.target_rotvec) != system.m
            or any(graph.inputs != system.n**2 + system.d for graph in graphs)
        ):
            raise ValueError("the system's sizes disagree")
        return system
