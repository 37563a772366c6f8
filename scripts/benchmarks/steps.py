"""The time of one training step, as the difference between a longer run and a shorter one."""

import time
from dataclasses import replace

from benchmarks.shell import markdown

from so_lyap.context import Context, keep_freed_memory
from so_lyap.roa import DefaultMethod, Dexp, GroupModel, LogModel, PaperMethod
from so_lyap.systems import Pendulum

NETWORK = DefaultMethod(examples=1000, forecast=0)  # the forecast has no part in a step
RECIPES = {
    "paper, block": (PaperMethod(), LogModel(), Dexp("block")),
    "paper, spectral": (PaperMethod(), LogModel(), Dexp("spectral")),
    "default, log": (NETWORK, LogModel(), Dexp("spectral")),
    "default, group": (NETWORK, GroupModel(), Dexp()),
}


def table() -> str:
    keep_freed_memory()
    rows = []
    for n in (2, 3, 4, 6, 10):
        system, row = Pendulum(n=n).build("pendulum"), [str(n)]
        extra = 4 * max(2, 600 // n**2)
        for method, model, dexp in RECIPES.values():
            seconds = []
            for steps in (4, 4, 4 + extra):  # the first run warms the caches
                start = time.perf_counter()
                replace(method, steps=steps).train(system, model, dexp, Context(quiet=True))
                seconds.append(time.perf_counter() - start)
            row.append(f"{1000 * (seconds[2] - seconds[1]) / extra:.1f} ms")
        rows.append(row)
    return markdown(["n", *RECIPES], rows)
