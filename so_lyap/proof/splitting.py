"""Which sides of an open cell to halve. Any answer is sound; a good one saves cells."""

import numpy as np

from so_lyap.proof.core.machine import Array
from so_lyap.proof.core.program import Bounds

MOST_HALVINGS = 4
#: No side gets this many times narrower than the widest, so that every cell ends up small.
_ASPECT = 64
T = dict(k=3, lin=0.1, sp=0, c0=1.5, e=1.8, inf=2, div=2, w=0.4)


def relative_widths(cells: Array, scale: Array) -> Array:
    return (cells[:, 1] - cells[:, 0]) / scale


def widest_sides(cells: Array, scale: Array, count: int) -> Array:
    return _in_turn(relative_widths(cells, scale), np.full(len(cells), count))


def best_sides(cells: Array, bounds: Bounds, goal: float, scale: Array) -> Array:
    """Halves the sides that cause most of the error, as often as the error seems to need.

    A cell closes when log V clears the goal or a condition clears zero. Its pieces cost as much to
    examine as it did, so halving several times at once saves the generations between.
    """
    widths = relative_widths(cells, scale)
    with np.errstate(all="ignore"):
        margin = -bounds.middle
        margin[:, 0] -= goal
        spread = bounds.upper - bounds.middle
        # Each output counts as far as it is likely to be the one that closes the cell.
        hope = np.nan_to_num(margin / spread)
        weight = np.exp(T["k"] * (hope - hope.max(1, keepdims=True))) / spread
        fault = bounds.fault + T["lin"] * bounds.slope
        fault = np.nan_to_num(fault * weight[..., None]).sum(1)
        fault = np.nan_to_num(fault / fault.sum(1, keepdims=True))
        need = np.where(margin > 0, (bounds.slack + T["sp"] * spread) / margin, np.inf).min(1)
        count = np.where(np.isfinite(need), T["c0"] + T["e"] * np.log2(need), T["inf"])
    score = np.zeros_like(widths)
    score[widths > 0] = fault.ravel()
    relative = widths / widths.max(1, keepdims=True)
    score = np.where(relative * _ASPECT < 1, 0, score) + T["w"] * relative
    return _in_turn(score, count.clip(1, MOST_HALVINGS).astype(np.int64))


def _in_turn(score: Array, counts: Array) -> Array:
    sides = np.full((len(score), counts.max(initial=1)), -1)
    every = np.arange(len(score))
    for turn in range(sides.shape[1]):
        side = score.argmax(1)
        sides[:, turn] = np.where(turn < counts, side, -1)
        score[every, side] /= T["div"]
    return sides
