"""What each of torch's operations computes, entry by entry."""

import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from so_lyap import lie
from so_lyap.graph.builder import Operand, Scalar, Scalars
from so_lyap.graph.ops import UNARY

#: Operations that only move entries about. The tracer runs them on the nodes' positions.
MOVES = frozenset(
    """cat stack clone copy _to_copy index _unsafe_index index_select gather flip roll repeat
    _unsafe_view diag_embed diagonal_copy tril triu index_put index_copy scatter take
    select_scatter slice_scatter diagonal_scatter block_diag narrow_copy""".split()  # noqa: SIM905
)

#: Operations that look at their argument's shape alone.
SHAPE_ONLY = frozenset(
    "zeros_like ones_like full_like empty_like new_zeros new_ones new_full new_empty".split()  # noqa: SIM905
)


def _op(name: str) -> Callable[..., Scalar]:
    return lambda first, *others: first.apply(name, *others)


def _clamp(a: Scalar, low: Scalar | None = None, high: Scalar | None = None) -> Scalar:
    a = a if low is None else a.apply("max", low)
    return a if high is None else a.apply("min", high)


def _pow(base: Scalar, exponent: Scalar) -> Scalar:
    constant = exponent.builder.constant(exponent)
    return (exponent * base.apply("log")).apply("exp") if constant is None else base**constant


def truth(a: Scalar) -> Scalar:
    return a.apply("where", 1, 0)


def _divide(a: Scalar, b: Scalar, rounding_mode: str | None = None) -> Scalar:
    quotient: Scalar = a / b
    if rounding_mode is None:
        return quotient
    return quotient.apply("floor") if rounding_mode == "floor" else _truncate(quotient)


def _truncate(a: Scalar) -> Scalar:
    return a.apply("sign").apply("mul", a.apply("abs").apply("floor"))


def _softplus(a: Scalar, beta: Operand = 1, threshold: Operand = 20) -> Scalar:
    smooth = (1 + (a * beta).apply("exp")).apply("log") / beta
    return a.builder.apply("where", (a * beta).apply("le", threshold), smooth, a)


#: Rules on single entries; their arguments broadcast.
POINTWISE: dict[str, Callable[..., Any]] = {
    **{name: _op(name) for name in (*UNARY, "mul", "atan2", "lt", "le", "eq", "where")},
    "add": lambda a, b, alpha=1: a + alpha * b,
    "sub": lambda a, b, alpha=1: a - alpha * b,
    "rsub": lambda a, b, alpha=1: b - alpha * a,
    "addcmul": lambda a, b, c, value=1: a + value * b * c,
    "addcdiv": lambda a, b, c, value=1: a + value * b / c,
    "lerp": lambda a, b, weight: a + weight * (b - a),
    "div": _divide,
    "floor_divide": lambda a, b: _divide(a, b, "floor"),
    "remainder": lambda a, b: a - b * _divide(a, b, "floor"),
    "fmod": lambda a, b: a - b * _divide(a, b, "trunc"),
    "trunc": _truncate,
    "ceil": lambda a: -(-a).apply("floor"),
    "round": lambda a: (a + 0.5).apply("floor"),
    "pow": _pow,
    "reciprocal": lambda a: 1 / a,
    "rsqrt": lambda a: 1 / a**0.5,
    "hypot": lambda a, b: (a * a + b * b) ** 0.5,
    "expm1": lambda a: a.apply("exp") - 1,
    "log1p": lambda a: (1 + a).apply("log"),
    "log2": lambda a: a.apply("log") / math.log(2),
    "log10": lambda a: a.apply("log") / math.log(10),
    "asinh": lambda a: (a + (a * a + 1) ** 0.5).apply("log"),
    "atanh": lambda a: ((1 + a) / (1 - a)).apply("log") / 2,
    "sinc": lambda a: a.apply("where", (math.pi * a).apply("sin") / (math.pi * a), 1),
    "deg2rad": lambda a: a * (math.pi / 180),
    "rad2deg": lambda a: a * (180 / math.pi),
    "sgn": _op("sign"),
    "copysign": lambda a, b: b.apply("lt", 0).apply("where", -a.apply("abs"), a.apply("abs")),
    **dict.fromkeys(("minimum", "fmin", "clamp_max"), _op("min")),
    **dict.fromkeys(("maximum", "fmax", "clamp_min"), _op("max")),
    "clamp": _clamp,
    "hardtanh": lambda a, low=-1, high=1: _clamp(a, low, high),
    "relu": lambda a: a.apply("max", 0),
    "leaky_relu": lambda a, slope=0.01: a.apply("max", 0) + slope * a.apply("min", 0),
    "softshrink": lambda a, width=0.5: a - _clamp(a, -width, width),
    "silu": lambda a: a * a.apply("sigmoid"),
    "softplus": _softplus,
    "gt": lambda a, b: b.apply("lt", a),
    "ge": lambda a, b: b.apply("le", a),
    "ne": lambda a, b: 1 - a.apply("eq", b),
    **dict.fromkeys(("logical_not", "bitwise_not"), lambda a: a.apply("eq", 0)),
    **dict.fromkeys(("logical_and", "bitwise_and"), lambda a, b: a.apply("where", truth(b), 0)),
    **dict.fromkeys(("logical_or", "bitwise_or"), lambda a, b: a.apply("where", 1, truth(b))),
    "masked_fill": lambda a, mask, value: mask.apply("where", value, a),
    "fill": lambda a, value: value,
    "zero": lambda a: 0,
}


def _reduction(rule: Callable[[Scalars], Any]) -> Callable[..., Scalars]:
    def reduced(a: Scalars, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Scalars:
        axes = list(range(a.ndim)) if dim in (None, []) else list(np.atleast_1d(dim))
        last = np.moveaxis(a, axes, range(-len(axes), 0))
        rows = last.reshape(-1, math.prod(a.shape[axis] for axis in axes))
        return np.fromiter(map(rule, rows), dtype=object)

    return reduced


def _norm(a: Scalars, order: float = 2, *args: Any, **kwargs: Any) -> Scalars:
    def rule(row: Scalars) -> Any:
        if order == 2:
            return (row @ row) ** 0.5
        sizes = [entry.apply("abs") for entry in row]
        if math.isinf(order):
            return reduce(_op("max" if order > 0 else "min"), sizes)
        return sum(size**order for size in sizes) ** (1 / order)

    return _reduction(rule)(a, *args, **kwargs)


def _cross(a: Scalars, b: Scalars, dim: int = -1) -> Scalars:
    crossed: Scalars = np.roll(a, -1, dim) * np.roll(b, -2, dim)
    return crossed - np.roll(a, -2, dim) * np.roll(b, -1, dim)


def determinant(A: Scalars) -> Any:
    """By Faddeev and LeVerrier's recurrence, which has no pivot to vanish."""
    return _adjugate(A)[1]


def _adjugate(A: Scalars) -> tuple[Scalars, Any]:
    n = len(A)
    M = np.eye(n).astype(object)
    for k in range(1, n):
        M = A @ M
        M = M - np.eye(n) * (np.trace(M) / k)
    sign = (-1) ** (n - 1)
    return M * sign, A[0] @ M[:, 0] * sign


def inverse(A: Scalars) -> Scalars:
    inverses = [np.divide(*_adjugate(matrix)) for matrix in A.reshape(-1, *A.shape[-2:])]
    return np.array(inverses).reshape(A.shape)


def basis(m: int) -> NDArray[np.float64]:
    """hat of each unit vector, shape (m, n, n)."""
    return lie.hat(torch.eye(m, dtype=torch.float64)).numpy()


def rotation(w: Scalars) -> Scalars:
    """`lie.exp` of one vector: a Taylor series at w/1024, squared ten times."""
    X = np.tensordot(w / 1024, basis(len(w)), 1)
    step = X / 8
    for k in range(7, 0, -1):
        step = (X + X @ step) / k
    for _ in range(10):
        step = step * 2 + step @ step
    R: Scalars = step + np.eye(len(X))
    return R


#: Rules on whole arrays. The tracer gives the result torch's shape.
WHOLE: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("mm", "bmm", "mv", "dot", "vdot"), operator.matmul),
    **dict.fromkeys(
        ("addmm", "addmv", "baddbmm"), lambda c, a, b, beta=1, alpha=1: c * beta + (a @ b) * alpha
    ),
    "linalg_cross": _cross,
    "trace": np.trace,
    "cumsum": lambda a, dim, dtype=None: a.cumsum(dim),
    "sum": _reduction(sum),
    "mean": _reduction(lambda row: sum(row) / len(row)),
    "prod": _reduction(math.prod),
    **dict.fromkeys(("amin", "min"), _reduction(lambda row: reduce(_op("min"), row))),
    **dict.fromkeys(("amax", "max"), _reduction(lambda row: reduce(_op("max"), row))),
    "all": _reduction(lambda row: reduce(POINTWISE["logical_and"], row)),
    "any": _reduction(lambda row: reduce(POINTWISE["logical_or"], row)),
    **dict.fromkeys(("linalg_vector_norm", "norm"), _norm),
    "linalg_inv_ex": lambda A, check_errors=False: inverse(A),
    "_linalg_det": lambda A: [determinant(M) for M in A.reshape(-1, *A.shape[-2:])],
}
