"""Compiled maps for any n. Each fills `out`, computing in float64.

`places` is algebra.positions(n).
"""

import math

import numpy as np
from numpy import ndarray

from so_lyap.lanes import WIDTH, Lanes, full, rows
from so_lyap.lie import blocks
from so_lyap.lie.kernels_so3 import compiled, helper, inlined

_TAYLOR = np.array([1 / math.factorial(k) for k in range(16)])


@compiled
def exp(places: ndarray, w: ndarray, out: ndarray) -> None:
    n = out.shape[1]
    work = np.zeros((4, 1, n, n, WIDTH))
    X = work[0, 0]
    for start in range(0, len(w), WIDTH):
        squarings = _squarings(w[start : start + WIDTH])
        blocks.hat(places, w, start, 0.5**squarings, X)
        F = _exp_less_identity(work, squarings)[0]
        for b in range(start, min(start + WIDTH, len(w))):
            for i in range(n):
                for j in range(n):
                    out[b, i, j] = F[i, j, b - start] + (i == j)


@compiled
def dexp_gradient(
    places: ndarray, n: int, w: ndarray, u: ndarray, v: ndarray, g: ndarray, out: ndarray
) -> None:
    """The gradient in w of g · dExp(w) u, given v = dExp(w) u.

    By the Maurer-Cartan equation, that is the derivative of dExp(-w) g along u, plus dExp(-w)
    of [g, v]. One exponential of -w - εu + δg + εδ[g, v], with ε² = δ² = 0, gives both.
    """
    work, (S, T) = np.zeros((4, 4, n, n, WIDTH)), np.zeros((2, n, n, WIDTH))
    X = work[0]
    for start in range(0, len(w), WIDTH):
        squarings = _squarings(w[start : start + WIDTH]) + 1
        scale = 0.5**squarings
        blocks.hat(places, w, start, -scale, X[0])
        blocks.hat(places, u, start, -scale, X[1])
        blocks.hat(places, g, start, scale, X[2])
        blocks.hat(places, v, start, 1.0, S)
        blocks.multiply(X[2], S, X[3])
        blocks.transpose(X[3], T)
        blocks.combine(1.0, X[3], -1.0, T, X[3])
        F = _exp_less_identity(work, squarings)
        blocks.combine(1.0, F[3], 0.0, S, S)
        for part in range(2):
            blocks.transpose(F[part], T)
            blocks.add_product(T, F[3 - part], S)
        blocks.vee(places, S, start, out)


@compiled
def log(places: ndarray, R: ndarray, out: ndarray) -> None:
    """Scales R's skew part by θ/sin θ in the eigenbasis of its symmetric part.

    That loses digits with two planes near a half turn, which a step of Newton's method restores.
    Rows that are nearer still, or at a half turn, get NaN.
    """
    n = R.shape[1]
    P, S, A, X, V, Q, Qt, T = np.zeros((8, n, n, WIDTH))
    work, spare = np.zeros((4, 1, n, n, WIDTH)), np.zeros((4, n, n, WIDTH))
    factors, rough = np.empty(n), np.zeros(WIDTH)
    for start in range(0, len(R), WIDTH):
        for b in range(start, min(start + WIDTH, len(R))):
            for i in range(n):
                for j in range(n):
                    P[i, j, b - start] = R[b, i, j]
        blocks.orthogonalise(P, S, T)
        blocks.transpose(P, T)
        blocks.combine(0.5, P, 0.5, T, S)
        blocks.combine(0.5, P, -0.5, T, A)
        blocks.diagonalise(S, Q, Qt)
        blocks.conjugate(Qt, A, Q, T)
        for lane in range(min(WIDTH, len(R) - start)):
            near = nearer = 0  # counts of axes
            for i in range(n):
                square, cosine = 0.0, S[i, i, lane]
                for j in range(i):
                    square += A[j, i, lane] ** 2
                for j in range(i + 1, n):
                    square += A[i, j, lane] ** 2
                sine = math.sqrt(square)
                factors[i] = math.atan2(sine, cosine) / sine if sine else 1.0
                near += cosine < -0.9
                nearer += (cosine < -0.999999) + 2 * (cosine < 0 and sine < 1e-6)
            rough[lane] = near > 2
            for i in range(n):
                A[i, i, lane] = 0.0 if nearer <= 2 else math.nan
                for j in range(i):
                    # Entries between two planes are noise, which the larger factor would amplify.
                    A[j, i, lane] *= min(factors[i], factors[j])
                    A[i, j, lane] = -A[j, i, lane]
        blocks.multiply(Q, A, T)
        blocks.multiply(T, Qt, X)
        refine = rows(rough)[0] > 0
        if np.any(refine):
            blocks.transpose(X, T)
            blocks.combine(0.5, X, -0.5, T, X)
            blocks.combine(-1 / 8, X, 0.0, X, work[0, 0])
            blocks.multiply(_exp_less_identity(work, 3)[0], P, V)
            blocks.combine(1.0, V, 1.0, P, V)
            blocks.transpose(V, T)
            blocks.combine(0.5, V, -0.5, T, V)  # the skew part of exp(-X) P, which should be zero
            blocks.multiply(A, A, S)
            _differentiate(True, Q, Qt, S, A, V, spare)
            found, step = rows(X), rows(V)
            for k in range(n * n):
                found[k] = found[k] + np.where(refine, step[k], 0)
        blocks.vee(places, X, start, out)


@compiled
def differential(
    places: ndarray, n: int, inverse: bool, w: ndarray, v: ndarray, out: ndarray
) -> None:
    """dExp or its inverse."""
    X, V, S, Q, Qt = np.zeros((5, n, n, WIDTH))
    work = np.zeros((4, n, n, WIDTH))
    for start in range(0, len(w), WIDTH):
        blocks.hat(places, w, start, 1.0, X)
        blocks.hat(places, v, start, 1.0, V)
        blocks.multiply(X, X, S)
        blocks.diagonalise(S, Q, Qt)
        blocks.conjugate(Qt, X, Q, work[0])
        _differentiate(inverse, Q, Qt, S, X, V, work)
        blocks.vee(places, V, start, out)


@compiled
def to_body(places: ndarray, R: ndarray, G: ndarray, out: ndarray) -> None:
    """The gradient in v of <G, R hat(v)>."""
    for b in range(len(R)):
        for k in range(len(places)):
            i, j, total = places[k, 0], places[k, 1], 0.0
            for row in range(R.shape[1]):
                total += R[b, row, i] * G[b, row, j] - R[b, row, j] * G[b, row, i]
            out[b, k] = total


@compiled
def from_body(places: ndarray, R: ndarray, g: ndarray, out: ndarray) -> None:
    """R hat(g) / 2: the gradient in dR of g · vee(Rᵀ dR)."""
    out.fill(0)
    for b in range(len(R)):
        for k in range(len(places)):
            i, j, half = places[k, 0], places[k, 1], g[b, k] / 2
            for row in range(R.shape[1]):
                out[b, row, j] += R[b, row, i] * half
                out[b, row, i] -= R[b, row, j] * half


@helper
def _squarings(w: ndarray) -> int:
    """How many halvings bring every finite row's norm below a half."""
    largest = 0.0
    for b in range(len(w)):
        square = 0.0
        for k in range(w.shape[1]):
            square += np.float64(w[b, k]) ** 2
        if largest < square < math.inf:
            largest = square
    return max(math.frexp(2 * math.sqrt(largest))[1], 0)


@helper
def _exp_less_identity(work: ndarray, squarings: int) -> ndarray:
    """exp(2^squarings · work[0]) - I, which loses nothing when a lane is scaled too far.

    Each of the four in `work` is a sum of blocks times 1, ε, δ and εδ, or just the first block.
    """
    X, XX, F, T = work[0], work[1], work[2], work[3]
    XX.fill(0)
    _add_dual_product(X, X, XX)
    blocks.combine(_TAYLOR[13], X, _TAYLOR[14], XX, F)
    for k in range(11, 0, -2):
        blocks.combine(_TAYLOR[k], X, _TAYLOR[k + 1], XX, T)
        _add_dual_product(XX, F, T)
        F, T = T, F
    for _ in range(squarings):
        blocks.combine(1.0, F, 1.0, F, T)
        _add_dual_product(F, F, T)
        F, T = T, F
    return F


@inlined
def _add_dual_product(A: ndarray, B: ndarray, out: ndarray) -> None:
    for i in range(len(A)):
        for j in range(len(B)):
            if not i & j:
                blocks.add_product(A[i], B[j], out[i | j])


@helper
def _differentiate(
    inverse: bool, Q: ndarray, Qt: ndarray, S: ndarray, X: ndarray, V: ndarray, work: ndarray
) -> None:
    """V becomes even(ad_X) V + odd(ad_X) [X, V]. X is given in the eigenbasis Q of S = X².

    There, a function of ad_X² takes entry (i, j) of V to a mean of its values at θi ± θj times
    that entry, plus their divided difference times the entry of XVX.
    """
    n, T, XV, XVX, XVXX = len(X), work[0], work[1], work[2], work[3]
    blocks.conjugate(Qt, V, Q, T)
    blocks.multiply(X, V, XV)
    blocks.multiply(XV, X, XVX)
    blocks.multiply(X, XVX, XVXX)
    v, xv, xvx, xvxx = rows(V), rows(XV), rows(XVX), rows(XVXX)
    half, sin, cos = rows(T), rows(T)[n:], rows(T)[2 * n :]
    for i in range(n):
        # The floor keeps the divided difference finite, and moves it by under rounding.
        half[i] = np.sqrt(np.maximum(-rows(S)[i * n + i], 1e-16)) * 0.5
        sin[i], cos[i], v[i * n + i] = np.sin(half[i]), np.cos(half[i]), full(0)
        for j in range(i):
            ij, ji = i * n + j, j * n + i
            sc, cs, cc, ss = sin[i] * cos[j], cos[i] * sin[j], cos[i] * cos[j], sin[i] * sin[j]
            even, odd = _factors(half[i] + half[j], sc + cs, cc - ss, inverse)
            even_, odd_ = _factors(half[i] - half[j], sc - cs, cc + ss, inverse)
            # Within one plane the value at θi + θj cancels, and has a pole at a half turn.
            alone = (abs(even) > 1) & _is_one_plane(X, i, j, 1e-29 * abs(even))
            even, odd = np.where(alone, even_, even), np.where(alone, odd_, odd)
            mean = (even + even_) * v[ij] + (odd + odd_) * (xv[ij] - xv[ji])
            difference = (even - even_) * xvx[ij] + (odd - odd_) * (xvxx[ij] - xvxx[ji])
            v[ij] = (mean + difference / (4 * half[i] * half[j])) * 0.5
            v[ji] = -v[ij]
    blocks.conjugate(Q, V, Qt, T)


@inlined
def _factors(h: Lanes, sin: Lanes, cos: Lanes, inverse: bool) -> tuple[Lanes, Lanes]:
    """The functions `even` and `odd` at ad_X = 2ih. A small `sin` need have no right digit."""
    series = full(_TAYLOR[15])
    for k in range(13, 0, -2):
        series = _TAYLOR[k] - series * (h * h)
    sinc = np.where(abs(h) < 0.7, series, sin / h)
    if inverse:
        return cos / sinc, full(0.5)
    return cos * sinc, sinc * sinc * -0.5


@inlined
def _is_one_plane(X: ndarray, i: int, j: int, tolerance: Lanes) -> Lanes:
    """Whether X turns axis i into axis j and no other."""
    row, stray = rows(X)[i * len(X) :], full(0)
    for k in range(len(X)):
        if k != j:
            stray = stray + row[k] * row[k]
    return stray < tolerance * row[j] * row[j]
