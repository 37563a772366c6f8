"""Second-order Taylor models on the cube of t, |tᵢ| ≤ 1, and their arithmetic.

A model of v(t) is a polynomial P and a bound on the deviation |v − P|. P is a constant, then a
coefficient for each tᵢ, then one for each pair i ≤ j: of tᵢtⱼ, or of 2tᵢ² − 1 if i = j. Every one
of these terms lies in [−1, 1]. An infinite bound means that v may be undefined or irregular on the
cell, and it spreads to all that depends on v.

Each operation also writes a trace: the result's deviation is ALPHA times that of its first
argument, plus BETA times that of its second, plus at most LOCAL.
"""

import numpy as np

from so_lyap.lanes import Lanes, Rows, compiled, full
from so_lyap.proof.core.functions import parabola

# The rows of a model. SLOPE and CURVE bound its linear and quadratic parts, and SIZE bounds |v|.
DEVIATION, SIZE, SLOPE, CURVE, CENTRE, LINEAR = range(6)
# The rows of a trace. BLAME has one for each tᵢ, and only guides the search.
LOCAL, ALPHA, BETA, ADJOINT, BLAME = range(5)

#: Twice the unit roundoff.
ULP = 2.0**-52
#: Makes an upper bound of a rounded sum of up to 2^20 products of non-negative numbers.
UP = 1.0 + 2.0**-30
#: Nothing larger counts as finite, so that TINY covers every underflow in one operation.
HUGE, TINY = 2.0**200, 2.0**-300


@compiled
def model_rows(dims: int) -> int:
    return LINEAR + dims + dims * (dims + 1) // 2


@compiled
def finish(out: Rows, dims: int, deviation: Lanes) -> None:
    """Completes a model whose coefficients are written."""
    slope, curve = full(0.0), full(0.0)
    for k in range(LINEAR, LINEAR + dims):
        slope = slope + abs(out[k])
    for k in range(LINEAR + dims, model_rows(dims)):
        curve = curve + abs(out[k])
    size = (abs(out[CENTRE]) + slope + curve + deviation) * UP
    out[SLOPE], out[CURVE] = slope * UP, curve * UP
    out[SIZE] = size
    out[DEVIATION] = np.where(size < HUGE, deviation * UP, np.inf)


@compiled
def reach(a: Rows) -> Lanes:
    """A bound on how far v is from the constant coefficient."""
    return (a[SLOPE] + a[CURVE] + a[DEVIATION]) * UP


@compiled
def _pair(dims: int, i: int, j: int) -> int:
    """The row of the coefficient for i ≤ j."""
    return LINEAR + dims + i * (2 * dims - 1 - i) // 2 + j


@compiled
def _cubic(out: Rows, dims: int, a: Rows, b: Rows) -> Lanes:
    """Expands each model's linear part times the other's quadratic part. Adds the linear terms
    to `out`, and returns the sum of the other coefficients' sizes.

    With T₂ = 2t² − 1 and T₃ = 4t³ − 3t, which both lie in [−1, 1],
    tᵢ·T₂(tᵢ) = (tᵢ + T₃(tᵢ))/2 and tᵢ·tᵢtⱼ = (tⱼ + T₂(tᵢ)·tⱼ)/2.
    """
    rest, x, y = full(0.0), a[LINEAR:], b[LINEAR:]
    for i in range(dims):
        ii = _pair(dims, i, i)
        half = 0.5 * (x[i] * b[ii] + y[i] * a[ii])
        out[LINEAR + i] = out[LINEAR + i] + half
        rest = rest + abs(half)
        for j in range(i + 1, dims):
            ij, jj = _pair(dims, i, j), _pair(dims, j, j)
            to_j, to_i = 0.5 * (x[i] * b[ij] + y[i] * a[ij]), 0.5 * (x[j] * b[ij] + y[j] * a[ij])
            out[LINEAR + i], out[LINEAR + j] = out[LINEAR + i] + to_i, out[LINEAR + j] + to_j
            some = abs(to_j + x[j] * b[ii] + y[j] * a[ii]) + abs(to_i + x[i] * b[jj] + y[i] * a[jj])
            for k in range(j + 1, dims):
                ik, jk = ij + k - j, jj + k - j
                first = x[i] * b[jk] + x[j] * b[ik] + x[k] * b[ij]
                some = some + abs(first + y[i] * a[jk] + y[j] * a[ik] + y[k] * a[ij])
            rest = rest + some
    return rest


@compiled
def combine(
    out: Rows,
    trace: Rows,
    dims: int,
    a: Rows,
    b: Rows,
    form: tuple[Lanes, ...],
    a_or_b: Lanes,
    sharp: bool,
) -> None:
    """c + α·(a − a₀) + β·(b − b₀) + γ·(a − a₀)(b − b₀) ± e, for form = (c, α, β, γ, e).

    Where `a_or_b` is positive the result is a alone, where it is negative b alone, and the other
    may then be undefined. `sharp` about halves the error of the cubic terms, in twice the time.
    """
    c, alpha, beta, gamma, error = form
    off_a = np.where(a_or_b < 0.0, 0.0, a[DEVIATION])
    off_b = np.where(a_or_b > 0.0, 0.0, b[DEVIATION])
    span_a, span_b = a[SLOPE] + a[CURVE], b[SLOPE] + b[CURVE]
    for i in range(LINEAR, LINEAR + dims):
        out[i] = full(0.0)
    cubic = _cubic(out, dims, a, b) if sharp else a[SLOPE] * b[CURVE] + a[CURVE] * b[SLOPE]
    dropped = cubic + a[CURVE] * b[CURVE] + off_a * (span_b + off_b) + span_a * off_b
    size = abs(c) + abs(alpha) * span_a + abs(beta) * span_b + abs(gamma) * span_a * span_b
    local = (error + abs(gamma) * dropped + (dims + 8) * ULP * size + TINY) * UP
    deviation = local + abs(alpha) * off_a + abs(beta) * off_b

    # Undefined lanes get zero coefficients, so that a branch that is not taken spoils nothing.
    finite = deviation + size + abs(alpha) + abs(beta) + abs(gamma) < HUGE
    c, gamma = np.where(finite, c, 0.0), np.where(finite, gamma, 0.0)
    alpha, beta = np.where(finite, alpha, 0.0), np.where(finite, beta, 0.0)
    local = np.where(finite, local, 0.0)
    trace[LOCAL], trace[ALPHA], trace[BETA] = local, alpha, beta
    share_a, share_b = local / (a[SLOPE] + TINY), local / (b[SLOPE] + TINY)

    k = LINEAR + dims
    for i in range(LINEAR, LINEAR + dims):
        out[i] = alpha * a[i] + beta * b[i] + gamma * out[i]
        trace[BLAME + i - LINEAR] = share_a * abs(a[i]) + share_b * abs(b[i])
        with_a, with_b = gamma * a[i], gamma * b[i]
        half_square = 0.5 * with_a * b[i]
        c = c + half_square
        out[k] = alpha * a[k] + beta * b[k] + half_square
        k += 1
        for j in range(i + 1, LINEAR + dims):
            out[k] = alpha * a[k] + beta * b[k] + with_a * b[j] + with_b * a[j]
            k += 1
    out[CENTRE] = c
    finish(out, dims, np.where(finite, deviation, np.inf))


type Form = tuple[Lanes, Lanes, Lanes, Lanes, Lanes]


@compiled
def product(a: Rows, b: Rows) -> Form:
    return a[CENTRE] * b[CENTRE], b[CENTRE], a[CENTRE], full(1.0), full(0.0)


@compiled
def smooth(function: int, a: Rows) -> Form:
    c0, c1, c2, error = parabola(function, a[CENTRE], reach(a))
    return c0, c1, full(0.0), c2, error


@compiled
def constant(c: Lanes, error: Lanes) -> Form:
    return c, full(0.0), full(0.0), full(0.0), error


@compiled
def sign(a: Rows, undecided: float) -> Form:
    """±1. If a may vanish on the cell, 0 ± `undecided`: 1 for a kink, and infinite for a jump."""
    decided = abs(a[CENTRE]) > reach(a)
    side = np.where(a[CENTRE] > 0.0, full(1.0), -1.0)
    return constant(np.where(decided, side, 0.0), np.where(decided, full(0.0), undecided))


@compiled
def ramp(a: Rows, left: float) -> Form:
    """max(a, left·a) for left ≤ 0 lies between its chord and the parallel line through zero."""
    m, h = a[CENTRE], reach(a)
    slope = np.minimum(np.maximum(0.5 * (1.0 + left + (1.0 - left) * m / h), left), 1.0)
    # The excess over slope·a is convex and not negative, so it is largest at an end.
    gap = np.maximum((1.0 - slope) * (m + h), (slope - left) * (h - m))
    gap = np.maximum(gap, 0.0) * UP
    return slope * m + 0.5 * gap, slope, full(0.0), full(0.0), 0.5 * gap + ULP * abs(slope * m)


@compiled
def verdict(test: Rows) -> Lanes:
    """For a test whose value is 0 or 1: 1 if it holds all over the cell, −1 if nowhere, or 0."""
    never = np.where((abs(test[CENTRE]) + reach(test)) * UP < 1.0, full(-1.0), 0.0)
    return np.where(test[CENTRE] > reach(test), 1.0, never)


@compiled
def choice(a: Rows, b: Rows, difference: Rows, test: Rows) -> Form:
    """a where the test holds and b elsewhere; if that is undecided, their mean ± |a − b|/2."""
    side = verdict(test)
    alpha, beta = 0.5 + 0.5 * side, 0.5 - 0.5 * side
    either = 0.5 * difference[SIZE] + 0.0 * test[DEVIATION]
    error = np.where(side == 0.0, either, 0.0)
    return alpha * a[CENTRE] + beta * b[CENTRE], alpha, beta, full(0.0), error


@compiled
def coordinate(out: Rows, trace: Rows, dims: int, low: Lanes, high: Lanes, place: Lanes) -> None:
    """A quantity that runs from low to high along the variable t[place]."""
    radius = 0.5 * (high - low)
    out[CENTRE] = 0.5 * (low + high)
    for k in range(LINEAR, model_rows(dims)):
        out[k] = full(0.0)
    for i in range(dims):
        out[LINEAR + i] = np.where(place == i, radius, 0.0)
    local = np.where(place < dims, 0.0, radius) + 2 * ULP * (abs(low) + abs(high)) + TINY
    trace[LOCAL] = local * UP
    finish(out, dims, local)
