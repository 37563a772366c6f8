"""Writes the functions that ONNX Runtime lacks in float64 through those that it has."""

import math
from collections.abc import Callable
from typing import Any, override

from so_lyap.graph import Builder, Graph, Scalar
from so_lyap.graph.builder import Operand


def elementary(graph: Graph) -> Graph:
    """The same function, with none of the operations in `_RULES`."""
    builder = _Elementary(graph.inputs)
    return builder.graph(builder.inline(graph, builder.inputs))


class _Elementary(Builder):
    @override
    def apply(self, op: str, *operands: Operand, data: float | None = None) -> Scalar:
        if op in _RULES:
            return _RULES[op](*map(self.wrap, operands))
        return super().apply(op, *operands, data=data)


def _atan(a: Scalar) -> Any:
    t = a.apply("max", -1e150).apply("min", 1e150)
    for _ in range(3):  # Each halves the angle.
        t = t / (1 + (1 + t * t) ** 0.5)
    total: Any = 0
    for k in range(23, 0, -2):
        total = 1 / k - t * t * total
    return 8 * t * total


def _atan2(a: Scalar, b: Scalar) -> Any:
    # A zero's sign shows in its reciprocal.
    below, behind = ((value + 1 / value).apply("lt", 0) for value in (a, b))
    slope = (a.apply("eq", 0) * b.apply("eq", 0)).apply("where", a, a / b)
    return slope.apply("atan") + behind * below.apply("where", -math.pi, math.pi)


def _erf(a: Scalar) -> Any:
    t = a.apply("max", -6).apply("min", 6)
    total: Any = 1
    for k in range(201, 1, -2):
        total = 1 + 2 * t * t * total / k
    return 2 / math.sqrt(math.pi) * (-t * t).apply("exp") * t * total


def _select(first: Scalar, a: Scalar, b: Scalar) -> Scalar:
    """Runtimes disagree on the minimum and maximum of a NaN, which must pass on."""
    return a.apply("eq", a).apply("where", first.apply("where", a, b), a)


_RULES: dict[str, Callable[..., Scalar]] = {
    "atan": _atan,
    "atan2": _atan2,
    "asin": lambda a: a.apply("atan2", ((1 - a) * (1 + a)) ** 0.5),
    "acos": lambda a: (((1 - a) * (1 + a)) ** 0.5).apply("atan2", a),
    "tan": lambda a: a.apply("sin") / a.apply("cos"),
    "cosh": lambda a: (a.apply("exp") + (-a).apply("exp")) / 2,
    "sinh": lambda a: a.apply("tanh") * a.apply("cosh"),
    "erf": _erf,
    "sigmoid": lambda a: 1 / (1 + (-a).apply("exp")),
    "sign": lambda a: (-a).apply("lt", 0) - a.apply("lt", 0),
    "min": lambda a, b: _select(a.apply("lt", b), a, b),
    "max": lambda a, b: _select(b.apply("lt", a), a, b),
}
