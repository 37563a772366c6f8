"""Which sides of an open cell to halve. Any answer is sound; a good one saves cells."""

import numpy as np

from so_lyap.proof.core.machine import Array
from so_lyap.proof.core.program import Bounds

MOST_HALVINGS = 4
#: No side gets this many times narrower than the widest, so that every cell ends up small.
_ASPECT = 64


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
        margin, spread = _margin(bounds, goal), bounds.upper - bounds.middle
        # Each output counts as far as it is likely to be the one that closes the cell.
        hope = np.nan_to_num(margin / spread)
        weight = np.exp(3 * (hope - hope.max(1, keepdims=True))) / spread
        fault = np.nan_to_num((bounds.fault + 0.1 * bounds.slope) * weight[..., None]).sum(1)
        fault = np.nan_to_num(fault / fault.sum(1, keepdims=True))
        need = shortfall(bounds, goal)
        count = np.where(np.isfinite(need), 1.5 + 1.8 * np.log2(need), 2)
    score = np.zeros_like(widths)
    score[widths > 0] = fault.ravel()
    relative = widths / widths.max(1, keepdims=True)
    score = np.where(relative * _ASPECT < 1, 0, score) + 0.4 * relative
    return _in_turn(score, count.clip(1, MOST_HALVINGS).astype(np.int64))


def shortfall(bounds: Bounds, goal: float) -> Array:
    """The error over the margin, for the output that is nearest to closing each cell."""
    margin = _margin(bounds, goal)
    with np.errstate(all="ignore"):
        return np.where(margin > 0, bounds.slack / margin, np.inf).min(1)


def expense(bounds: Bounds, goal: float) -> Array:
    """Roughly how many pieces each cell will need. A few cells need most of them."""
    return np.nan_to_num(shortfall(bounds, goal), nan=np.inf).clip(1, 40) ** 1.5


def _margin(bounds: Bounds, goal: float) -> Array:
    margin = -bounds.middle
    margin[:, 0] -= goal
    return margin


def _in_turn(score: Array, counts: Array) -> Array:
    sides = np.full((len(score), counts.max(initial=1)), -1)
    every = np.arange(len(score))
    for turn in range(sides.shape[1]):
        side = score.argmax(1)
        sides[:, turn] = np.where(turn < counts, side, -1)
        score[every, side] /= 2
    return sides
