"""Time series on a manifold: the state at any time, and splits that leak nothing."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from so_lyap import lie
from so_lyap.errors import InputError
from so_lyap.resnet.spaces import Space

ENOUGH_TRACKS = 10  # to split by whole tracks


class Timeline:
    """Rows in any order, each with a time and a track number."""

    def __init__(self, space: Space, points: Tensor, times: Tensor, tracks: Tensor) -> None:
        self.space, self.points, self.times, self.tracks = space, points, times, tracks
        order = times.argsort(stable=True)
        order = order[tracks[order].argsort(stable=True)]
        steps, same = times[order].diff(), tracks[order].diff() == 0
        repeated = same & (steps == 0)
        self.repeats = int(repeated.sum())
        # Of rows that share a time, the first stands for all.
        self.order = torch.cat([order[:1], order[1:][~repeated]])
        forward = steps[same & (steps > 0)]
        self.step = float(forward.median()) if len(forward) else math.inf
        self._require_separate_tracks(order, same)

    def at(self, offset: float, longest_gap: float) -> tuple[Tensor, Tensor]:
        """The state `offset` seconds after each row, and whether the row's track has one then.

        Between two rows at most `longest_gap` apart, it lies on their geodesic.
        """
        # One increasing axis for all tracks: each starts further after the last than any reach.
        times, tracks = self.times[self.order], self.tracks[self.order]
        reach = 2 * (abs(offset) + longest_gap)
        steps = torch.where(tracks.diff() == 0, times.diff().clamp(max=reach), reach)
        axis = torch.cat([times[:1] * 0, steps.cumsum(0)])
        wanted, slack = axis + offset, 1e-3 * min(self.step, abs(offset))
        before = (torch.searchsorted(axis, wanted + slack) - 1).clamp(min=0)
        after = (before + 1).clamp(max=len(axis) - 1)
        past, width = wanted - axis[before], axis[after] - axis[before]
        between = (past > slack) & (past < width) & (width <= longest_gap)
        states = self.points[self.order[before]]
        for rows in between.nonzero()[:, 0].split(65536):
            turn = self.space.turn(states[rows], self.points[self.order[after[rows]]])
            share = (past[rows] / width[rows])[:, None]
            states[rows] = self.space.act(lie.exp(share * turn), states[rows])
        found = torch.zeros(len(self.points), dtype=torch.bool)
        found[self.order] = between | (past.abs() <= slack)
        return self.points.index_copy(0, self.order, states), found

    def history(self, lags: Sequence[float], longest_gap: float) -> tuple[Tensor, Tensor]:
        """Each row's earlier states, flattened side by side, and whether it has them all."""
        past = self.points.new_empty(len(self.points), len(lags), self.space.size)
        known = torch.ones(len(self.points), dtype=torch.bool)
        for k, lag in enumerate(lags):
            states, found = self.at(-lag, longest_gap)
            past[:, k] = states.flatten(1)
            known &= found
        return past.flatten(1), known

    def _require_separate_tracks(self, order: Tensor, same: Tensor) -> None:
        """Several bodies that were sorted into one track show as repeated times or as zigzags."""
        flat = self.points.flatten(1)
        in_time = flat[order].diff(dim=0).norm(dim=1)[same].sum()
        in_file = flat.diff(dim=0).norm(dim=1).sum()
        if self.repeats > len(flat) / 10 or in_time > 3 * in_file:
            raise InputError(
                f"The rows overlap in time ({self.repeats:,} of {len(flat):,} repeat a time), as "
                "if they came from several tracks. Name the columns that tell those apart with "
                "data.track, or give a finer time with data.time."
            )


def constant_velocity(space: Space, x: Tensor, earlier: Tensor, ratio: float) -> Tensor:
    """Goes on along the geodesic from `earlier` to x, `ratio` times as far again."""
    return space.act(lie.exp(ratio * space.turn(earlier, x)), x)


def history_lags(count: int, horizon: float, step: float) -> list[float]:
    """How long ago each of `count` earlier states was: whole steps, spaced geometrically."""
    longest = max(horizon / step, count)
    shortest = max(1, longest / 2 ** min(max(count - 1, 2), 5))
    lags = [0]
    for k in range(count):
        lag = shortest * (longest / shortest) ** (k / max(1, count - 1))
        lags.append(max(lags[-1] + 1, round(lag)))
    return [lag * step for lag in lags[1:]]


def split(
    times: Tensor, tracks: Tensor, horizon: float, share: float, start: float | None = None
) -> tuple[Tensor, Tensor, bool]:
    """Masks of the earlier and the later samples, and whether they are whole tracks.

    The later ones are those from the time `start` on, or else the last `share`: of whole tracks
    where there are enough, and otherwise of the time. No earlier sample's target is among them.
    """
    numbers, track = tracks.unique(return_inverse=True)
    if start is None and len(numbers) >= ENOUGH_TRACKS:
        first = times.new_zeros(len(numbers)).scatter_reduce(
            0, track, times, "amin", include_self=False
        )
        rank = first.argsort(stable=True).argsort()[track]
        later = rank >= max(1, int(rank.kthvalue(int((1 - share) * len(rank)) + 1).values))
        return ~later, later, True
    if start is None:
        start = float(times.kthvalue(int((1 - share) * len(times)) + 1).values)
    return times + horizon < start, times >= start, False
