"""Compiled linear algebra on blocks: arrays of shape (n, n, WIDTH), a matrix in each lane.

With the batch innermost, every operation runs on the processor's vector units whatever n is.
"""

import numpy as np
from numpy import ndarray

from so_lyap.lanes import WIDTH, Lanes, Rows, full, rows
from so_lyap.lie.kernels_so3 import helper, inlined


@helper
def diagonalise(S: ndarray, Q: ndarray, Qt: ndarray) -> None:
    """Jacobi's method. The eigenvalues of the symmetric S end up on its diagonal."""
    n, s, vectors, floor = len(S), rows(S), rows(Qt), full(1e-100)
    Qt.fill(0)
    for p in range(n):
        vectors[p * n + p] = full(1)
        floor = np.maximum(floor, 1e-16 * abs(s[p * n + p]))
    for _ in range(30):
        turned = False
        for p in range(n):
            for q in range(p + 1, n):
                off, gap = s[p * n + q], (s[q * n + q] - s[p * n + p]) * 0.5
                pending = abs(off) > floor
                if not np.any(pending):
                    continue
                turned = True
                root = np.sqrt(gap * gap + off * off)
                tan = np.where(pending, off / (gap + np.where(gap < 0, -root, root)), 0)
                cos = 1 / np.sqrt(1 + tan * tan)
                s[p * n + p] = s[p * n + p] - tan * off
                s[q * n + q] = s[q * n + q] + tan * off
                s[p * n + q] = full(0)
                for k in range(n):
                    _turn(vectors, p * n + k, q * n + k, cos, tan * cos)
                    if k != p and k != q:
                        first, second = min(p, k) * n + max(p, k), min(q, k) * n + max(q, k)
                        _turn(s, first, second, cos, tan * cos)
        if not turned:
            break
    transpose(Qt, Q)
    orthogonalise(Q, Qt, np.empty_like(Q))
    transpose(Q, Qt)


@inlined
def _turn(entries: Rows, i: int, j: int, cos: Lanes, sin: Lanes) -> None:
    a, b = entries[i], entries[j]
    entries[i], entries[j] = cos * a - sin * b, sin * a + cos * b


@helper
def orthogonalise(P: ndarray, E: ndarray, T: ndarray) -> None:
    """Newton-Schulz steps towards the nearest rotation, each of which squares the distance."""
    for _ in range(3):
        transpose(P, T)
        multiply(T, P, E)
        for i in range(len(P)):
            for lane in range(WIDTH):
                E[i, i, lane] -= 1
        far = 0
        for error in E.ravel():
            far += abs(error) > 1e-8
        multiply(P, E, T)
        combine(1.0, P, -0.5, T, P)
        if not far:
            break


@helper
def hat(places: ndarray, w: ndarray, start: int, scale: float, X: ndarray) -> None:
    X.fill(0)
    for k in range(len(places)):
        i, j = places[k, 0], places[k, 1]
        for lane in range(min(WIDTH, len(w) - start)):
            X[i, j, lane] = scale * w[start + lane, k]
            X[j, i, lane] = -X[i, j, lane]


@helper
def vee(places: ndarray, X: ndarray, start: int, out: ndarray) -> None:
    for k in range(len(places)):
        i, j = places[k, 0], places[k, 1]
        for lane in range(min(WIDTH, len(out) - start)):
            out[start + lane, k] = (X[i, j, lane] - X[j, i, lane]) / 2


@helper
def transpose(A: ndarray, out: ndarray) -> None:
    n, a, transposed = len(A), rows(A), rows(out)
    for i in range(n):
        for j in range(n):
            transposed[i * n + j] = a[j * n + i]


@helper
def combine(a: float, A: ndarray, b: float, B: ndarray, out: ndarray) -> None:
    first, second, total = rows(A), rows(B), rows(out)
    for k in range(out.size // WIDTH):
        total[k] = a * first[k] + b * second[k]


@helper
def add_product(A: ndarray, B: ndarray, out: ndarray) -> None:
    """Two columns at a time, so that one sum need not wait for the other."""
    n, a, b, total = len(A), rows(A), rows(B), rows(out)
    for i in range(0, n * n, n):
        for j in range(0, n, 2):
            other, left, right = min(j + 1, n - 1), full(0), full(0)
            for k in range(n):
                left = left + a[i + k] * b[k * n + j]
                right = right + a[i + k] * b[k * n + other]
            total[i + j], total[i + other] = total[i + j] + left, total[i + other] + right


@helper
def multiply(A: ndarray, B: ndarray, out: ndarray) -> None:
    out.fill(0)
    add_product(A, B, out)


@helper
def conjugate(left: ndarray, A: ndarray, right: ndarray, T: ndarray) -> None:
    """A becomes left A right."""
    multiply(left, A, T)
    multiply(T, right, A)
