"""Writes the Lie maps as scalar arithmetic, so that a target language needs no linear algebra."""

import math
from collections.abc import Iterable
from typing import Any, override

import numpy as np
from numpy.polynomial import Chebyshev

from so_lyap import lie
from so_lyap.graph import Builder, Scalar, Scalars
from so_lyap.graph.builder import Operand
from so_lyap.graph.lowering import basis

# The least cos(angle/2) at which log is computed for n >= 4. The chart's cut lies before it.
_CLEARANCE = 5e-4


class PortableBuilder(Builder):
    """Its graphs hold stored scalar operations and networks, and nothing else."""

    @override
    def apply(self, op: str, *operands: Operand, data: float | None = None) -> Scalar:
        if op == "gate":
            a, b = map(self.wrap, operands)
            return a.apply("where", a * b, 0)
        return super().apply(op, *operands, data=data)

    @override
    def block(self, op: str, operands: Iterable[Operand], data: Any = None) -> Scalars:
        if op != "lie_log":
            return super().block(op, operands, data)
        entries = self.array(operands)
        R = entries.reshape(math.isqrt(len(entries)), -1)
        return _log_so3(R) if len(R) == 3 else _log(R)


def spinor(R: Scalars) -> Scalars:
    """`lie.spinor`: the top eigenvector of a matrix that is 4qqᵀ for a rotation."""
    axis, trace = 2 * _vee(R), np.trace(R)
    if len(R) == 2:
        length = (trace * trace + axis @ axis) ** 0.5
        K = np.array([[length + trace, axis[0]], [axis[0], length - trace]])
    else:
        lower = np.column_stack([axis, R + R.T + np.eye(3) * (1 - trace)])
        K = np.vstack([[1 + trace, *axis], lower])
    q, largest = K[0], K[0, 0]
    for k in range(1, len(K)):
        q, largest = choose(largest.apply("lt", K[k, k]), K[k], q), largest.apply("max", K[k, k])
    for _ in range(3):
        q = K @ q
    unit: Scalars = q * (q[0].apply("lt", 0).apply("where", -1, 1) / (q @ q) ** 0.5)
    return unit


def choose(test: Scalar, first: Scalars, second: Scalars) -> Scalars:
    return np.array([test.apply("where", a, b) for a, b in zip(first, second, strict=True)])


def _log_so3(R: Scalars) -> Scalars:
    w, *rest = spinor(R)
    v = np.array(rest)
    sine = (v @ v) ** 0.5
    omega: Scalars = v * (2 * sine.apply("where", sine.apply("atan2", w) / sine, 1))
    return omega


def _log(R: Scalars) -> Scalars:
    """Twice the log of the square root, or NaN too close to a half turn."""
    identity = np.eye(len(R))
    for _ in range(2):
        R = R @ (identity * 1.5 - (R.T @ R) * 0.5)
    # The root is the polar factor of (I + R)/2, whose singular values lie between `low` and 1.
    # Each Newton–Schulz step is scaled to send both ends of that range to the same value.
    root, low = (identity + R) * 0.5, _CLEARANCE
    while low < 1 - 1e-15:
        scale = math.sqrt(3 / (1 + low + low * low))
        root = root @ (identity * (1.5 * scale) - (root.T @ root) * (0.5 * scale**3))
        low = 1.5 * scale * low - 0.5 * (scale * low) ** 3
    # θ/sin θ as a polynomial in the symmetric part, by Clenshaw's recurrence.
    series = Chebyshev.interpolate(lambda c: 1 / np.sinc(np.arccos(c) / np.pi), 19, (0, 1)).coef
    T = root + root.T - identity
    last, earlier = 0 * identity, 0 * identity
    for coefficient in series[:0:-1]:
        last, earlier = (T @ last) * 2 - earlier + identity * coefficient, last
    omega = _vee((T @ last - earlier + identity * series[0]) @ (root - root.T))
    shortfall = len(R) - sum(entry * entry for entry in root.flat)
    return choose(
        omega[0].builder.apply("lt", shortfall, 1e-12), omega, np.full(len(omega), math.nan)
    )


def _vee(X: Scalars) -> Scalars:
    return np.tensordot(basis(lie.dimension(len(X))) / 2, X)
