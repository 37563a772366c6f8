"""The whole test of a state, from the user's R and x to the verdict, as one portable graph."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from so_lyap.export.portable import PortableBuilder, choose, spinor
from so_lyap.export.rounding import UNIT, upper_bounds
from so_lyap.graph import Graph, Scalars
from so_lyap.graph.lowering import determinant
from so_lyap.region import Region
from so_lyap.systems import Domain

#: V must be this share below the level, which is far more than rounding can move it.
MARGIN = 1e-6
# A shade stricter than `Region.contains` is about what counts as a rotation.
_ROTATION_DEFECT = 0.999e-3


@dataclass(frozen=True)
class Monitor:
    region: Region
    proved: bool = False

    @property
    def level(self) -> float:
        return (self.region.proved_level if self.proved else self.region.level) or 0.0

    @property
    def guarantee(self) -> str:
        return "none" if not self.level else "proved" if self.proved else "tested"

    @property
    def facts(self) -> dict[str, Any]:
        """What a reader of the exported file needs to know."""
        system = self.region.system
        return {
            "system": system.name,
            "guarantee": self.guarantee,
            "level": self.level,
            "n": system.n,
            "states": system.state_names,
            "bounds": system.bounds,
            "angle_limits": system.angle_limits,
            "target_rotvec": system.target_rotvec,
            "target_x": system.target_x,
            "limits": self.region.sublevels(self.proved).domain.limit_names,
        }

    @cached_property
    def graph(self) -> Graph:
        """(R row by row, x) -> V, whether the state is allowed, and whether it is inside.

        Each verdict is a product of comparisons that must hold, so a NaN anywhere gives 0.
        """
        system, sublevels = self.region.system, self.region.sublevels(self.proved)
        domain, n = sublevels.domain, system.n
        builder = PortableBuilder(n * n + system.d)
        R, x = builder.inputs[: n * n].reshape(n, n), builder.inputs[n * n :]
        a = _lift(domain, system.target_R.numpy().T @ R)
        z = np.concatenate([a, x])

        (V,) = builder.inline(sublevels.least, z)
        limits = upper_bounds(domain.limits, [n * UNIT] * len(a) + [0] * system.d)
        checks = [g.apply("le", 0) for g in builder.inline(limits, z)]
        if domain.cover.sheets == 2:
            defects = domain.arguments(z)[: n * n] - R.ravel()
        else:
            defects = (R.T @ R - np.eye(n)).ravel()
            checks.append(builder.apply("lt", 0, determinant(R)))
        checks += [defect.apply("abs").apply("lt", _ROTATION_DEFECT) for defect in defects]
        allowed = math.prod(checks)
        below = V.apply("lt", self.level * (1 - MARGIN)) if self.level else 0
        return builder.graph([V, allowed, allowed * below])


def _lift(domain: Domain, E: Scalars) -> Scalars:
    if domain.cover.sheets == 1:
        return E.ravel()
    a = spinor(E)
    if domain.hemisphere is None:
        return a
    return choose((a @ domain.hemisphere.numpy()).apply("lt", 0), -a, a)
