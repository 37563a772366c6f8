"""The choices of network. Each is a dataclass whose fields are its config keys."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal

import torch

from so_lyap import lie
from so_lyap.errors import InputError
from so_lyap.resnet.baselines import ClassicalResNet, Head, Mlp, NoChange
from so_lyap.resnet.layers import ManifoldResNet, Net
from so_lyap.resnet.spaces import Space


@dataclass(frozen=True)
class Setting:
    """What a network must know of its task."""

    space: Space
    features: int = 0  # inputs beyond the state
    paper_task: bool = False
    turn: float = 1.0  # the size of a generator, in radians


@dataclass(frozen=True)
class Model(ABC):
    kind: ClassVar[str]

    @abstractmethod
    def build(self, setting: Setting) -> Net: ...


@dataclass(frozen=True)
class Layered(Model):
    layers: int | None = None

    def __post_init__(self) -> None:
        if self.layers is not None and self.layers < 1:
            raise InputError(f"model.layers is {self.layers}, but must be at least 1.")

    def depth(self, space: Space) -> int:
        """By default the paper's deepest manifold net."""
        return self.layers or (20 if space.is_rotation else 8)


@dataclass(frozen=True)
class ManifoldModel(Layered):
    kind = "manifold"
    generators: Literal["auto", "all"] | list[list[float]] = "auto"

    def build(self, setting: Setting) -> Net:
        space = setting.space
        if self.generators == "auto":
            generators = _usual_generators(setting)
        elif self.generators == "all":
            generators = space.basis()
        elif {len(row) for row in self.generators} == {lie.dimension(space.n)}:
            generators = torch.tensor(self.generators, dtype=torch.float64)
        else:
            raise InputError(
                f"model.generators must be a list of lists of {lie.dimension(space.n)} numbers: "
                f"each generator's coordinates in so({space.n})."
            )
        return ManifoldResNet(space, self.depth(space), setting.turn * generators, setting.features)


@dataclass(frozen=True)
class ClassicalModel(Layered):
    kind = "classical"
    projected: bool = False

    def build(self, setting: Setting) -> Net:
        return ClassicalResNet(setting.space, self.layers or 4, setting.features, self.projected)


@dataclass(frozen=True)
class MlpModel(Layered):
    """As many parameters as the manifold net with `layers` layers."""

    kind = "mlp"
    head: Head = "normalised"

    def build(self, setting: Setting) -> Net:
        space = setting.space
        heads = ["normalised"]
        if space.is_rotation:
            heads = ["normalised", "6d", "svd"] if space.n == 3 else ["svd"]
        if self.head not in heads:
            choices = " or ".join(f"model=mlp_{head}" for head in heads)
            raise InputError(f"The {self.head} head does not fit this manifold. Use {choices}.")
        per_layer = len(_usual_generators(setting)) * (space.size + setting.features + 2)
        return Mlp(space, self.depth(space) * per_layer, setting.features, self.head)


@dataclass(frozen=True)
class NoChangeModel(Model):
    kind = "no_change"

    def build(self, setting: Setting) -> Net:
        return NoChange(setting.space)


MODELS: dict[str, type[Model]] = {
    "manifold": ManifoldModel,
    "classical": ClassicalModel,
    "mlp": MlpModel,
    "no_change": NoChangeModel,
}


def _usual_generators(setting: Setting) -> torch.Tensor:
    """The paper's n − 1 for its sphere, and else a whole basis.

    Those n − 1 all move a point with x₁ = 0 along the same line, which suits real data badly.
    """
    space = setting.space
    fewest = setting.paper_task and not space.is_rotation
    return space.basis()[: space.n - 1] if fewest else space.basis()
