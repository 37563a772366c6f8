"""Raises the proved level in rungs, so that a stop at any time keeps most of the gain."""

import math
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from so_lyap.proof.prover import Prover

#: How far below an obstacle's log V a proof ends.
CLEARANCE = 1e-3
#: Each rung may cost this many times the one before. Most of a rung's cells are examined again
#: for the next, so the last rung should get most of the time.
_GROWTH = 7
_FIRST_RUNG = 3.0  # seconds


class Ascent:
    """Proves levels of V up to `cap`. Goals are values of log V."""

    def __init__(
        self, prover: Prover, cap: float, threads: int, least: float = 0, rival: float = 0
    ) -> None:
        """The region of the level `least` is too small to matter, and that of `rival` is only as
        large as another V's. No goal is set below either, unless an obstacle is below `least`."""
        self._rival = math.log(rival) if rival else -math.inf
        self._least = max(math.log(least or 1e-6 * cap), self._rival)
        self.prover, self.threads, self._cap = prover, threads, math.log(cap)
        self.goal = -math.inf
        #: The time spent on cells so far, in this sitting and in earlier ones.
        self.seconds = 0.0
        self._rate = 0.7 * threads * prover.speed() if prover.core else 0.0

    @property
    def top(self) -> float:
        return min(self._cap, self.prover.ceiling - CLEARANCE)

    @property
    def finished(self) -> bool:
        """Whether more time could not raise the level, or not to one that matters."""
        if (core := self.prover.core) is None:
            return True
        return max(self.prover.level, math.log(core.floor or 1e-300), self._rival) >= self.top

    def affordable(self, seconds: float) -> float:
        """The highest goal that is forecast to take no longer than this."""
        prover, top = self.prover, math.inf
        while self.top < top and not self.finished:  # a forecast may find a lower obstacle
            top = self.top
            if self._fits(top, seconds):
                return top
        # The cost rises steeply towards an obstacle, so bisect the logarithm of the distance.
        near, far = 4 * CLEARANCE, min(top - prover.level, max(top - self._least, 1))
        for _ in range(6 if near < far else 0):
            middle = math.sqrt(near * far)
            if self._fits(top - middle, seconds):
                far = middle
            else:
                near = middle
        goal = top - far if top - far > prover.level + 1e-9 else top - min(near, far / 2)
        return min(goal, self.top)

    def _fits(self, goal: float, seconds: float) -> bool:
        cells = seconds * self._rate
        return self.prover.forecast(goal, int(min(max(cells / 8000, 96), 16_384)), cells) <= cells

    def _rung(self, most: float) -> float:
        """The seconds for the next rung."""
        rung = most
        while rung > max(_FIRST_RUNG, 1.5 * _GROWTH * self.seconds):
            rung /= _GROWTH
        if self.prover.level < self._least < self.top:
            # A rung that barely affords the least goal would gain nothing for its time.
            least = self.prover.forecast(self._least, 512, most * self._rate) / self._rate
            while rung < min(2.5 * least, most):
                rung *= _GROWTH
        return min(rung, most)

    def climb(self, deadline: float) -> Iterator[None]:
        """Works until `time.monotonic()` reaches the deadline, and yields after each batch."""
        prover, measured, trying = self.prover, False, False
        with ThreadPoolExecutor(self.threads) as pool:
            while not self.finished and (left := deadline - time.monotonic()) > 0:
                rung = self._rung(0.9 * left)
                # A rung under way is finished before a higher one starts. The allowance keeps the
                # forecasts' noise from lowering its goal at every review.
                under_way = prover.level < self.goal <= self.top and not trying
                on_time = under_way and self._fits(self.goal, 1.06 * rung)
                goal = self.goal if on_time else self.affordable(rung)
                if goal < self.goal or not under_way:
                    self.goal = goal
                    prover.restart()
                # Forecasts are rough, so the goal is reviewed while there is time to lower it.
                # The rate is rougher still until it is measured, so a long rung starts with a try.
                trying = not (measured or under_way) and rung > 50
                stint = rung / 100 if trying else min(1.5 * rung, 0.35 * left)
                begun, before = time.monotonic(), prover.cells
                review = min(begun + max(stint, 2), deadline)
                while prover.level < self.goal <= self.top and (now := time.monotonic()) < review:
                    prover.step(self.goal, self.threads, pool.map)
                    self.seconds += time.monotonic() - now
                    yield
                if (elapsed := time.monotonic() - begun) > 1:
                    self._rate, measured = (prover.cells - before) / elapsed, True
