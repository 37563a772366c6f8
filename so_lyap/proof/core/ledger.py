"""What has been proved of one claim. The search says where to look, and cannot change the verdict.

A box's level is a number that log V reaches at every state in the box that breaks the claim. The
root boxes are cut into tiles once. A visit to a tile cuts it further, and when no part is left
open, the least of its parts' levels is a level of the tile.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from so_lyap.proof.core.claims import Claim
from so_lyap.proof.core.machine import Array
from so_lyap.proof.core.program import Bounds

#: Open cells, and the tile that each belongs to.
type Batch = tuple[Array, Array]
#: From cells, their bounds and their levels: the sides to halve in turn, padded with −1. A cell
#: with no side to halve is closed at its level.
type Advice = Callable[[Array, Bounds, Array], Array]


def examine(claim: Claim, cells: Array, exempt: Array | None) -> tuple[Bounds, Array]:
    """The cells' bounds and levels. Those within the box `exempt` are proved by other means."""
    bounds = claim.program.bound(cells)
    holds = (bounds.upper[:, 1:] < 0).any(1)
    if exempt is not None:
        holds |= ((cells[:, 0] >= exempt[0]) & (cells[:, 1] <= exempt[1])).all(1)
    return bounds, np.where(holds, np.inf, -np.minimum(bounds.conditional, bounds.upper[:, 0]))


def halve(cells: Array, sides: Array) -> tuple[Array, Array]:
    """The pieces of the cells that have a side to halve, and the cell that each came from."""
    counts = (sides >= 0).sum(1)
    parents = np.repeat(np.arange(len(cells)), np.where(counts > 0, 1 << counts, 0))
    pieces = cells[parents]
    number = np.arange(len(parents)) - np.searchsorted(parents, parents)
    for turn in range(counts.max(initial=0)):
        (which,) = np.nonzero(counts[parents] > turn)
        side = sides[parents[which], turn]
        middle = 0.5 * (pieces[which, 0, side] + pieces[which, 1, side])
        pieces[which, (number[which] >> turn) & 1, side] = middle
    return pieces, parents


@dataclass(frozen=True, eq=False)
class Ledger:
    """It is replaced, never changed, so an interruption cannot lose an open cell."""

    claim: Claim
    exempt: Array | None
    tiles: Array
    levels: Array
    #: For the tiles being visited: the least level of their closed parts, and how many are open.
    closed: Array
    waiting: Array
    stack: tuple[Batch, ...] = ()

    @classmethod
    def start(cls, claim: Claim, exempt: Array | None, sides: Array) -> Self:
        """With the tiles that come from halving these sides of the root boxes."""
        assert (sides[:, 0] >= 0).all()
        tiles = halve(claim.roots, sides)[0]
        unknown = np.full(len(tiles), -np.inf)
        return cls(claim, exempt, tiles, unknown, unknown, np.zeros(len(tiles), dtype=np.int64))

    @property
    def level(self) -> float:
        """The claim holds wherever log V is below this."""
        return float(self.levels.min())

    def visit(self, chosen: Array) -> Self:
        """Opens the chosen tiles (a mask), and abandons any visits still under way."""
        (owners,) = np.nonzero(chosen)
        closed, stack = np.full(len(chosen), np.inf), ((self.tiles[owners], owners),)
        return replace(self, closed=closed, waiting=chosen.astype(np.int64), stack=stack)

    def advance(self, size: int, parts: int, advice: Advice, run: Callable[..., Sequence]) -> Self:
        """Examines up to `size` of the newest open cells. `run` is a `map` over that many parts."""
        stack, taken = list(self.stack), []
        while stack and size:
            cells, owners = stack.pop()
            if len(cells) > size:
                stack.append((cells[:-size], owners[:-size]))
            taken.append((cells[-size:], owners[-size:]))
            size -= len(taken[-1][0])
        cells, owners = map(np.concatenate, zip(*reversed(taken), strict=True))

        def work(cells: Array, owners: Array) -> tuple[Array, Batch]:
            bounds, levels = examine(self.claim, cells, self.exempt)
            sides = advice(cells, bounds, levels)
            pieces, parents = halve(cells, sides)
            return np.where((sides >= 0).any(1), np.inf, levels), (pieces, owners[parents])

        parts = min(parts, len(cells))
        results = run(work, np.array_split(cells, parts), np.array_split(owners, parts))
        found, batches = zip(*results, strict=True)
        closed, waiting = self.closed.copy(), self.waiting.copy()
        np.minimum.at(closed, owners, np.concatenate(found))
        np.subtract.at(waiting, owners, 1)
        np.add.at(waiting, np.concatenate([each for _, each in batches]), 1)
        done, levels = owners[waiting[owners] == 0], self.levels.copy()
        levels[done] = np.maximum(levels[done], closed[done])
        stack += [batch for batch in batches if len(batch[0])]
        return replace(self, levels=levels, closed=closed, waiting=waiting, stack=tuple(stack))
