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
from torch.nn.functional import pad

from so_lyap.lie.algebra import bracket, dimension, hat, vector_size, vee

# Each correction makes one more order of derivative exact.
CORRECTIONS = 3
# Below this squared angle, closed forms lose digits to cancellation and series take over.
SMALL = 0.04


def exp(w: Tensor) -> Tensor:
    n = vector_size(w)
    if n == 2:
        # In float32, torch's cosine is biased enough to make a long product drift.
        cos, sin = w.double().cos(), w.double().sin()
        return torch.cat([cos, -sin, sin, cos], dim=-1).unflatten(-1, (2, 2)).to(w.dtype)
    X = hat(w)
    if n == 3:
        square = w.square().sum(-1)[..., None, None]
        a = _even(square, lambda t: t.sin() / t, _sine_series(1))
        b = _even(square, lambda t: 2 * ((t / 2).sin() / t) ** 2, _sine_series(2))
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
    for _ in range(3):
        q = (K * q[..., None, :]).sum(-1)
    q = torch.where(q[..., :1] < 0, -q, q) / q.square().sum(-1, keepdim=True).sqrt()
    return _nan_unless_proper(q, R)


def log(R: Tensor) -> Tensor:
    n = R.shape[-1]
    if n == 2:
        a, b, c, d = R.flatten(-2).unbind(-1)
        return torch.where(a * d > b * c, torch.atan2(c - b, a + d), math.nan)[..., None]
    if n == 3:
        q = spinor(R)
        w, v = q[..., :1], q[..., 1:]
        square = v.square().sum(-1, keepdim=True)
        arcsine = [math.comb(2 * k, k) / (4**k * (2 * k + 1)) for k in range(14)]
        return 2 * v * _even(square, lambda sine: torch.atan2(sine, w) / sine, arcsine)
    return log_through(log_value(R.detach()), R)


def log_value(R: Tensor) -> Tensor:
    """log for any n, without derivatives: R's skew part times θ/sin θ, plane by plane.

    That factor has a pole at a half turn, so the far planes take log(-R) plus a turn by π.
    """
    P = _nearest_rotation(R).nan_to_num(0, 0, 0)
    cosines, Q = torch.linalg.eigh((P + P.mT) / 2)
    A = Q.mT @ ((P - P.mT) / 2) @ Q
    # Dividing near from far at a wide gap keeps every cluster of angles on one side.
    edges = pad(pad(cosines, (1, 0), value=-1), (0, 1), value=1).clamp(-0.8, -0.2)
    far = torch.arange(R.shape[-1], device=R.device) < edges.diff().argmax(-1, keepdim=True)
    sign = 1 - 2 * far.double()
    factors = sign / torch.sinc((sign * cosines).clamp(-1, 1).acos() / math.pi)
    X = factors[..., None] * A + math.pi * _quarter_turn(A, far)
    return _nan_unless_proper(vee(Q @ X @ Q.mT), R).to(R.dtype)


def _quarter_turn(A: Tensor, far: Tensor) -> Tensor:
    """The skew A, on the leading axes that `far` marks, with all its singular values set to 1.

    Ward and Gray's route, through a tridiagonal form, finds planes even where A is zero.
    """
    n = A.shape[-1]
    A, Q = A * (far[..., :, None] & far[..., None, :]), _identity(A)
    for k in range(1, n - 1):
        x = A[..., k:, k - 1]
        lead = x[..., :1] + x.norm(dim=-1, keepdim=True).copysign(x[..., :1])
        v = pad(torch.cat([lead, x[..., 1:]], dim=-1), (k, 0))[..., None]
        square = v.square().sum(-2, keepdim=True)
        H = _identity(A) - torch.where(square > 1e-100, 2 / square, 0) * v * v.mT
        A, Q = H @ A @ H, Q @ H
    even, odd = slice(0, n - 1, 2), slice(1, n, 2)
    # The added 2 keeps the other axes from being paired with those of an exact half turn.
    U, _, Vt = torch.linalg.svd(A[..., even, odd] + 2 * (~far[..., odd]).diag_embed())
    half = (Q[..., even] * far[..., None, odd]) @ U @ Vt @ Q[..., odd].mT
    return half - half.mT


def log_through(w: Tensor, R: Tensor) -> Tensor:
    """Gives w, a value of log at R, the derivatives of that branch."""
    w, P = w.detach().double(), _nearest_rotation(R)
    solve = _spectral_solver(w)
    for _ in range(CORRECTIONS):
        error = vee(exp(-w) @ P)
        w = w + solve(error - error.detach())
    return w.to(R.dtype)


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


def _sine_series(shift: int) -> tuple[float, ...]:
    """The series in t² of sin(t)/t for a shift of 1, and of (1 - cos t)/t² for 2."""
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


def _nearest_rotation(R: Tensor) -> Tensor:
    """Newton-Schulz steps in float64, each of which squares the distance."""
    P = R.double()
    for _ in range(3):
        P = 1.5 * P - 0.5 * P @ (P.mT @ P)
    return P


def _nan_unless_proper(result: Tensor, R: Tensor) -> Tensor:
    proper = torch.linalg.det(R.detach()) > 0
    return torch.where(proper[..., None], result, math.nan)


def _identity(X: Tensor) -> Tensor:
    return torch.eye(X.shape[-1], dtype=X.dtype, device=X.device)
