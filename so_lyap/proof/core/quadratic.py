"""An upper bound of a Taylor model's polynomial on its cube."""

import numpy as np

from so_lyap.lanes import Lanes, Rows, compiled, full
from so_lyap.proof.core.taylor import CENTRE, LINEAR, TINY, ULP


@compiled
def scratch_rows(dims: int) -> int:
    return (dims + 1) * (dims + 2)


@compiled
def _unpack(model: Rows, dims: int, A: Rows) -> Lanes:
    """Writes P as Σ A[i, j]·tᵢtⱼ over i ≤ j, with a last t of 1. Returns the terms' size."""
    n, k = dims + 1, LINEAR + dims
    last, size = model[CENTRE], abs(model[CENTRE])
    for i in range(dims):
        A[i * n + dims] = model[LINEAR + i]
        size = size + abs(model[LINEAR + i])
        last = last - model[k]
        for j in range(i, dims):
            A[i * n + j] = model[k] * (2.0 if i == j else 1.0)
            size = size + 3.0 * abs(model[k])
            k += 1
    A[dims * n + dims] = last
    return size


@compiled
def _guess_maximiser(A: Rows, dims: int, t: Rows) -> None:
    """Coordinate ascent. The bound holds whatever this finds."""
    n = dims + 1
    for i in range(dims):
        t[i] = full(0.0)
    t[dims] = full(1.0)
    for _ in range(3):
        for i in range(dims):
            slope = full(0.0)
            for j in range(n):
                if j != i:
                    slope = slope + A[min(i, j) * n + max(i, j)] * t[j]
            t[i] = slope / np.maximum(np.maximum(-2.0 * A[i * n + i], abs(slope)), TINY)


@compiled
def _eliminate(A: Rows, dims: int, t: Rows, size: Lanes, caution: float) -> Lanes:
    """Removes each variable in turn by a·t² + t·r ≤ max(a + p, 0) + r²/4p, true for any p > 0."""
    n = dims + 1
    total = full(0.0)
    for i in range(dims):
        row = A[i * n :]
        guess, cross = row[dims], full(0.0)
        for j in range(i + 1, dims):
            guess, cross = guess + row[j] * t[j], cross + abs(row[j])
        whole = cross + abs(row[dims])
        p = np.maximum(np.maximum(0.5 * abs(guess), -row[i]), caution * cross + 0.01 * whole + TINY)
        total = total + np.maximum(row[i] + p, 0.0)
        quarter = 0.25 / p
        size = size + p + whole * quarter * whole
        for j in range(i + 1, n):
            scaled = row[j] * quarter
            A[j * n + j] = A[j * n + j] + scaled * row[j]
            for k in range(j + 1, n):
                A[j * n + k] = A[j * n + k] + 2.0 * scaled * row[k]
    return total + A[dims * n + dims] + (4 * dims + 16) * ULP * size


@compiled
def maximum(model: Rows, dims: int, scratch: Rows) -> Lanes:
    t, A = scratch, scratch[dims + 1 :]
    bound = full(np.inf)
    for attempt in range(2):
        size = _unpack(model, dims, A)
        if attempt == 0:
            _guess_maximiser(A, dims, t)
        bound = np.minimum(bound, _eliminate(A, dims, t, size, 0.35 * attempt))
    return bound
