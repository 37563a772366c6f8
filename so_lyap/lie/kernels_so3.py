"""Compiled closed forms for n = 3. Each fills `out` row by row, computing in float64."""

import math
from typing import Any

import numba
import numpy as np
from numpy import ndarray

from so_lyap.lie.formulas import SMALL, bernoulli_series

type Vector = tuple[float, float, float]

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}}
compiled = numba.njit(cache=True, nogil=True, **_OPTIONS)
inlined = numba.njit(forceinline=True, **_OPTIONS)
helper = numba.njit(**_OPTIONS)

_BERNOULLI = np.abs(bernoulli_series(7))
_HALF_ANGLE = np.array(
    [[(-0.25) ** k / math.factorial(2 * k + odd) for odd in (0, 1)] for k in range(11)]
)
_SERIES_REACH = 10  # of θ², just past a half turn
# Rounding picks the side of a half turn, so those rows are left to the one formula.
_HALF_TURN = 1e-6


@compiled
def exp(w: ndarray, out: ndarray) -> None:
    """The first loop has no branch, so it runs on the vector units. The second mends long turns."""
    axes, entries, long = w.ravel(), out.ravel(), 0
    for b in range(len(w)):
        axis = np.float64(axes[3 * b]), np.float64(axes[3 * b + 1]), np.float64(axes[3 * b + 2])
        long += _dot(axis, axis) > _SERIES_REACH
        _write_rotation(axis, _half_angle_series(_dot(axis, axis)), entries, 9 * b)
    for b in range(len(w) if long else 0):
        axis = _row(w, b)
        if _dot(axis, axis) > _SERIES_REACH:
            _write_rotation(axis, _half_angle(_dot(axis, axis)), entries, 9 * b)


@compiled
def spinor(R: ndarray, out: ndarray) -> None:
    for b in range(len(R)):
        c, x, y, z = _quaternion(R, b)
        scale = 1 / math.sqrt(c * c + x * x + y * y + z * z)
        out[b, 0], out[b, 1], out[b, 2], out[b, 3] = scale * c, scale * x, scale * y, scale * z


@compiled
def log(R: ndarray, out: ndarray) -> None:
    for b in range(len(R)):
        c, x, y, z = _quaternion(R, b)
        sine = math.sqrt(x * x + y * y + z * z)
        scale = 2 * math.atan(sine / c) / sine if sine else 2 / c
        out[b, 0], out[b, 1], out[b, 2] = scale * x, scale * y, scale * z


@compiled
def dexp(w: ndarray, v: ndarray, out: ndarray) -> None:
    for b in range(len(w)):
        axis = _row(w, b)
        square = _dot(axis, axis)
        cos, sinc = _half_angle(square)
        second = (1 - sinc * cos) / square if square else 0.0
        _add_brackets(axis, _row(v, b), -sinc * sinc / 2, second, out, b)


@compiled
def dexp_inv(w: ndarray, v: ndarray, out: ndarray) -> None:
    for b in range(len(w)):
        axis = _row(w, b)
        _add_brackets(axis, _row(v, b), 0.5, _cotangent(_dot(axis, axis))[0], out, b)


@compiled
def dexp_inv_gradient(w: ndarray, v: ndarray, g: ndarray, out: ndarray) -> None:
    """The gradient in w of g · dexp_inv(w, v)."""
    for b in range(len(w)):
        W, V, G = _row(w, b), _row(v, b), _row(g, b)
        ww, wv, wg, vg = _dot(W, W), _dot(W, V), _dot(W, G), _dot(V, G)
        c, slope = _cotangent(ww)
        along = 2 * (slope * (wg * wv - ww * vg) - c * vg)
        for k, across in enumerate(_cross(V, G)):
            out[b, k] = across / 2 + c * (wv * G[k] + wg * V[k]) + along * W[k]


@inlined
def _write_rotation(w: Vector, half_angle: tuple[float, float], out: ndarray, at: int) -> None:
    c, sinc = half_angle
    x, y, z = sinc / 2 * w[0], sinc / 2 * w[1], sinc / 2 * w[2]
    cc, xx, yy, zz = c * c, x * x, y * y, z * z
    out[at], out[at + 4], out[at + 8] = cc + xx - yy - zz, cc - xx + yy - zz, cc - xx - yy + zz
    out[at + 7], out[at + 5] = 2 * (y * z + c * x), 2 * (y * z - c * x)
    out[at + 2], out[at + 6] = 2 * (x * z + c * y), 2 * (x * z - c * y)
    out[at + 3], out[at + 1] = 2 * (x * y + c * z), 2 * (x * y - c * z)


@inlined
def _quaternion(R: ndarray, b: int) -> tuple[float, float, float, float]:
    """A positive multiple of formulas.spinor, or NaN for a half turn or a reflection."""
    matrix = R[b]
    p, q, r = _row(matrix, 0), _row(matrix, 1), _row(matrix, 2)
    cx, cy, cz = r[1] - q[2], p[2] - r[0], q[0] - p[1]
    yz, xz, xy = r[1] + q[2], p[2] + r[0], q[0] + p[1]
    cc, xx = 1 + p[0] + q[1] + r[2], 1 + p[0] - q[1] - r[2]
    yy, zz = 1 - p[0] + q[1] - r[2], 1 - p[0] - q[1] + r[2]
    top = max(cc, xx, yy, zz)
    first = 0 if cc == top else 1 if xx == top else 2 if yy == top else 3
    c, x, y, z = 1.0 * (first == 0), 1.0 * (first == 1), 1.0 * (first == 2), 1.0 * (first == 3)
    for _ in range(4):
        c, x, y, z = (
            cc * c + cx * x + cy * y + cz * z,
            cx * c + xx * x + xy * y + xz * z,
            cy * c + xy * x + yy * y + yz * z,
            cz * c + xz * x + yz * y + zz * z,
        )
    clear = abs(c) > _HALF_TURN and _dot(p, _cross(q, r)) > 0
    sign = math.copysign(1, c) if clear else math.nan
    return sign * c, sign * x, sign * y, sign * z


@inlined
def _half_angle(square: float) -> tuple[float, float]:
    """cos h and sin(h)/h with h = θ/2, from θ²."""
    if square > _SERIES_REACH:
        half = math.sqrt(square) / 2
        return math.cos(half), math.sin(half) / half
    return _half_angle_series(square)


@inlined
def _half_angle_series(square: float) -> tuple[float, float]:
    cos = sinc = 0.0
    for k in range(len(_HALF_ANGLE) - 1, -1, -1):
        cos, sinc = cos * square + _HALF_ANGLE[k, 0], sinc * square + _HALF_ANGLE[k, 1]
    return cos, sinc


@inlined
def _cotangent(square: float) -> tuple[float, float]:
    """(1 - h cot h)/θ² with h = θ/2, and its derivative in θ²."""
    if square < SMALL:
        value = slope = 0.0
        for k in range(len(_BERNOULLI) - 1, -1, -1):
            value, slope = value * square + _BERNOULLI[k], slope * square + value
        return value, slope
    cos, sinc = _half_angle(square)
    g = cos / sinc
    return (1 - g) / square, (g * g + g + square / 4 - 2) / (2 * square * square)


@inlined
def _add_brackets(w: Vector, v: Vector, first: float, second: float, out: ndarray, b: int) -> None:
    once = _cross(w, v)
    twice = _cross(w, once)
    for k in range(3):
        out[b, k] = v[k] + first * once[k] + second * twice[k]


@inlined
def _row(array: ndarray, b: int) -> Vector:
    return np.float64(array[b, 0]), np.float64(array[b, 1]), np.float64(array[b, 2])


@inlined
def _dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inlined
def _cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]
