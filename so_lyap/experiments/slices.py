"""Evaluates V and simulates the truth on planes through the state space, for the figures."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import interpolate, max_pool2d

from so_lyap import lie
from so_lyap.errors import InputError
from so_lyap.graph import Kernel
from so_lyap.plots.region import Slice
from so_lyap.region import Region
from so_lyap.systems import Domain, Simulator, System

type Window = tuple[float, float]

MOST_PLANES = 12
POINTS = 201
# The truth is simulated on the points of the first stride, then on those of each finer one near
# its boundary. Each key is the most operations for one trajectory in each plane.
STRIDES = {1e5: (4, 2, 1), 5e5: (8, 4, 2), math.inf: (20, 10, 5)}


class Coordinate(NamedTuple):
    name: str
    label: str
    low: float
    high: float
    target: float


def coordinates(system: System) -> list[Coordinate]:
    """The attitude, then x. For n = 2 the attitude is the angle, else a turn from the target."""
    if system.n == 2:
        (target,) = system.target_rotvec
        limits = system.angle_limits or (target - math.pi, target + math.pi)
        attitude = [Coordinate("angle", "angle (rad)", *limits, target)]
    else:
        unit = "rad from the target" if any(system.target_rotvec) else "rad"
        names = [f"r{axis}" for axis in ("xyz" if system.n == 3 else range(1, system.m + 1))]
        attitude = [Coordinate(r, f"attitude {r} ({unit})", -math.pi, math.pi, 0) for r in names]
    return attitude + [
        Coordinate(name, f"rate {name} (rad/s)" if k < system.m else name, *bounds, target)
        for k, (name, bounds, target) in enumerate(
            zip(system.state_names, system.bounds, system.target_x, strict=True)
        )
    ]


def compute_slices(
    region: Region, planes: Sequence[str] = (), at: Mapping[str, float] | None = None
) -> list[Slice]:
    """`planes` are pairs of names such as "rx,wx". Other coordinates are `at`, or at the target."""
    system = region.system
    axes = coordinates(system)
    base = _base(system, at or {})
    pairs = [_pair(axes, text) for text in planes] or _default_pairs(system)
    if len(pairs) > MOST_PLANES:
        raise InputError(f"{len(pairs)} slices do not fit a figure. Ask for up to {MOST_PLANES}.")
    whole = [_Plane(axes, pair, base, [axes[k][2:4] for k in pair]) for pair in pairs]
    chosen = [_zoomed(region, plane) for plane in whole]
    if system.n == 2 and len(whole) == 1 and chosen[0] is not whole[0]:
        chosen.insert(0, whole[0])
    simulator = Simulator(Domain(system))
    points = torch.stack([plane.grid(*plane.ticks()) for plane in chosen])
    value = _values(region, points)
    proved = _values(region, points, True) / region.proved_level if region.proved_level else None
    inside = value < region.level
    recovers = _truth(simulator, points, inside)
    # Projected onto other planes, a trajectory that fails would seem to cross the region.
    counts = [3 * (abs(plane.pair[0] - plane.pair[1]) == system.m) for plane in chosen]
    counts = [6] * len(chosen) if len(axes) == 2 else counts
    starts = list(map(_starts, inside, recovers, value.isfinite(), counts, strict=True))
    origins = torch.cat([grid[*cells] for grid, cells in zip(points, starts, strict=True)])
    paths = iter(_follow(simulator, origins))
    return [
        Slice(
            x=plane.ticks()[0].numpy(),
            y=plane.ticks()[1].numpy(),
            labels=(axes[plane.pair[0]].label, axes[plane.pair[1]].label),
            title=plane.title(inside[k], recovers[k], value[k].isfinite()),
            value=value[k].numpy(),
            level=region.level,
            recovers=recovers[k].numpy(),
            trajectories=[
                (next(paths)[:, plane.pair].numpy(), fate)
                for fate in recovers[k][*starts[k]].tolist()
            ],
            projected=len(axes) > 2,
            proved=None if proved is None else proved[k].numpy(),
        )
        for k, plane in enumerate(chosen)
    ]


@dataclass(frozen=True)
class _Plane:
    axes: list[Coordinate]
    pair: tuple[int, int]
    base: Tensor
    windows: Sequence[Window]

    def ticks(self) -> list[Tensor]:
        # A hair inside the window, so that rounding leaves no edge outside the limits.
        share = torch.linspace(1e-9, 1 - 1e-9, POINTS, dtype=torch.float64)
        return [low + share * (high - low) for low, high in self.windows]

    def grid(self, x: Tensor, y: Tensor) -> Tensor:
        points = self.base.repeat(len(y), len(x), 1)
        points[..., self.pair[0]], points[..., self.pair[1]] = x, y[:, None]
        return points

    def title(self, inside: Tensor, recovers: Tensor, allowed: Tensor) -> str:
        others = [(axis, self.base[k]) for k, axis in enumerate(self.axes) if k not in self.pair]
        parts = [f"{axis.name} = {value:.4g}" for axis, value in others if value != axis.target]
        if len(parts) < len(others):
            parts.append("others at the target")
        zoomed = any(w != self.axes[k][2:4] for k, w in zip(self.pair, self.windows, strict=True))
        # What a reader could not tell from a panel that has no contour.
        summaries = {"none recover": ~recovers, "all inside": inside, "all recover": recovers}
        alike = [text for text, grid in summaries.items() if grid[allowed].all()]
        return ", ".join(parts + ["zoomed"] * zoomed + alike[:1])


def _index(axes: list[Coordinate], name: str) -> int:
    names = [axis.name for axis in axes]
    try:
        return [known.casefold() for known in names].index(name.strip().casefold())
    except ValueError:
        raise InputError(f"{name!r} is not a coordinate. Use {', '.join(names)}.") from None


def _pair(axes: list[Coordinate], text: str) -> tuple[int, int]:
    match [_index(axes, name) for name in text.split(",")]:
        case [first, second] if first != second:
            return first, second
    example = f"{axes[0].name},{axes[-1].name}"
    raise InputError(f"A slice is two different coordinates, such as {example}; got {text!r}.")


def _base(system: System, at: Mapping[str, float]) -> Tensor:
    axes, base = coordinates(system), _target(system)
    for name, value in at.items():
        k = _index(axes, name)
        low, high = axes[k].low, axes[k].high
        if not low <= value <= high:
            raise InputError(f"{name}={value:g} is out of range. Keep within {low:g} to {high:g}.")
        base[k] = value
    return base


def _default_pairs(system: System) -> list[tuple[int, int]]:
    m, has_extra = system.m, system.d > system.m
    if m == 1:
        return [(0, 1), (0, 2), (1, 2)] if has_extra else [(0, 1)]
    own_rate = [(k, m + k) for k in (0, m // 2, m - 1)]
    return [*own_rate, (0, 1), (m, m + 1), (0, 2 * m) if has_extra else (m, 2 * m - 1)]


def _zoomed(region: Region, plane: _Plane) -> _Plane:
    """Narrows each axis along which the region would be a sliver."""
    share = torch.cat([torch.logspace(-6, -1.2, 16), torch.linspace(0.1, 1, 10)]).double()
    x, y = (
        torch.cat([target + (low - target) * share, target + (high - target) * share])
        for *_, low, high, target in (plane.axes[k] for k in plane.pair)
    )
    points = plane.grid(x, y)
    inside = points[_values(region, points) < region.level][:, plane.pair]
    if len(inside) < 4:
        return plane
    windows = []
    for (low, high), first, last in zip(
        plane.windows, inside.amin(0).tolist(), inside.amax(0).tolist(), strict=True
    ):
        room = 1.5 * (last - first)
        small = 0 < last - first < (high - low) / 10
        windows.append((max(low, first - room), min(high, last + room)) if small else (low, high))
    return (
        plane if windows == plane.windows else _Plane(plane.axes, plane.pair, plane.base, windows)
    )


def _target(system: System) -> Tensor:
    return torch.tensor([axis.target for axis in coordinates(system)], dtype=torch.float64)


def _states(domain: Domain, points: Tensor) -> Tensor:
    return domain.at(points - _target(domain.system))


def _values(region: Region, points: Tensor, proved: bool = False) -> Tensor:
    """V, or NaN outside the limits."""
    sublevels = region.sublevels(proved)
    values = []
    for part in points.flatten(0, -2).split(POINTS**2):
        z = _states(sublevels.domain, part)
        values.append(sublevels.value(z, torch.float32).where(sublevels.domain.allows(z), math.nan))
    return torch.cat(values).reshape(points.shape[:-1])


def _truth(simulator: Simulator, points: Tensor, inside: Tensor) -> Tensor:
    """Which points (planes, rows, columns) recover. `inside` only points at places to look."""
    work = len(points) * simulator.mean_steps * len(simulator.domain.field.nodes)
    strides = next(strides for most, strides in STRIDES.items() if work <= most)
    share = torch.full((len(points), 1, 1), 0.5)
    simulated = torch.zeros_like(inside)
    for stride in strides:
        level = (slice(None), slice(None, None, stride), slice(None, None, stride))
        share = _resized(share, inside[level].shape[-1])
        unsure = ((share - 0.5).abs() < 0.49) | (inside[level] & (share < 0.5))
        todo = (max_pool2d(unsure.float(), 3, 1, 1) > 0) & ~simulated[level]
        fates = simulator.run(_states(simulator.domain, points[level][todo]))
        share[todo] = fates.converged.float()
        simulated[level] |= todo
    return _resized(share, POINTS) > 0.5


def _resized(grids: Tensor, size: int) -> Tensor:
    return interpolate(grids[None], size, mode="bilinear", align_corners=True)[0]


def _starts(inside: Tensor, recovers: Tensor, allowed: Tensor, count: int) -> Tensor:
    """Rows and columns of well-spread points, some in the region and some that fail."""
    chosen = [torch.full((2,), POINTS // 2)]
    for grid in (inside if inside.any() else recovers, allowed & ~recovers):
        cells = (grid[12:-12:4, 12:-12:4]).nonzero() * 4 + 12
        for _ in range(min(count, len(cells))):
            distance = torch.cdist(cells.float(), torch.stack(chosen).float()).amin(1)
            chosen.append(cells[distance.argmax()])
    return torch.stack(chosen)[1:].T


def _follow(simulator: Simulator, starts: Tensor) -> list[Tensor]:
    """Each start's trajectory in coordinates, with NaN where it passes through a half turn."""
    domain, system = simulator.domain, simulator.domain.system
    steps: list[tuple[Tensor, Tensor, Tensor]] = []
    fates = simulator.run(_states(domain, starts), lambda *step: steps.append(step))
    if not steps:
        return list(starts[:, None])
    owners, times, states = map(torch.cat, zip(*steps, strict=True))
    velocities, target = Kernel(domain.field)(states), _target(system)
    # The simulation stops near the target, where the linearisation can finish the curve.
    waits = torch.linspace(0, 2, 60, dtype=torch.float64)[:, None, None] ** 2 / simulator.slowest
    approach = domain.scale[:, None] * torch.linalg.matrix_exp(waits * simulator.A) / domain.scale
    paths = []
    for k, start in enumerate(starts):
        t, z, dz = (values[owners == k] for values in (times, states, velocities))
        R, x = domain.decode(_between_steps(t, z, dz))
        attitude = lie.log(system.target_R.T @ R)
        if system.n == 2:
            low = coordinates(system)[0].low
            attitude = (attitude + target[0] - low) % math.tau + low
        path = torch.cat([start[None], torch.cat([attitude, x], 1)])
        if fates.converged[k]:
            path = torch.cat([path, target + approach @ (path[-1] - target)])
        elif len(t):  # The last step, which may cross a limit, is not observed.
            path = torch.cat([path, path[-1:] + (fates.time[k] - t[-1]) * domain.velocity(z[-1:])])
        path[1:][path[:, : system.m].diff(dim=0).norm(dim=1) > 3] = math.nan
        paths.append(path)
    return paths


def _between_steps(t: Tensor, z: Tensor, dz: Tensor) -> Tensor:
    """A few states along Hermite's cubic for each of the integrator's steps."""
    s = torch.linspace(0, 1, 5, dtype=torch.float64)[:, None]
    h, move = t.diff()[:, None, None], z.diff(dim=0)[:, None]
    bend = (1 - s) * (h * dz[:-1, None] - move) + s * (move - h * dz[1:, None])
    return (z[:-1, None] + s * move + s * (1 - s) * bend).flatten(0, 1)
