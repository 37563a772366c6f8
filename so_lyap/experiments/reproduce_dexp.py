"""`reproduce dexp`: the error and the time of each mode of dExp⁻¹, against the angle and n."""

import csv
import io
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from so_lyap import lie
from so_lyap.context import Context
from so_lyap.errors import InputError
from so_lyap.experiments.recipe import Recipe, Result
from so_lyap.runs.folder import RunFolder
lazy from so_lyap.plots.dexp import draw_dexp

MOST_N, MOST_SAMPLES, MOST_ANGLES, MOST_TERMS = 10, 10_000, 100, 100


@dataclass(frozen=True)
class DexpFigure(Recipe):
    #: The n of each group.
    sizes: list[int] = field(default_factory=lambda: [3, 4, 6, 10])
    #: A series is measured for each of these numbers of even Bernoulli terms.
    terms: list[int] = field(default_factory=lambda: [4, 20])
    #: How many values of the largest angle, up to nearly π, and how many rotations at each.
    angles: int = 12
    samples: int = 500

    def __post_init__(self) -> None:
        for key, values, least, most in (
            ("sizes", self.sizes, 2, MOST_N),
            ("terms", self.terms, 1, MOST_TERMS),
            ("angles", [self.angles], 2, MOST_ANGLES),
            ("samples", [self.samples], 1, MOST_SAMPLES),
        ):
            if not values or not all(least <= value <= most for value in values):
                raise InputError(f"{key} is {getattr(self, key)}. Keep within {least} to {most}.")

    def run(self, folder: RunFolder, context: Context) -> Result:
        sizes = sorted(set(self.sizes))
        rows = [
            row
            for k in context.progress("measuring", len(sizes))
            for row in self._measure(sizes[k], context.generator(f"dexp {sizes[k]}"))
        ]
        writer = csv.DictWriter(text := io.StringIO(), rows[0], lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
        folder.write("dexp.csv", text.getvalue())
        return {"rows": rows}

    def draw(self, folder: RunFolder, result: Result) -> None:
        draw_dexp(result["rows"], folder.path / "dexp.png")

    def summary(self, folder: RunFolder, result: Result) -> list[str]:
        last = result["rows"][-1]
        return [f"On SO({last['n']}), with the largest angle at {last['angle']:.3g} rad:"] + [
            f"  {row['mode']}: relative error {row['error']:.1e}, "
            f"{row['microseconds']:.3g} µs a rotation"
            for row in result["rows"]
            if (row["n"], row["angle"]) == (last["n"], last["angle"])
        ]

    def _measure(self, n: int, generator: torch.Generator) -> Iterator[dict[str, Any]]:
        modes = {f"series, {terms} terms": ("series", terms) for terms in self.terms}
        modes |= {mode: (mode, 0) for mode in ("block", "spectral")}
        direction = lie.sample_chart(self.samples, n, generator)
        direction /= torch.linalg.matrix_norm(lie.hat(direction), 2)[:, None]
        u = torch.randn(direction.shape, generator=generator, dtype=torch.float64)
        for angle in torch.linspace(0.05, math.pi - 0.01, self.angles, dtype=u.dtype).tolist():
            w = angle * direction
            v = _dexp(w, u)
            for name, mode in modes.items():
                found, seconds = _timed(w, v, *mode)
                yield {
                    "n": n,
                    "angle": angle,
                    "mode": name,
                    "error": ((found - u).norm(dim=1) / u.norm(dim=1)).mean().item(),
                    "microseconds": 1e6 * seconds / self.samples,
                }


def _timed(w: Tensor, v: Tensor, mode: str, terms: int) -> tuple[Tensor, float]:
    """The result, and the least time of a few calls."""
    lie.dexp_inv(w[:1], v[:1], mode, terms)  # The first call may compile.
    times: list[float] = []
    while len(times) < 5 and sum(times) < 0.1:
        start = time.perf_counter()
        found = lie.dexp_inv(w, v, mode, terms)
        times.append(time.perf_counter() - start)
    return found, min(times)


def _dexp(w: Tensor, u: Tensor) -> Tensor:
    """dExp by its own power series, which converges everywhere and shares nothing with a mode."""
    X, U = lie.hat(w), lie.hat(u)
    total = U
    for k in range(45, 1, -1):
        total = U + (total @ X - X @ total) / k
    return lie.vee(total)
