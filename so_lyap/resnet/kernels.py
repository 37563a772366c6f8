"""A manifold ResNet for n = 3 and its adjoint, compiled. `layers.py` is the plain twin.

A state is a 3-by-k matrix, flattened: k = 1 on the sphere and k = 3 on SO(3). A row of `theta` is
one layer's (w, b, a). The adjoint λ pairs with a small turn ε of the state, x ← Exp(ε) x, so it has
three entries on either manifold.
"""

import math

import numpy as np
from numba import njit
from numpy.typing import NDArray

type Array = NDArray[np.float64]
type Vector = tuple[float, float, float]

_compile = njit(cache=True, fastmath={"contract", "reassoc", "nsz", "arcp"}, error_model="numpy")

# A layer's record on the tape: its turn u, the coefficients of exp(u), its input, its sigmoids.
_INPUT = 6


@_compile
def _series(u: Vector, first: float, second: float, v: Vector) -> Vector:
    """(I + first·û + second·û²) v."""
    p = (u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0])
    q = (u[1] * p[2] - u[2] * p[1], u[2] * p[0] - u[0] * p[2], u[0] * p[1] - u[1] * p[0])
    return (
        v[0] + first * p[0] + second * q[0],
        v[1] + first * p[1] + second * q[1],
        v[2] + first * p[2] + second * q[2],
    )


@_compile
def _coefficients(t: float) -> Vector:
    """sin θ / θ, (1 − cos θ) / θ² and (θ − sin θ) / θ³, for t = θ²."""
    if t < 0.01:
        b = (1 - t / 12 * (1 - t / 30 * (1 - t / 56 * (1 - t / 90)))) / 2
        c = (1 - t / 20 * (1 - t / 42 * (1 - t / 72 * (1 - t / 110)))) / 6
        return 1 - t * c, b, c
    angle = math.sqrt(t)
    sine, cosine = math.sin(angle / 2), math.cos(angle / 2)
    a = 2 * sine * cosine / angle
    return a, 2 * sine * sine / t, (1 - a) / t


@_compile
def forward(theta: Array, steps: Array, x: Array, context: Array) -> tuple[Array, Array]:
    """The outputs, and the tape for `pull_back`."""
    count, size = x.shape
    m, k, inputs = len(steps), size // 3, size + context.shape[1]
    x = x.copy()
    tape = np.empty((len(theta), count, _INPUT + size + m))
    for layer in range(len(theta)):
        for s in range(count):
            u = (0.0, 0.0, 0.0)
            for j in range(size):
                tape[layer, s, _INPUT + j] = x[s, j]
            for i in range(m):
                z = theta[layer, m * inputs + i]
                for j in range(size):
                    z += theta[layer, i * inputs + j] * x[s, j]
                for j in range(size, inputs):
                    z += theta[layer, i * inputs + j] * context[s, j - size]
                sigma = tape[layer, s, _INPUT + size + i] = 1 / (1 + math.exp(-z))
                g = theta[layer, m * inputs + m + i] * sigma
                u = (u[0] + g * steps[i, 0], u[1] + g * steps[i, 1], u[2] + g * steps[i, 2])
            a, b, c = _coefficients(u[0] * u[0] + u[1] * u[1] + u[2] * u[2])
            tape[layer, s, 0], tape[layer, s, 1], tape[layer, s, 2] = u
            tape[layer, s, 3], tape[layer, s, 4], tape[layer, s, 5] = a, b, c
            for j in range(k):
                column = (x[s, j], x[s, k + j], x[s, 2 * k + j])
                x[s, j], x[s, k + j], x[s, 2 * k + j] = _series(u, a, b, column)
    return x, tape


@_compile
def pull_back(
    theta: Array, steps: Array, tape: Array, context: Array, adjoint: Array, out: Array
) -> None:
    """Adds the derivative along each adjoint (samples, r, 3) to `out`, and overwrites `adjoint`.

    `out` has shape (samples, r, *theta.shape), or 1 on the first axis to sum over the samples.
    """
    m = len(steps)
    size = tape.shape[2] - _INPUT - m
    k, inputs = size // 3, size + context.shape[1]
    for layer in range(len(theta) - 1, -1, -1):
        for s in range(len(adjoint)):
            row = s if len(out) > 1 else 0
            u = (tape[layer, s, 0], tape[layer, s, 1], tape[layer, s, 2])
            a, b, c = tape[layer, s, 3], tape[layer, s, 4], tape[layer, s, 5]
            for r in range(adjoint.shape[1]):
                after = (adjoint[s, r, 0], adjoint[s, r, 1], adjoint[s, r, 2])
                du = _series(u, -b, c, after)  # the transposed left Jacobian of exp
                l0, l1, l2 = _series(u, -a, b, after)  # exp(u)ᵀ
                for i in range(m):
                    sigma = tape[layer, s, _INPUT + size + i]
                    da = sigma * (du[0] * steps[i, 0] + du[1] * steps[i, 1] + du[2] * steps[i, 2])
                    dz = da * theta[layer, m * inputs + m + i] * (1 - sigma)
                    out[row, r, layer, m * inputs + m + i] += da
                    out[row, r, layer, m * inputs + i] += dz
                    for j in range(size, inputs):
                        out[row, r, layer, i * inputs + j] += dz * context[s, j - size]
                    for j in range(k):
                        at, w = _INPUT + j, i * inputs + j
                        x0, x1 = tape[layer, s, at], tape[layer, s, at + k]
                        x2 = tape[layer, s, at + 2 * k]
                        w0, w1, w2 = theta[layer, w], theta[layer, w + k], theta[layer, w + 2 * k]
                        out[row, r, layer, w] += dz * x0
                        out[row, r, layer, w + k] += dz * x1
                        out[row, r, layer, w + 2 * k] += dz * x2
                        l0 += dz * (x1 * w2 - x2 * w1)
                        l1 += dz * (x2 * w0 - x0 * w2)
                        l2 += dz * (x0 * w1 - x1 * w0)
                adjoint[s, r, 0], adjoint[s, r, 1], adjoint[s, r, 2] = l0, l1, l2
