"""The maps as plain torch operations: right on any device and under every kind of autodiff.

Derivatives never pass through an eigendecomposition, where they are wrong at repeated angles. A
decomposition finds the value alone, and corrections that vanish in value carry the derivatives.
"""

import functools
import math
from collections.abc import Callable, Sequence
from fractions import Fraction

import torch
from torch import Tensor

from so_lyap.lie.algebra import bracket, dimension, hat, vector_size, vee

# Each correction makes one more order of derivative exact.
CORRECTIONS = 3
# Below this squared angle, closed forms lose digits to cancellation and series take over.
SMALL = 0.25


def exp(w: Tensor) -> Tensor:
    n, X = vector_size(w), hat(w)
    if n == 2:
        return w.cos()[..., None] * _identity(X) + hat(w.sin())
    if n == 3:
        square = w.square().sum(-1)[..., None, None]
        a = _even(square, lambda t: t.sin() / t, sine_series(1))
        b = _even(square, lambda t: 2 * ((t / 2).sin() / t) ** 2, sine_series(2))
        return _identity(X) + a * X + b * (X @ X)
    return torch.linalg.matrix_exp(X.double()).to(w.dtype)


def spinor(R: Tensor) -> Tensor:
    if R.shape[-1] == 2:
        half = log(R) / 2
        return torch.cat([half.cos().abs(), half.sin()], dim=-1)
    # K is 4qqᵀ for a rotation, and its top eigenvector is the nearest rotation's q otherwise.
    trace = R.diagonal(dim1=-2, dim2=-1).sum(-1, keepdim=True)
    axis = 2 * vee(R)
    lower = torch.cat([axis[..., None], R + R.mT + (1 - trace[..., None]) * _identity(R)], dim=-1)
    K = torch.cat([torch.cat([1 + trace, axis], dim=-1)[..., None, :], lower], dim=-2)
    largest = K.diagonal(dim1=-2, dim2=-1).argmax(-1)
    q = K.take_along_dim(largest[..., None, None], dim=-2).squeeze(-2)
    for _ in range(CORRECTIONS):
        q = (K * q[..., None, :]).sum(-1)
    q = torch.where(q[..., :1] < 0, -q, q) / q.square().sum(-1, keepdim=True).sqrt()
    return _nan_unless_proper(q, R)


def log(R: Tensor) -> Tensor:
    n = R.shape[-1]
    if n == 2:
        angle = torch.atan2(R[..., 1, 0] - R[..., 0, 1], R[..., 0, 0] + R[..., 1, 1])
        return _nan_unless_proper(angle[..., None], R)
    if n == 3:
        q = spinor(R)
        w, v = q[..., :1], q[..., 1:]
        square = v.square().sum(-1, keepdim=True)
        arcsine = [math.comb(2 * k, k) / (4**k * (2 * k + 1)) for k in range(26)]
        return 2 * v * _even(square, lambda sine: torch.atan2(sine, w) / sine, arcsine)
    P = R.double()
    for _ in range(CORRECTIONS):  # Newton-Schulz steps towards the nearest rotation.
        P = 1.5 * P - 0.5 * P @ (P.mT @ P)
    w = start = schur_log(P.detach())
    solve = _spectral_solver(start)
    for _ in range(CORRECTIONS):
        error = vee(exp(-w) @ P)
        w = w + solve(error - error.detach())
    return _nan_unless_proper(w.to(R.dtype), R)


def schur_log(R: Tensor) -> Tensor:
    """The value of log for any n, from the planes that R turns, half turns included."""
    n = R.shape[-1]
    R = R.nan_to_num(0, 0, 0)
    values, vectors = torch.linalg.eig(R)
    # LAPACK lists conjugates side by side, and a stable sort keeps them so. Eigenvalues -1 go
    # first, where any two span a half turn's plane, and eigenvalues 1 go last.
    order = torch.where(values.imag == 0, values.real, 0).argsort(dim=-1, stable=True)
    columns = torch.where(values.imag[..., None, :] < 0, vectors.imag, vectors.real)
    Q = torch.linalg.qr(columns.take_along_dim(order[..., None, :], dim=-1)).Q
    u, v = Q[..., 0 : n - 1 : 2], Q[..., 1::2]
    Ru, Rv = R @ u, R @ v
    angles = torch.atan2((v * Ru - u * Rv).sum(-2), (u * Ru + v * Rv).sum(-2))
    return 2 * vee(v * angles[..., None, :] @ u.mT)


def dexp(w: Tensor, v: Tensor) -> Tensor:
    """The body rate of exp(w + tv) at t = 0, from one exponential of a block matrix."""
    n = vector_size(w)
    # The result is linear in v, and a large v would cost the exponential its accuracy.
    scale = v.detach().abs().amax(-1, keepdim=True).clamp(min=1)
    X, V = torch.broadcast_tensors(hat(w), hat(v / scale))
    block = torch.cat([torch.cat([X, V], dim=-1), torch.cat([0 * X, X], dim=-1)], dim=-2)
    top = torch.linalg.matrix_exp(block)[..., :n, :]
    return scale * vee(top[..., :n].mT @ top[..., n:])


def dexp_inv(w: Tensor, v: Tensor) -> Tensor:
    n = vector_size(w)
    if n == 2:
        return v + 0 * w
    if n == 3:
        square = w.square().sum(-1, keepdim=True)
        series = [abs(term) for term in bernoulli_series(8)]
        c = _even(square, lambda t: (1 - t / 2 / (t / 2).tan()) / t**2, series)
        wv = torch.linalg.cross(w, v)
        return v + wv / 2 + c * torch.linalg.cross(w, wv)
    dtype, w, v = w.dtype, w.double(), v.double()
    solve = _spectral_solver(w.detach())
    u = solve(v)
    for _ in range(CORRECTIONS):
        error = v - dexp(w, u)
        u = u + solve(error - error.detach())
    return u.to(dtype)


def dexp_inv_series(w: Tensor, v: Tensor, terms: int) -> Tensor:
    """v + [X, v]/2 + the first `terms` of the sum of B_2k / (2k)! ad_X^2k v."""
    X, power = hat(w), hat(v)
    total = power + bracket(X, power) / 2
    for coefficient in bernoulli_series(terms):
        power = bracket(X, bracket(X, power))
        total = total + coefficient * power
    return vee(total)


def dexp_inv_block(w: Tensor, v: Tensor) -> Tensor:
    """Builds the matrix of dExp, one block exponential for each column, and solves with it."""
    basis = torch.eye(dimension(vector_size(w)), dtype=w.dtype, device=w.device)
    J = torch.stack([dexp(w, e) for e in basis], dim=-1)
    return (torch.linalg.inv(J) @ v[..., None]).squeeze(-1)


@functools.cache
def bernoulli_series(terms: int) -> tuple[float, ...]:
    """B_2k / (2k)! for k = 1, ..., terms."""
    series = [Fraction(1)]
    for k in range(1, terms + 1):
        known = sum(b / math.factorial(2 * (k - j) + 1) for j, b in enumerate(series))
        series.append(Fraction(1, 2 * math.factorial(2 * k)) - known)
    return tuple(map(float, series[1:]))


def sine_series(shift: int) -> tuple[float, ...]:
    """The series in t² of sin(t)/t, (1 - cos t)/t² and (t - sin t)/t³, for shifts 1, 2 and 3."""
    return tuple((-1) ** k / math.factorial(2 * k + shift) for k in range(8))


def _spectral_solver(w: Tensor) -> Callable[[Tensor], Tensor]:
    """v -> dexp_inv(w, v). In the eigenbasis of i hat(w), this scales each entry of hat(v)."""
    X = hat(w)
    values, U = torch.linalg.eigh(1j * X.nan_to_num(0, 0, 0))
    h = (values[..., :, None] - values[..., None, :]) / 2
    factors = h.cos() / torch.sinc(h / math.pi) - 1j * h + 0 * X
    return lambda v: vee((U @ (factors * (U.mH @ hat(v).to(U.dtype) @ U)) @ U.mH).real)


def _even(
    square: Tensor, closed_form: Callable[[Tensor], Tensor], series: Sequence[float]
) -> Tensor:
    """An even function of t from t², with finite derivatives at 0."""
    small = square < SMALL
    near = torch.where(small, square, 0)
    total = torch.zeros_like(near)
    for coefficient in reversed(series):
        total = total * near + coefficient
    return torch.where(small, total, closed_form(torch.where(small, SMALL, square).sqrt()))


def _nan_unless_proper(result: Tensor, R: Tensor) -> Tensor:
    proper = torch.linalg.det(R.detach()) > 0
    return torch.where(proper[..., None], result, math.nan)


def _identity(X: Tensor) -> Tensor:
    return torch.eye(X.shape[-1], dtype=X.dtype, device=X.device)
