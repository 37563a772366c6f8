"""Compiled maps for any n. Each fills `out`, computing in float64.

Matrices are worked on in blocks of shape (n, n, lanes), with the batch innermost, so that every
inner loop runs on the processor's vector units whatever n is. `places` is algebra.positions(n).
"""

import math

import numpy as np
from numpy import ndarray

from so_lyap.lie.kernels_so3 import compiled, helper, inlined

LANES = 32
_TAYLOR = np.array([1 / math.factorial(k) for k in range(15)])


@compiled
def exp(places: ndarray, w: ndarray, out: ndarray) -> None:
    n, lanes = out.shape[1], min(LANES, len(w))
    work = np.zeros((4, 1, n, n, lanes))
    X = work[0, 0]
    for start in range(0, len(w), LANES):
        squarings = _squarings(w[start : start + LANES])
        _hat(places, w, start, 0.5**squarings, X)
        F = _exp_less_identity(work, squarings)[0]
        for b in range(start, min(start + LANES, len(w))):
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
    lanes = min(LANES, len(w))
    work, S, T = np.zeros((4, 4, n, n, lanes)), _block(n, lanes), _block(n, lanes)
    X = work[0]
    for start in range(0, len(w), LANES):
        squarings = _squarings(w[start : start + LANES]) + 1
        scale = 0.5**squarings
        _hat(places, w, start, -scale, X[0])
        _hat(places, u, start, -scale, X[1])
        _hat(places, g, start, scale, X[2])
        _hat(places, v, start, 1.0, S)
        _multiply(X[2], S, X[3])
        _transpose(X[3], T)
        _combine(1.0, X[3], -1.0, T, X[3])
        F = _exp_less_identity(work, squarings)
        _combine(1.0, F[3], 0.0, S, S)
        for part in range(2):
            _transpose(F[part], T)
            _add_product(T, F[3 - part], S)
        _vee(places, S, start, out)


@compiled
def log(places: ndarray, R: ndarray, rough: ndarray, out: ndarray) -> None:
    """Scales R's skew part by θ/sin θ in the eigenbasis of its symmetric part.

    That loses digits with two planes near a half turn, so those rows are marked as `rough`. Rows
    that are nearer still, or at a half turn, get NaN.
    """
    n, lanes = R.shape[1], min(LANES, len(R))
    P, S, A = _block(n, lanes), _block(n, lanes), _block(n, lanes)
    Q, Qt, T = _block(n, lanes), _block(n, lanes), _block(n, lanes)
    factors = np.empty(n)
    for start in range(0, len(R), LANES):
        for b in range(start, min(start + LANES, len(R))):
            for i in range(n):
                for j in range(n):
                    P[i, j, b - start] = R[b, i, j]
        _orthogonalise(P, S, T)
        _transpose(P, T)
        _combine(0.5, P, 0.5, T, S)
        _combine(0.5, P, -0.5, T, A)
        _diagonalise(S, Q, Qt)
        _conjugate(Qt, A, Q, T)
        for lane in range(lanes):
            near = nearer = 0  # counts of axes
            for i in range(n):
                square, cosine = 0.0, S[i, i, lane]
                for j in range(i):
                    square += A[j, i, lane] ** 2
                for j in range(i + 1, n):
                    square += A[i, j, lane] ** 2
                sine = math.sqrt(square)
                factors[i] = math.atan2(sine, cosine) / sine if sine else 1.0
                near += cosine < -0.98
                nearer += (cosine < -0.999999) + 2 * (cosine < 0 and sine < 1e-6)
            if start + lane < len(R):
                rough[start + lane] = near > 2
            for i in range(n):
                A[i, i, lane] = 0.0 if nearer <= 2 else math.nan
                for j in range(i):
                    # Entries between two planes are noise, which the larger factor would amplify.
                    A[j, i, lane] *= min(factors[i], factors[j])
                    A[i, j, lane] = -A[j, i, lane]
        _conjugate(Q, A, Qt, T)
        _vee(places, A, start, out)


@compiled
def differential(
    places: ndarray, n: int, inverse: bool, w: ndarray, v: ndarray, out: ndarray
) -> None:
    """dExp or its inverse, as even(ad_X) V + odd(ad_X) [X, V], in the eigenbasis of X².

    There, a function of ad_X² takes entry (i, j) of V to a mean of its values at θi ± θj times
    that entry, plus their divided difference times the entry of XVX.
    """
    lanes = min(LANES, len(w))
    X, V, S, T = _block(n, lanes), _block(n, lanes), _block(n, lanes), _block(n, lanes)
    Q, Qt, XV, XVX = _block(n, lanes), _block(n, lanes), _block(n, lanes), _block(n, lanes)
    XVXX, angles = _block(n, lanes), np.empty(n)
    for start in range(0, len(w), LANES):
        _hat(places, w, start, 1.0, X)
        _hat(places, v, start, 1.0, V)
        _multiply(X, X, S)
        _diagonalise(S, Q, Qt)
        _conjugate(Qt, X, Q, T)
        _conjugate(Qt, V, Q, T)
        _multiply(X, V, XV)
        _multiply(XV, X, XVX)
        _multiply(X, XVX, XVXX)
        for lane in range(lanes):
            for i in range(n):
                # The floor keeps the divided difference finite, and moves it by under rounding.
                angles[i] = math.sqrt(max(-S[i, i, lane], 1e-16))
            for i in range(n):
                V[i, i, lane] = 0.0
                for j in range(i):
                    even, odd = _factors((angles[i] + angles[j]) / 2, inverse)
                    even_, odd_ = _factors((angles[i] - angles[j]) / 2, inverse)
                    if abs(even) > 1 and _is_one_plane(X, i, j, lane, 1e-29 * abs(even)):
                        # The value at θi + θj cancels here, and has a pole at a half turn.
                        even, odd = even_, odd_
                    once = XV[i, j, lane] - XV[j, i, lane]
                    thrice = XVXX[i, j, lane] - XVXX[j, i, lane]
                    mean = (even + even_) * V[i, j, lane] + (odd + odd_) * once
                    difference = (even - even_) * XVX[i, j, lane] + (odd - odd_) * thrice
                    V[i, j, lane] = (mean + difference / (angles[i] * angles[j])) / 2
                    V[j, i, lane] = -V[i, j, lane]
        _conjugate(Q, V, Qt, T)
        _vee(places, V, start, out)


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
    _combine(_TAYLOR[13], X, _TAYLOR[14], XX, F)
    for k in range(11, 0, -2):
        _combine(_TAYLOR[k], X, _TAYLOR[k + 1], XX, T)
        _add_dual_product(XX, F, T)
        F, T = T, F
    for _ in range(squarings):
        _combine(1.0, F, 1.0, F, T)
        _add_dual_product(F, F, T)
        F, T = T, F
    return F


@inlined
def _add_dual_product(A: ndarray, B: ndarray, out: ndarray) -> None:
    for i in range(len(A)):
        for j in range(len(B)):
            if not i & j:
                _add_product(A[i], B[j], out[i | j])


@helper
def _factors(h: float, inverse: bool) -> tuple[float, float]:
    """The functions `even` and `odd` at ad_X = 2ih."""
    sinc = math.sin(h) / h if h else 1.0
    if inverse:
        return math.cos(h) / sinc, 0.5
    return math.cos(h) * sinc, -sinc * sinc / 2


@inlined
def _is_one_plane(X: ndarray, i: int, j: int, lane: int, tolerance: float) -> bool:
    """Whether X turns axis i into axis j and no other."""
    stray = 0.0
    for k in range(len(X)):
        stray += X[i, k, lane] ** 2 if k != j else 0.0
    return bool(stray < tolerance * X[i, j, lane] ** 2)


@helper
def _diagonalise(S: ndarray, Q: ndarray, Qt: ndarray) -> None:
    """Jacobi's method. The eigenvalues of the symmetric S end up on its diagonal."""
    n, _, lanes = S.shape
    cos, sin, shift, floor = np.empty(lanes), np.empty(lanes), np.empty(lanes), np.zeros(lanes)
    Qt.fill(0)
    for p in range(n):
        for lane in range(lanes):
            Qt[p, p, lane] = 1.0
            floor[lane] = max(floor[lane], 1e-16 * abs(S[p, p, lane]), 1e-100)
    for _ in range(30):
        turned = False
        for p in range(n):
            for q in range(p + 1, n):
                pending = 0
                for lane in range(lanes):
                    pending += abs(S[p, q, lane]) > floor[lane]
                if not pending:
                    continue
                turned = True
                for lane in range(lanes):
                    off, gap = S[p, q, lane], (S[q, q, lane] - S[p, p, lane]) / 2
                    root = math.copysign(math.sqrt(gap * gap + off * off), gap)
                    tan = off / (gap + root) if abs(off) > floor[lane] else 0.0
                    cos[lane] = 1 / math.sqrt(1 + tan * tan)
                    sin[lane], shift[lane] = tan * cos[lane], tan * off
                for lane in range(lanes):
                    S[p, p, lane] -= shift[lane]
                    S[q, q, lane] += shift[lane]
                    S[p, q, lane] = 0.0
                for k in range(n):
                    _turn(Qt, p, k, q, k, cos, sin)
                    if k != p and k != q:
                        _turn(S, min(p, k), max(p, k), min(q, k), max(q, k), cos, sin)
        if not turned:
            break
    _transpose(Qt, Q)
    _orthogonalise(Q, Qt, np.empty_like(Q))
    _transpose(Q, Qt)


@inlined
def _turn(A: ndarray, i: int, j: int, p: int, q: int, cos: ndarray, sin: ndarray) -> None:
    for lane in range(len(cos)):
        a, b = A[i, j, lane], A[p, q, lane]
        A[i, j, lane] = cos[lane] * a - sin[lane] * b
        A[p, q, lane] = sin[lane] * a + cos[lane] * b


@helper
def _orthogonalise(P: ndarray, E: ndarray, T: ndarray) -> None:
    """Newton-Schulz steps towards the nearest rotation, each of which squares the distance."""
    for _ in range(3):
        _transpose(P, T)
        _multiply(T, P, E)
        for i in range(len(P)):
            for lane in range(P.shape[2]):
                E[i, i, lane] -= 1
        far = 0
        for error in E.ravel():
            far += abs(error) > 1e-8
        _multiply(P, E, T)
        _combine(1.0, P, -0.5, T, P)
        if not far:
            break


@helper
def _block(n: int, lanes: int) -> ndarray:
    return np.zeros((n, n, lanes))


@helper
def _hat(places: ndarray, w: ndarray, start: int, scale: float, X: ndarray) -> None:
    X.fill(0)
    for k in range(len(places)):
        i, j = places[k, 0], places[k, 1]
        for lane in range(min(LANES, len(w) - start)):
            X[i, j, lane] = scale * w[start + lane, k]
            X[j, i, lane] = -X[i, j, lane]


@helper
def _vee(places: ndarray, X: ndarray, start: int, out: ndarray) -> None:
    for k in range(len(places)):
        i, j = places[k, 0], places[k, 1]
        for lane in range(min(LANES, len(out) - start)):
            out[start + lane, k] = (X[i, j, lane] - X[j, i, lane]) / 2


@helper
def _transpose(A: ndarray, out: ndarray) -> None:
    for i in range(len(A)):
        for j in range(len(A)):
            for lane in range(A.shape[2]):
                out[i, j, lane] = A[j, i, lane]


@helper
def _combine(a: float, A: ndarray, b: float, B: ndarray, out: ndarray) -> None:
    first, second, total = A.ravel(), B.ravel(), out.ravel()
    for k in range(len(total)):
        total[k] = a * first[k] + b * second[k]


@helper
def _add_product(A: ndarray, B: ndarray, out: ndarray) -> None:
    n, _, lanes = A.shape
    for i in range(n):
        for j in range(n):
            for k in range(0, n - 1, 2):
                for lane in range(lanes):
                    pair = A[i, k, lane] * B[k, j, lane] + A[i, k + 1, lane] * B[k + 1, j, lane]
                    out[i, j, lane] += pair
            if n % 2:
                for lane in range(lanes):
                    out[i, j, lane] += A[i, n - 1, lane] * B[n - 1, j, lane]


@helper
def _multiply(A: ndarray, B: ndarray, out: ndarray) -> None:
    out.fill(0)
    _add_product(A, B, out)


@helper
def _conjugate(left: ndarray, A: ndarray, right: ndarray, T: ndarray) -> None:
    """A becomes left A right."""
    _multiply(left, A, T)
    _multiply(T, right, A)
