"""The choice of goals, on a model of the prover with a clock of its own."""

import math
from types import SimpleNamespace

import pytest

from so_lyap.proof import Ascent, ascent

RATE = 1000


class Model:
    """The goal g costs base + RATE·exp(g) cells, and none is kept for a higher goal."""

    core, ceiling = SimpleNamespace(floor=0), math.inf

    def __init__(self, base, misjudged):
        self.base, self.misjudged = base, misjudged
        self.level, self.cells, self.done = -math.inf, 0, 0

    def speed(self):
        return RATE * self.misjudged

    def forecast(self, goal, *_):
        return (self.base + RATE * math.exp(goal)) * (1 - self.done)

    def restart(self):
        pass

    def step(self, goal, *_):
        self.cells += RATE
        self.done += RATE / (self.base + RATE * math.exp(goal))
        if self.done >= 1:
            self.level, self.done = goal, 0


@pytest.mark.parametrize("misjudged", [0.6, 1, 3])
@pytest.mark.parametrize("base_seconds", [0, 100, 300])
def test_most_of_the_time_goes_to_the_level_that_is_reached(base_seconds, misjudged, monkeypatch):
    prover = Model(base_seconds * RATE, misjudged)
    monkeypatch.setattr(ascent, "time", SimpleNamespace(monotonic=lambda: prover.cells / RATE))
    for _ in Ascent(prover, cap=5000, threads=1, least=1).climb(1000):
        pass
    assert base_seconds + math.exp(prover.level) > 650
