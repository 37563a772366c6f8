"""Runs a program on Taylor models, and bounds its outputs on each cell."""

import hashlib
from collections.abc import Callable
from enum import IntEnum
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from so_lyap.lanes import Lanes, Rows, compiled, full, rows
from so_lyap.proof.core import quadratic, taylor
from so_lyap.proof.core.functions import exp
from so_lyap.proof.core.taylor import (
    ADJOINT,
    ALPHA,
    BETA,
    BLAME,
    CENTRE,
    DEVIATION,
    LINEAR,
    LOCAL,
    SIZE,
    TINY,
    ULP,
    UP,
)

type Array = NDArray[Any]


class Op(IntEnum):
    INPUT = 0  # the cell's next coordinate
    AFFINE = 1  # this step and the next few: constant weights on earlier steps, plus constants
    PRODUCT = 2
    SMOOTH = 3  # one of `Function`
    RAMP = 4  # max(a, k·a), where k is 0 or −1
    KINK = 5  # the sign of a, where it does not make the result jump
    JUMP = 6  # the sign of a, where it may
    CHOICE = 7
    UNIT = 8  # a, which is known to lie in [−1, 1] even where its formula is undefined
    FADING = (
        9  # a, which is known to be bᵖ with b ≥ 0 and p > 0, even where its formula is undefined
    )


# The columns of a step. SLOT is where its model starts, and NUMBER where its weights or its one
# constant do. A to D are earlier steps. For AFFINE, A and B are instead the start and the length of
# its list of arguments, and D is its number of results (0 in all but the first).
OP, SLOT, NUMBER, A, B, C, D = range(7)
# The rows reported for each output. Only UPPER is a bound; the others guide the search. From FAULT
# on come each variable's part in the error, and then the size of its linear coefficient.
UPPER, MIDDLE, SLACK, FAULT = range(4)


@compiled
def entry_rows(dims: int) -> int:
    return FAULT + 2 * dims


@compiled
def _affine(
    steps: Array, i: int, terms: Array, weights: Array, models: Rows, traces: Rows, dims: int
) -> None:
    count, results = steps[i, B], steps[i, D]
    slots, w = terms[1, steps[i, A] :], weights[steps[i, NUMBER] :]
    stride = count + 1
    for k in range(CENTRE, taylor.model_rows(dims) if results > 5 else 0):
        row = models[k:]
        for r in range(0, results - 5, 6):  # six sums at a time keep the processor busiest
            a0 = a1 = a2 = a3 = a4 = a5 = full(0.0)
            w0, w1, w2 = w[r * stride :], w[(r + 1) * stride :], w[(r + 2) * stride :]
            w3, w4, w5 = w[(r + 3) * stride :], w[(r + 4) * stride :], w[(r + 5) * stride :]
            for j in range(count):
                x = row[slots[j]]
                a0, a1, a2 = a0 + w0[j] * x, a1 + w1[j] * x, a2 + w2[j] * x
                a3, a4, a5 = a3 + w3[j] * x, a4 + w4[j] * x, a5 + w5[j] * x
            to = steps[i + r :]
            row[to[0, SLOT]], row[to[1, SLOT]], row[to[2, SLOT]] = a0, a1, a2
            row[to[3, SLOT]], row[to[4, SLOT]], row[to[5, SLOT]] = a3, a4, a5
    for r in range(results - results % 6, results):
        out = models[steps[i + r, SLOT] :]
        for k in range(CENTRE, taylor.model_rows(dims)):
            out[k] = full(0.0)
        for j in range(count):
            weight, term = w[np.uint64(r * stride + j)], models[slots[j] :]
            for k in range(CENTRE, taylor.model_rows(dims)):
                out[k] = out[k] + weight * term[k]
    for r in range(results):
        out, bias = models[steps[i + r, SLOT] :], w[r * stride + count]
        out[CENTRE] = out[CENTRE] + bias
        size, inherited = full(abs(bias)), full(0.0)
        for j in range(count):
            weight = abs(w[np.uint64(r * stride + j)])
            size = size + weight * models[slots[j] + SIZE]
            inherited = inherited + weight * models[slots[j] + DEVIATION]
        # One more rounding than the sum has, as the weights are rounded fractions.
        local = (count + 2) * ULP * size + TINY
        traces[(i + r) * (BLAME + dims) + LOCAL] = np.where(size < np.inf, local, 0.0)
        taylor.finish(out, dims, local + inherited)


@compiled
def _nonlinear(steps: Array, i: int, number: float, models: Rows, trace: Rows, dims: int) -> None:
    op = steps[i, OP]
    a, b = models[steps[steps[i, A], SLOT] :], models[steps[steps[i, B], SLOT] :]
    a_or_b = full(0.0)
    form: taylor.Form
    if op == Op.PRODUCT:
        form = taylor.product(a, b)
    elif op == Op.SMOOTH:
        form = taylor.smooth(int(number), a)
    elif op == Op.RAMP:
        form = taylor.ramp(a, number)
    elif op <= Op.JUMP:
        form = taylor.sign(a, 1.0 if op == Op.KINK else np.inf)
    elif op == Op.CHOICE:
        test = models[steps[steps[i, D], SLOT] :]
        form = taylor.choice(a, b, models[steps[steps[i, C], SLOT] :], test)
        a_or_b = taylor.verdict(test)
    else:
        middle, radius = full(0.0), full(1.0)
        if op == Op.FADING:
            middle = radius = 0.5 * exp(number * np.log(b[SIZE])) * UP
        a_or_b = np.where(a[DEVIATION] < radius, full(1.0), -1.0)
        keep = np.maximum(a_or_b, 0.0)
        c = np.where(a_or_b > 0.0, a[CENTRE], middle)
        form = c, keep, full(0.0), full(0.0), (1.0 - keep) * radius
    # The chain rule's products make most of the error, so only they repay the sharper bound.
    chained = (steps[steps[i, A], OP] == Op.SMOOTH) | (steps[steps[i, B], OP] == Op.SMOOTH)
    sharp = chained & (op == Op.PRODUCT)
    taylor.combine(models[steps[i, SLOT] :], trace, dims, a, b, form, a_or_b, sharp)


@compiled
def _deviation(
    steps: Array, last: int, terms: Array, weights: Array, traces: Rows, dims: int, blame: Rows
) -> Lanes:
    """The sum of |adjoint|·LOCAL, in which errors that reach `last` by two ways can cancel."""
    stride = BLAME + dims
    adjoints = traces[ADJOINT:]
    for i in range(len(steps)):
        adjoints[i * stride] = full(1.0 if i == last else 0.0)
    for k in range(dims):
        blame[k] = full(0.0)
    total = full(0.0)
    for i in range(last, -1, -1):
        trace = traces[i * stride :]
        adjoint = trace[ADJOINT]
        total = total + abs(adjoint) * trace[LOCAL]
        if steps[i, OP] == Op.AFFINE:
            count, args, w = steps[i, B], terms[0, steps[i, A] :], weights[steps[i, NUMBER] :]
            for j in range(count if steps[i, D] else 0):
                gathered = adjoints[args[j] * stride]
                for r in range(steps[i, D]):
                    weight = w[np.uint64(r * (count + 1) + j)]
                    gathered = gathered + weight * adjoints[(i + r) * stride]
                adjoints[args[j] * stride] = gathered
        elif steps[i, OP] != Op.INPUT:
            a, b = steps[i, A] * stride, steps[i, B] * stride
            adjoints[a] = adjoints[a] + adjoint * trace[ALPHA]
            adjoints[b] = adjoints[b] + adjoint * trace[BETA]
            for k in range(dims):
                blame[k] = blame[k] + abs(adjoint) * trace[BLAME + k]
    return total


@compiled
def _multiplier(total: Rows, condition: Rows, dims: int) -> Lanes:
    """A μ ≥ 0 that tends to make the maximum of total + μ·condition small. Any μ ≥ 0 is sound."""
    best, lowest = full(0.0), full(np.inf)
    rest = condition[CENTRE] + 0.7 * condition[taylor.CURVE] + condition[DEVIATION]
    for i in range(-1, dims):
        mu = full(0.0) if i < 0 else -total[LINEAR + i] / condition[LINEAR + i]
        mu = np.where((mu > 0.0) & (mu < taylor.HUGE), mu, 0.0)
        estimate = np.where(mu > 0.0, mu * rest, 0.0)
        for k in range(LINEAR, LINEAR + dims):
            estimate = estimate + abs(total[k] + mu * condition[k])
        best = np.where(estimate < lowest, mu, best)
        lowest = np.where(estimate < lowest, estimate, lowest)
    return best


@compiled
def _conditional(steps: Array, outputs: Array, models: Rows, dims: int, scratch: Rows) -> Lanes:
    """An upper bound of the first output, on the part of the cell where no other is negative."""
    count = taylor.model_rows(dims)
    total, first = scratch, models[steps[outputs[0], SLOT] :]
    for k in range(count):
        total[k] = first[k]
    slack = first[DEVIATION] + ULP * first[SIZE] * len(outputs)
    for j in range(1, len(outputs)):
        condition = models[steps[outputs[j], SLOT] :]
        mu = _multiplier(total, condition, dims)
        for k in range(CENTRE, count):
            total[k] = total[k] + mu * condition[k]
        error = condition[DEVIATION] + ULP * condition[SIZE] * len(outputs)
        slack = slack + np.where(mu > 0.0, mu * error + TINY, 0.0)
    return quadratic.maximum(total, dims, scratch[count:]) + slack * UP


@compiled
def bound_block(
    steps: Array,
    terms: Array,
    weights: Array,
    outputs: Array,
    dims: int,
    cell: Rows,
    found: Rows,
    work: Rows,
    traces_start: int,
) -> None:
    """`cell` has each input's low end and then its high end. `work` may hold anything."""
    scratch, models, traces = work, work[_scratch_rows(dims) :], work[traces_start:]
    place = full(0.0)
    for i in range(len(steps)):
        trace = traces[i * (BLAME + dims) :]
        if steps[i, OP] == Op.INPUT:
            low, high = cell[2 * i], cell[2 * i + 1]
            taylor.coordinate(models[steps[i, SLOT] :], trace, dims, low, high, place)
            place = np.where(low < high, place + 1.0, place)
        elif steps[i, OP] != Op.AFFINE:
            _nonlinear(steps, i, weights[steps[i, NUMBER]], models, trace, dims)
        elif steps[i, D]:
            _affine(steps, i, terms, weights, models, traces, dims)
    for k in range(len(outputs)):
        out, entry = models[steps[outputs[k], SLOT] :], found[1 + k * entry_rows(dims) :]
        summed = _deviation(steps, outputs[k], terms, weights, traces, dims, entry[FAULT:])
        # The adjoints' own rounding costs a small part of the plain forward bound.
        slack = summed * UP + 2.0**-28 * out[DEVIATION]
        entry[SLACK] = np.where(slack < out[DEVIATION], slack, out[DEVIATION])
        entry[UPPER] = quadratic.maximum(out, dims, scratch) + entry[SLACK] * UP
        entry[MIDDLE] = out[CENTRE]
        for i in range(dims):
            entry[FAULT + dims + i] = abs(out[LINEAR + i])
    for k in range(len(outputs)):
        models[steps[outputs[k], SLOT] + DEVIATION] = found[1 + k * entry_rows(dims) + SLACK]
    found[0] = _conditional(steps, outputs, models, dims, scratch)


def _kernel(source: str) -> Callable[..., None]:
    options: dict[str, Any] = {"nogil": True, "cache": True, "error_model": "numpy", "_nrt": False}

    @numba.njit(**options)
    def run(
        tables: tuple[Array, ...], dims: int, cells: Array, report: Array, work: Array, start: int
    ) -> None:
        assert source  # numba's cache watches only this file, and the values that `run` closes over
        steps, terms, weights, outputs = tables
        for block in range(len(cells)):
            cell, found = rows(cells[block]), rows(report[block])
            if dims == 6:  # a rigid body's loops are unrolled
                bound_block(steps, terms, weights, outputs, 6, cell, found, rows(work), start)
            else:
                bound_block(steps, terms, weights, outputs, dims, cell, found, rows(work), start)

    return run


_SOURCES = sorted(Path(__file__).parent.glob("*.py"))
run = _kernel(hashlib.sha256(b"".join(path.read_bytes() for path in _SOURCES)).hexdigest())


def slot_rows(dims: int) -> int:
    """Odd, so that the same row of different models falls in different sets of the cache."""
    return int(taylor.model_rows(dims)) | 1


@compiled
def _scratch_rows(dims: int) -> int:
    return taylor.model_rows(dims) + quadratic.scratch_rows(dims)


def work_rows(slots: int, steps: int, dims: int) -> tuple[int, int]:
    """The row of the workspace at which the traces start, and its number of rows."""
    start = _scratch_rows(dims) + slots * slot_rows(dims)
    return start, start + steps * (BLAME + dims)
