"""A parabola for each smooth function of one variable, with a bound on its error."""

import math
from enum import IntEnum

import numpy as np

from so_lyap.lanes import Lanes, compiled, full, two_to


class Function(IntEnum):
    TANH = 0
    SECH2 = 1
    EXP = 2
    SIN = 3
    COS = 4
    ATAN = 5
    # The rest need a positive argument, or for RECIPROCAL one of a single sign.
    LOG = 6
    RECIPROCAL = 7
    SQRT = 8


#: Each value is right to 2^-49 of its size, or of 1 if that is more and the function is bounded.
#: The fit multiplies that by less than 5, and its own roundings add less than as much again.
EVALUATION = 2.0**-45

# ln 2 = HEAD + TAIL to 2^-86. HEAD has 32 bits, so its product with an exponent is exact.
_HEAD, _TAIL = 0.6931471803691238, 1.9082149292705877e-10
_TAYLOR = tuple(1 / math.factorial(k) for k in range(13, -1, -1))


@compiled
def exp(x: Lanes) -> Lanes:
    """Right to 2^-50 of its size from -600 to 600, and constant beyond them."""
    x = np.minimum(np.maximum(x, -600.0), 600.0)
    k = np.rint(x * 1.4426950408889634)
    rest = (x - k * _HEAD) - k * _TAIL
    total = full(0.0)
    for coefficient in _TAYLOR:
        total = total * rest + coefficient
    return total * two_to(k)


@compiled
def value(function: int, x: Lanes) -> Lanes:
    if function == Function.TANH:
        return 1.0 - 2.0 / (exp(2.0 * x) + 1.0)
    if function == Function.SECH2:
        decay = exp(-2.0 * abs(x))
        return 4.0 * decay / ((1.0 + decay) * (1.0 + decay))
    if function == Function.EXP:
        return exp(x)
    if function == Function.SIN:
        return np.sin(x)
    if function == Function.COS:
        return np.cos(x)
    if function == Function.ATAN:
        return np.arctan(x)
    if function == Function.LOG:
        return np.log(x)
    if function == Function.RECIPROCAL:
        return 1.0 / x
    return np.sqrt(x)


@compiled
def fifth_order(function: int, near: Lanes, top: Lanes, h: Lanes) -> Lanes:
    """A bound on h⁵·|g⁽⁵⁾(x)|, where |x| ≥ near and |g(x)| ≤ top."""
    factor: Lanes
    if function == Function.TANH:
        factor = 16.0 * value(Function.SECH2.value, near)
    elif function == Function.SECH2:
        factor = 59.0 * top
    elif function == Function.EXP:
        factor = top
    elif function <= Function.COS:
        factor = full(1.0)
    elif function == Function.ATAN:
        factor, h = full(24.0), h / np.sqrt(1.0 + near * near)
    elif function == Function.LOG:
        factor, h = full(24.0), h / near
    elif function == Function.RECIPROCAL:
        factor, h = 120.0 * top, h / near
    else:
        factor, h = 3.3 * np.sqrt(near), h / near
    return factor * (h * h) * (h * h) * h


@compiled
def parabola(function: int, m: Lanes, reach: Lanes) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """c0, c1, c2 and e, with |g(m + s) − c0 − c1·s − c2·s²| ≤ e for all |s| ≤ reach.

    e is infinite unless g is smooth there. The parabola meets g at three Chebyshev nodes, so its
    error is a cubic, largest at the two ends, times a divided difference. The second derivative of
    that difference is at most max|g⁽⁵⁾|/60, so e is the worse end's error plus h⁵·max|g⁽⁵⁾|/480.
    """
    unit = 1.0 if function <= Function.ATAN else 0.0
    # The interval is wide enough that rounding moves its points by 2^-26 of h at most.
    h = reach + 2.0**-26 * (abs(m) + unit + reach)
    low, left, right, high = m - h, m - 0.8660254037844386 * h, m + 0.8660254037844386 * h, m + h
    at_low, c0, at_high = value(function, low), value(function, m), value(function, high)
    before = (c0 - value(function, left)) / (m - left)
    after = (value(function, right) - c0) / (right - m)
    c2 = (after - before) / (right - left)
    c1 = after - c2 * (right - m)
    miss_low = abs(c0 + (low - m) * (c1 + c2 * (low - m)) - at_low)
    miss_high = abs(c0 + (high - m) * (c1 + c2 * (high - m)) - at_high)

    near = np.maximum(np.maximum(low, -high), 0.0)
    least, most = np.minimum(at_low, at_high), np.maximum(at_low, at_high)
    if function == Function.SECH2:
        most = np.where(near > 0.0, most, 1.0)
    elif Function.SIN <= function <= Function.COS:
        least, most = full(-1.0), full(1.0)
    top = np.maximum(abs(least), abs(most))
    remainder = fifth_order(function, near, top, h) / 480.0
    error = (np.maximum(miss_low, miss_high) + remainder) * (1.0 + 2.0**-20)

    # On a wide interval, the range of g is the better enclosure.
    half_range = 0.5 * (most - least)
    fitted = error < half_range
    error = np.where(fitted, error, half_range)
    error = error + EVALUATION * (top + (0.0 if function == Function.EXP else unit))
    if function == Function.RECIPROCAL:
        error = np.where(near > 0.0, error, np.inf)
    elif function >= Function.LOG:
        error = np.where(low > 0.0, error, np.inf)
    elif function == Function.EXP:
        error = np.where(high < 600.0, error, np.inf)
    c0 = np.where(fitted, c0, 0.5 * (least + most))
    return c0, np.where(fitted, c1, 0.0), np.where(fitted, c2, 0.0), error
