"""The time of one training step, between the turns of the method's own loop."""

import statistics
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import override

from benchmarks.shell import markdown

from so_lyap.context import Context, keep_freed_memory
from so_lyap.roa import DefaultMethod, Dexp, GroupModel, LogModel, PaperMethod
from so_lyap.systems import Pendulum

NETWORK = DefaultMethod(examples=500, forecast=0)  # the forecast has no part in a step
RECIPES = {
    "paper, block": (PaperMethod(), LogModel(), Dexp("block")),
    "paper, spectral": (PaperMethod(), LogModel(), Dexp("spectral")),
    "default, log": (NETWORK, LogModel(), Dexp("spectral")),
    "default, group": (NETWORK, GroupModel(), Dexp()),
}


@dataclass(frozen=True)
class _Stopwatch(Context):
    turns: list[float] = field(default_factory=list)

    @override
    def progress(self, label: str, stop: int, start: int = 0) -> Iterator[int]:
        for turn in range(start, stop):
            begun = time.perf_counter()
            yield turn
            self.turns.append(time.perf_counter() - begun)


def table() -> str:
    keep_freed_memory()
    rows = []
    for n in (2, 3, 4, 6, 10):
        system, steps, row = Pendulum(n=n).build("pendulum"), 4 * max(3, 300 // n**2), [str(n)]
        for method, model, dexp in RECIPES.values():
            replace(method, steps=steps).train(system, model, dexp, watch := _Stopwatch())
            step = statistics.median(watch.turns) * len(watch.turns) / steps
            row.append(f"{1000 * step:.1f} ms")
        rows.append(row)
    return markdown(["n", *RECIPES], rows)
