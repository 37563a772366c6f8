"""A stand-in for a graph that is C¹ and finite everywhere, and equal to it where it is tame."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from torch import Tensor

from so_lyap.graph.builder import Builder, Scalar, Scalars
from so_lyap.graph.kernel import Kernel
from so_lyap.graph.lowering import basis
from so_lyap.graph.program import Graph, block_width


def _size(a: Scalar, width: float) -> Scalar:
    """|a|, but a parabola within `width` of zero."""
    size = a.apply("abs")
    rounded: Scalar = size + (width - size).apply("max", 0) ** 2 * (0.5 / width)
    return rounded


def limited(a: Scalar, size: float, width: float) -> Scalar:
    """a up to ± `size`. Over the next `width` it levels off."""
    held = a.apply("min", size + width).apply("max", -size - width)
    excess = held - held.apply("min", size).apply("max", -size)
    level: Scalar = held - excess * excess.apply("abs") * (0.5 / width)
    return level


def _ratio(a: Scalar, b: Scalar, width: float) -> Scalar:
    ratio: Scalar = a * b / _size(b, width) ** 2
    return ratio


def _atan2(y: Scalar, x: Scalar, width: float) -> Scalar:
    radius = _size(x * x + y * y, width**2) ** 0.5
    angle: Scalar = 2 * (y / _size(radius + x, width / 10)).apply("atan")
    return angle


def _asin(a: Scalar, width: float) -> Scalar:
    return (a / _size(1 - a * a, 0.02) ** 0.5).apply("atan")


#: Each rule takes the arguments, then the width over which to round off.
_RULES: dict[str, Callable[..., Any]] = {
    "abs": _size,
    "sign": lambda a, width: a / _size(a, width),
    "sqrt": lambda a, width: _size(a, width / 10) ** 0.5,
    "log": lambda a, width: _size(a, width / 10).apply("log"),
    "asin": _asin,
    "acos": lambda a, width: math.pi / 2 - _asin(a, width),
    "tan": lambda a, width: _ratio(a.apply("sin"), a.apply("cos"), 0.1),
    "floor": lambda a, width: a - 0.5,
    "div": _ratio,
    "atan2": _atan2,
    "min": lambda a, b, width: (a + b - _size(a - b, width)) / 2,
    "max": lambda a, b, width: (a + b + _size(a - b, width)) / 2,
    **dict.fromkeys(("lt", "le"), lambda a, b, width: 0.5 + (b - a) / _size(b - a, width) / 2),
    "eq": lambda a, b, width: 0,
    "where": lambda test, a, b, width: b + test * (a - b),
}


def smoothed(graph: Graph, typical: Tensor) -> Graph:
    """For a graph with no network. Its values at the `typical` inputs set the widths."""
    scalars = tuple(k for k, node in enumerate(graph.nodes) if not block_width(node))
    values = Kernel(Graph(graph.inputs, graph.nodes, scalars))(typical)
    sizes = dict(zip(scalars, values.abs().nanmedian(0).values.tolist(), strict=True))
    builder = Builder(graph.inputs)
    built: list[Any] = []
    for op, args, data in graph.nodes:
        given = [built[arg] for arg in args]
        if not args:
            built.append(builder.inputs[data] if op == "input" else builder.wrap(data))
        elif op == "pick":
            built.append(given[0][data])
        elif op == "lie_log":
            built.append(_log(builder.array(given)))
        elif op == "div" and builder.constant(given[1]):
            built.append(given[0] * (1 / given[1]))
        elif op not in (*_RULES, "pow"):
            built.append(builder.apply(op, *given))
        elif op in ("min", "max") and math.inf in (finite := [sizes[arg] for arg in args]):
            built.append(given[1 - finite.index(math.inf)])
        else:
            relevant = (sizes[arg] for arg in args[op == "div" :])
            width = 0.1 * min((size for size in relevant if 0 < size < math.inf), default=1)
            built.append(_size(given[0], width) ** data if data else _RULES[op](*given, width))
    return builder.graph(built[index] for index in graph.outputs)


def _log(entries: Scalars) -> Scalars:
    """θ = sin θ · (1 + u/3 + 2u²/15 + 2u³/35 + ...), with u = 1 − cos θ, for matrices."""
    n = math.isqrt(len(entries))
    R, eye = entries.reshape(n, n), np.eye(n)
    if n == 3:  # θ/sin θ = g(c)/c, where c = cos(θ/2) and g is smooth
        c = _size((np.trace(R) + 1) * 0.25, 0.002) ** 0.5
        g = Chebyshev.interpolate(lambda c: 1 / np.sinc(np.arccos(c) / np.pi), 7, (0, 1))
        scale = sum(k * c**power for power, k in enumerate(g.convert(kind=Polynomial).coef)) / c
        return np.tensordot(basis(3) / 2, R) * scale
    u = eye - (R + R.T) * 0.5
    series = eye + u @ (eye / 3 + u @ (eye * (2 / 15) + u * (2 / 35)))
    return np.tensordot(basis(math.comb(n, 2)) / 2, (R - R.T) * 0.5 @ series)
