"""Branch and bound for one V: examines cells, forecasts their number, and notes what blocks it."""

import math
import timeit
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch

from so_lyap.graph import evaluate
from so_lyap.proof.core.claims import Claim, Problem
from so_lyap.proof.core.equilibrium import prove_core
from so_lyap.proof.core.ledger import Ledger, examine, halve
from so_lyap.proof.core.machine import Array
from so_lyap.proof.core.program import Bounds
from so_lyap.proof.splitting import (
    MOST_HALVINGS,
    best_sides,
    expense,
    relative_widths,
    widest_sides,
)
from so_lyap.region import Lyapunov
from so_lyap.systems import Domain, System
lazy from so_lyap.proof.core.gpu import Gpu

#: The most cells at a time, and the most parts that they are cut into without a GPU and with one.
_MOST_CELLS, _MOST_PARTS = 2**18, (64, 16)
_IRREGULAR = "f, V or the constraint jumps, has no bounded slope or is undefined"


@dataclass(frozen=True)
class Obstacle:
    """A state that no proved region can hold."""

    #: What goes wrong there, in words.
    cause: str
    #: z, on the sheet of the cover where it was found.
    state: tuple[float, ...]
    value: float
    #: True if the claim is false there. Otherwise the bounds fail there, as they do at a jump.
    violation: bool


class Prover:
    """Levels here are values of log V, but for `proved_level`."""

    def __init__(self, system: System, lyapunov: Lyapunov, gpu: Gpu | None = None) -> None:
        self.system, self.lyapunov, self._gpu = system, lyapunov, gpu
        problem = Problem(system, lyapunov.graph, lyapunov.cut)
        units = Domain(system).scale.numpy()
        # A quaternion's coordinate moves half as far as its angle.
        self.scale = units if system.n == 2 else np.concatenate([[0.5] * 4, units[3:]])
        self.core = prove_core(problem, self.scale)
        self.obstacle: Obstacle | None = None
        self.cells = 0
        self.ledgers: list[Ledger] = []
        self._random = np.random.default_rng(0)
        if (core := self.core) is None:
            return
        core_width = relative_widths(core.box[None], self.scale).max()
        self._narrowest = min(2.0**-22, core_width * 2.0**-8)
        for index, claim in enumerate(problem.claims()):
            dims = claim.program.dims
            halvings = min(3 * dims + 4, 16) - len(claim.roots).bit_length() - (4 if index else 0)
            sides = widest_sides(claim.roots, self.scale, max(halvings, 1))
            exempt = None if index else core.box
            self.ledgers.append(Ledger.start(replace(claim, gpu=gpu), exempt, sides))

    @property
    def level(self) -> float:
        return min((ledger.level for ledger in self.ledgers), default=-math.inf)

    @property
    def proved_level(self) -> float | None:
        """The conditions hold wherever V is below this."""
        level = math.exp(min(self.level, 600)) * (1 - 2.0**-40)
        return level if self.core and level > max(self.core.floor, 1e-200) else None

    @property
    def ceiling(self) -> float:
        if self.obstacle is None:
            return math.inf
        return math.log(self.obstacle.value) if self.obstacle.value > 0 else -math.inf

    def speed(self) -> float:
        """Cells a second on one thread."""
        ledger = self.ledgers[0]
        cells = ledger.tiles[:256]
        times = timeit.repeat(lambda: ledger.claim.program.bound(cells), number=1, repeat=8)
        return len(cells) / min(times)

    def restart(self) -> None:
        """Abandons the tiles under way, so that a lower goal can skip some."""
        self.ledgers = [replace(ledger, stack=()) for ledger in self.ledgers]

    def step(self, goal: float, threads: int, run: Callable[..., Any] = map) -> None:
        """Examines one batch of cells of the first claim that is short of the goal."""
        index, ledger = next((k, each) for k, each in enumerate(self.ledgers) if each.level < goal)
        if not ledger.stack:
            ledger = ledger.visit(ledger.levels < goal)
        seen: list[int] = []
        found: list[Obstacle] = []

        def advise(cells: Array, bounds: Bounds, levels: Array) -> Array:
            seen.append(len(cells))
            return self._advise(ledger.claim, goal, found, cells, bounds, levels)

        # Threads take turns in Python, so the more there are, the larger each part must be.
        parts = min(threads, _MOST_PARTS[bool(self._gpu)])
        size = _MOST_CELLS if self._gpu else min(max(1024 * parts**2, 2048), _MOST_CELLS)
        self.ledgers[index] = ledger.advance(size, parts, advise, run)
        self.cells += sum(seen)
        self._note(found)

    def forecast(self, goal: float, beam: int, most: float) -> float:
        """About how many cells the goal needs, from a weighted sample of each generation.

        It is infinite if an obstacle turns up below the goal. Past `most` cells the sample shrinks,
        and goes on only to find out whether that is the reason.
        """
        total = 0.0
        for index, ledger in enumerate(self.ledgers):
            size = max(beam // 8, 48) if index else beam
            cells = ledger.tiles[short := ledger.levels < goal]
            weights, promise = np.ones(len(cells)), expense(self._tile_bounds[index], goal)[short]
            first = 2  # the tiles differ most in cost, so more of them are drawn
            while len(cells):
                cells, weights = self._thin(cells, weights, promise, size * first)
                total, first = total + weights.sum(), 1
                found: list[Obstacle] = []
                bounds, levels = examine(ledger.claim, cells, ledger.exempt)
                sides = self._advise(ledger.claim, goal, found, cells, bounds, levels)
                self._note(found)
                if self.ceiling <= goal:
                    return math.inf
                size = min(size, 96) if total > most else size
                cells, parents = halve(cells, sides)
                weights, promise = weights[parents], expense(bounds, goal)[parents]
        return total

    @cached_property
    def _tile_bounds(self) -> list[Bounds]:
        return [ledger.claim.program.bound(ledger.tiles) for ledger in self.ledgers]

    def _thin(self, cells: Array, weights: Array, promise: Array, size: int) -> tuple[Array, Array]:
        """An unbiased sample of about `size` cells, which favours the promising ones."""
        if len(cells) <= size:
            return cells, weights
        chance = np.minimum(size * weights * promise / (weights @ promise), 1)
        kept = self._random.random(len(cells)) < chance
        return cells[kept], weights[kept] / chance[kept]

    def _advise(
        self,
        claim: Claim,
        goal: float,
        found: list[Obstacle],
        cells: Array,
        bounds: Bounds,
        levels: Array,
    ) -> Array:
        short = levels < goal
        stuck = short & (relative_widths(cells, self.scale).max(1) < self._narrowest)
        suspect = short & (bounds.middle[:, 1:] > 0).all(1) & (-bounds.middle[:, 0] < goal)
        unbounded = short & np.isinf(bounds.upper[:, :2]).any(1)
        if stuck.any():
            found.append(self._obstacle(claim, cells[stuck].mean(1), sure=False))
        elif unbounded.any() and len(tiny := self._follow(claim, cells[unbounded], goal)):
            found.append(self._obstacle(claim, tiny.mean(1), sure=False))
        elif suspect.any():
            lowest = np.argsort(-bounds.middle[suspect, 0])[:16]
            points = cells[suspect][lowest].mean(1)
            there = claim.program.bound(np.stack([points, points], 1))
            if (broken := (there.middle > there.slack)[:, 1:].all(1)).any():
                found.append(self._obstacle(claim, points[broken], sure=True))
        sides = np.full((len(cells), MOST_HALVINGS), -1)
        if (split := short & ~stuck).any():
            chosen = best_sides(cells[split], bounds.select(split), goal, self.scale)
            sides[split, : chosen.shape[1]] = chosen
        return sides

    def _follow(self, claim: Claim, cells: Array, goal: float) -> Array:
        """Tiny cells within these that still have no bounds. A jump is so thin, and the cells
        beside it so many, that an even search might never get down to it."""
        random = np.random.default_rng(len(cells))
        while len(cells) and relative_widths(cells, self.scale).max() >= self._narrowest:
            cells = cells[random.permutation(len(cells))[:24]]
            cells = halve(cells, widest_sides(cells, self.scale, 3))[0]
            bounds, levels = examine(claim, cells, self.ledgers[0].exempt)
            cells = cells[(levels < goal) & np.isinf(bounds.upper[:, :2]).any(1)]
        return cells

    def _obstacle(self, claim: Claim, points: Array, sure: bool) -> Obstacle:
        """The lowest of these points."""
        states = self._states(points)
        values = evaluate(self.lyapunov.graph, torch.from_numpy(states))[:, 0].nan_to_num(0)
        lowest = int(values.argmin())
        point = points[lowest]
        there = claim.program.bound(np.stack([point, point])[None])
        near = claim.program.bound((point + np.outer([-1, 1], self.scale) * self._narrowest)[None])
        violation = sure or bool(there.middle[0, 1] > there.slack[0, 1])
        cause = claim.failure
        if not violation:
            cause = f"it may be that {cause}" if np.isfinite(near.upper[0, 1]) else _IRREGULAR
        value = float(values[lowest])
        if not sure:  # no goal above V's lower bound on the cell could be reached
            value = min(value, math.exp(min(-near.upper[0, 0], 600)))
        return Obstacle(cause, tuple(states[lowest].tolist()), value, violation)

    def _note(self, found: Sequence[Obstacle]) -> None:
        known = [*found, *filter(None, [self.obstacle])]
        self.obstacle = min(known, key=lambda each: each.value, default=None)

    def _states(self, points: Array) -> Array:
        p, x = np.split(points, [-self.system.d], 1)
        if self.system.n == 2:
            half = (p - self.system.target_rotvec[0]) / 2
            return np.hstack([np.cos(half), np.sin(half), x])
        return np.hstack([p / np.linalg.norm(p, axis=1, keepdims=True), x])
