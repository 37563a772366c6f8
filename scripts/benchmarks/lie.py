"""Times exp, log and dexp_inv beside roma, pypose, SciPy and torch, with each one's error.

`table()` returns the Markdown table, and running this file prints it.
"""

import argparse
import itertools
import math
import time
from collections.abc import Callable, Iterator, Sequence
from unittest import mock

import numpy as np
import roma
import scipy.linalg
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor

from so_lyap import lie

# pypose's sparse module, unused here, asks for torch.jit.script, which this torch no longer has.
with mock.patch.object(torch.jit, "script", lambda function: function, create=True):
    import pypose

type Function = Callable[..., Tensor]

OURS = "so-lyap"
SIZES = (2, 3, 4, 6, 10)
BATCHES = (1, 100, 10_000, 1_000_000)
MOST_ENTRIES = 16_000_000
SECONDS_A_CALL = 0.1
NOTE = f"""Each cell has so-lyap's time for one rotation, then the fastest peer's time over ours,
and that peer. A batch stops at {MOST_ENTRIES:,} matrix entries, and a contender that would need
over {4 * SECONDS_A_CALL} s for it is timed on fewer rows. torch's log is by `eig`, and its dExp⁻¹
is by the block exponential. An error is the largest over 200 rotations, against extended
precision."""


def table(
    sizes: Sequence[int] = SIZES,
    batches: Sequence[int] = BATCHES,
    clock: Callable[[], float] = time.perf_counter,
) -> str:
    """A row for each map, n and pass; a cell has our µs a rotation and our lead over the peers."""
    header = ["map", "n", "type", "pass", *(f"batch of {batch:,}" for batch in batches)]
    rows = [[*header, "error: ours, best peer's"]]
    rows.append(["---"] * len(rows[0]))
    for name, n in itertools.product(("exp", "log", "dexp_inv"), sizes):
        for dtype in (torch.float64, torch.float32) if n == 3 else (torch.float64,):
            rows += _rows(name, n, dtype, batches, clock)
    return "\n".join(f"| {' | '.join(row)} |" for row in rows) + f"\n\n{NOTE}"


def _rows(
    name: str, n: int, dtype: torch.dtype, batches: Sequence[int], clock: Callable[[], float]
) -> Iterator[list[str]]:
    inputs, exact = _problem(name, n, dtype)
    contenders = {OURS: getattr(lie, name)} | _peers(name, n)
    errors = {
        label: float(np.abs(function(*inputs).numpy() - exact).max())
        for label, function in contenders.items()
    }
    error = errors.pop(OURS)
    for backward in (False, True):
        cells = []
        for batch in batches:
            count = min(batch, MOST_ENTRIES // n**2)
            times = {
                label: _seconds_a_row(function, inputs, count, backward, clock)
                for label, function in contenders.items()
                if not (backward and label == "SciPy")
            }
            ours, peer = times.pop(OURS), min(times, key=times.__getitem__)
            cells.append(f"{ours * 1e6:.3g} µs, {times[peer] / ours:.1f}× {peer}")
        kind = [str(dtype).removeprefix("torch."), "with backward" if backward else "forward"]
        accuracy = "" if backward else f"{error:.0e}, {min(errors.values()):.0e}"
        yield [name, str(n), *kind, *cells, accuracy]


def _peers(name: str, n: int) -> dict[str, Function]:
    general: dict[str, dict[str, Function]] = {
        "exp": {
            "torch": lambda w: torch.linalg.matrix_exp(lie.hat(w)),
            "SciPy": lambda w: torch.from_numpy(scipy.linalg.expm(lie.hat(w).numpy())),
        },
        "log": {
            "torch": _log_by_eig,
            "SciPy": lambda R: lie.vee(torch.from_numpy(scipy.linalg.logm(R.numpy()).real)),
        },
        "dexp_inv": {"torch": lambda w, v: lie.dexp_inv(w, v, "block")},
    }
    so3: dict[str, dict[str, Function]] = {
        "exp": {
            "roma": roma.rotvec_to_rotmat,
            "pypose": lambda w: pypose.so3(w).Exp().matrix(),
            "SciPy": lambda w: torch.from_numpy(Rotation.from_rotvec(w.numpy()).as_matrix()),
        },
        "log": {
            "roma": roma.rotmat_to_rotvec,
            "pypose": lambda R: pypose.mat2SO3(R, check=False).Log().tensor(),
            "SciPy": lambda R: torch.from_numpy(
                Rotation.from_matrix(R.numpy(), assume_valid=True).as_rotvec()
            ),
        },
        "dexp_inv": {"pypose": lambda w, v: pypose.so3(-w).Exp().Jinvp(pypose.so3(v)).tensor()},
    }
    return general[name] | (so3[name] if n == 3 else {})


def _log_by_eig(R: Tensor) -> Tensor:
    values, U = torch.linalg.eig(R)
    return lie.vee(((U * values.log()[..., None, :]) @ U.mH).real)


def _problem(name: str, n: int, dtype: torch.dtype) -> tuple[tuple[Tensor, ...], np.ndarray]:
    """Inputs across the chart, and the right outputs from series in extended precision."""
    generator = torch.Generator().manual_seed(n)
    w = lie.sample_chart(200, n, generator, dtype)
    u = torch.randn(w.shape, generator=generator, dtype=dtype)
    X, U = (lie.hat(vector).numpy().astype(np.longdouble) for vector in (w, u))
    R = power = np.eye(n, dtype=np.longdouble)
    V = bracket = U
    for k in range(1, 60):
        power, bracket = power @ X / k, (bracket @ X - X @ bracket) / (k + 1)
        R, V = R + power, V + bracket
    rounded_R, rounded_V = (torch.from_numpy(A.astype(float)).to(dtype) for A in (R, V))
    return {
        "exp": ((w,), R),
        "log": ((rounded_R,), w.numpy()),
        "dexp_inv": ((w, lie.vee(rounded_V)), u.numpy()),
    }[name]


def _seconds_a_row(
    function: Function,
    samples: Sequence[Tensor],
    count: int,
    backward: bool,
    clock: Callable[[], float],
) -> float:
    def best(rows: int, seconds: float) -> float:
        order = torch.arange(rows) % len(samples[0])
        inputs = [sample[order].requires_grad_(backward) for sample in samples]
        times: list[float] = []
        while (
            len(times) < (4 if seconds else 2) or sum(times[1:]) < seconds
        ):  # The first call may compile.
            start = clock()
            output = function(*inputs)
            if backward:
                torch.autograd.grad(output, inputs, output.detach())
            times.append(clock() - start)
        return min(times) / rows

    rows = 1
    while rows < count:
        affordable = math.ceil(SECONDS_A_CALL / best(rows, 0))
        if count > 4 * affordable and affordable < 4 * rows:
            break
        rows = min(count if count <= 4 * affordable else affordable, 100 * rows)
    return best(rows, 0.02)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=SIZES)
    parser.add_argument("--batches", type=int, nargs="+", default=BATCHES)
    print(table(**vars(parser.parse_args())))
