"""A running bound on rounding errors, carried beside the values of a graph."""

import functools
import math
from collections.abc import Sequence
from typing import Any

from so_lyap.graph import Builder, Graph, Scalar, Scalars
from so_lyap.graph.builder import Operand
from so_lyap.graph.calculus import adjoint

#: The relative error allowed to each operation: that of two programs, each off by 8 ulps.
UNIT = 2.0**-48
_LOG_ERROR = 1e-9


def upper_bounds(graph: Graph, input_errors: Sequence[float]) -> Graph:
    """Each output plus a first-order bound on how far another evaluation of it could be."""
    builder = Builder(graph.inputs)
    values: list[Any] = []
    errors: list[Any] = []
    for op, args, data in graph.nodes:
        given = [values[arg] for arg in args]
        error: Operand
        match op:
            case "input":
                value, error = builder.inputs[data], input_errors[data]
            case "const":
                value, error = builder.wrap(data), 0
            case "pick":
                value, error = given[0][data], errors[args[0]]
            case "lie_log":
                value = builder.block(op, given)
                error = _LOG_ERROR + (_at_half_turn(value) * math.tau if len(value) == 3 else 0)
            case _:
                value = builder.apply(op, *given, data=data)
                error = _error(op, data, value, given, [errors[arg] for arg in args])
        values.append(value)
        errors.append(builder.wrap(error))
    return builder.graph(values[output] + errors[output] for output in graph.outputs)


def _error(op: str, data: Any, y: Scalar, args: list[Any], errors: list[Any]) -> Any:
    a, b, e = args[0], args[-1], errors[0]
    match op:
        case "neg" | "abs":
            return e
        case "lt" | "le" | "eq":
            return _within(a - b, e + errors[1])
        case "sign":
            return 2 * _within(a, e)
        case "floor":
            return (a + e).apply("floor") - (a - e).apply("floor")
        case "min" | "max":
            chosen = y.apply("eq", a).apply("where", *errors)
            return _within(a - b, e + errors[1]).apply("where", e + errors[1], chosen)
        case "where":
            either = (args[1] - b).apply("abs") + errors[1] + errors[2]
            return _within(a, 2 * e).apply("where", either, a.apply("where", *errors[1:]))
    slopes = y.builder.inline(_slopes(op, len(args), data), [*args, 1])
    total: Any = sum(e.apply("gate", s.apply("abs")) for e, s in zip(errors, slopes, strict=True))
    # Roots have infinite slopes at the ends of their domains, and atan2 has a jump.
    if op in ("sqrt", "asin", "acos"):
        total = total.apply("min", 3 * e**0.5)
    elif op == "pow" and 0 < data < 1:
        total = total.apply("min", e**data)
    elif op == "atan2":
        total = (_within(a, e) * b.apply("lt", errors[1])).apply("where", math.tau, total)
    return total + UNIT * y.apply("abs")


@functools.cache
def _slopes(op: str, arguments: int, data: Any) -> Graph:
    builder = Builder(arguments)
    return adjoint(builder.graph([builder.apply(op, *builder.inputs, data=data)]))


def _within(value: Scalar, error: Scalar) -> Scalar:
    return value.apply("abs").apply("lt", error)


def _at_half_turn(omega: Scalars) -> Any:
    return (math.pi**2 - omega @ omega).apply("lt", _LOG_ERROR)
