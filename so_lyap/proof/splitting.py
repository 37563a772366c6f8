"""Which sides of an open cell to halve. Any answer is sound; a good one saves cells."""

import numpy as np

from so_lyap.proof.core.machine import Array
from so_lyap.proof.core.program import Bounds

MOST_HALVINGS = 4
#: No side gets this many times narrower than the widest, so that every cell ends up small.
_ASPECT = 64
_EAGERNESS = 1.3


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
        known = np.isfinite(bounds.upper)
        shortfall = np.where(known & (margin > 0), bounds.slack / margin, np.inf)
        nearest = shortfall.min(1, keepdims=True)
        # Each output counts as far as it is likely to be the one that closes the cell.
        weight = np.where(np.isfinite(nearest), np.maximum(nearest, 0.3) / shortfall, known)
        weight = np.minimum(np.nan_to_num(weight), 1)
        shares = bounds.fault / bounds.fault.sum(2, keepdims=True)
        fault = np.nan_to_num(shares * weight[..., None]).sum(1)
        count = np.where(np.isfinite(nearest[:, 0]), 1 + _EAGERNESS * np.log2(nearest[:, 0]), 2)
    score = np.zeros_like(widths)
    score[widths > 0] = fault.ravel()
    relative = widths / widths.max(1, keepdims=True)
    score = np.where(relative * _ASPECT < 1, 0, score) + 0.03 * relative
    return _in_turn(score, count.clip(1, MOST_HALVINGS).astype(np.int64))


def _in_turn(score: Array, counts: Array) -> Array:
    sides = np.full((len(score), counts.max(initial=1)), -1)
    every = np.arange(len(score))
    for turn in range(sides.shape[1]):
        side = score.argmax(1)
        sides[:, turn] = np.where(turn < counts, side, -1)
        score[every, side] /= 2
    return sides
