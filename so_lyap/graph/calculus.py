"""Derivatives of graphs, as graphs."""

import math
from collections.abc import Callable
from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np

from so_lyap.graph.builder import Builder, Operand, Scalar, Scalars
from so_lyap.graph.lowering import basis
from so_lyap.graph.program import Graph, ancestors

#: Each rule takes the node's value y and its arguments, and gives ∂y/∂argument for each.
_PARTIALS: dict[str, Callable[..., tuple[Operand, ...]]] = {
    "add": lambda y, a, b: (1, 1),
    "sub": lambda y, a, b: (1, -1),
    "mul": lambda y, a, b: (b, a),
    "gate": lambda y, a, b: (b, a),
    "div": lambda y, a, b: (1 / b, -y * (1 / b)),
    "neg": lambda y, a: (-1,),
    "sin": lambda y, a: (a.apply("cos"),),
    "cos": lambda y, a: (-a.apply("sin"),),
    "tan": lambda y, a: (1 + y * y,),
    "asin": lambda y, a: (1 / (1 - a * a) ** 0.5,),
    "acos": lambda y, a: (-1 / (1 - a * a) ** 0.5,),
    "atan": lambda y, a: (1 / (1 + a * a),),
    "atan2": lambda y, a, b: (b / (a * a + b * b), -a / (a * a + b * b)),
    "sinh": lambda y, a: (a.apply("cosh"),),
    "cosh": lambda y, a: (a.apply("sinh"),),
    "tanh": lambda y, a: (1 - y * y,),
    "sigmoid": lambda y, a: (y * (1 - y),),
    "exp": lambda y, a: (y,),
    "log": lambda y, a: (1 / a,),
    "sqrt": lambda y, a: (0.5 / y,),
    "erf": lambda y, a: (2 / math.sqrt(math.pi) * (-a * a).apply("exp"),),
    "abs": lambda y, a: (a.apply("sign"),),
    "min": lambda y, a, b: (a.apply("le", b), b.apply("lt", a)),
    "max": lambda y, a, b: (b.apply("le", a), a.apply("lt", b)),
    "where": lambda y, test, a, b: (0, test.apply("where", 1, 0), test.apply("where", 0, 1)),
    **dict.fromkeys(("sign", "floor"), lambda y, a: (0,)),
    **dict.fromkeys(("lt", "le", "eq"), lambda y, a, b: (0, 0)),
}
_SELECTIONS = ("where", "min", "max")
_LINEAR = ("add", "sub", "neg")


def _partials(op: str, data: Any, y: Scalar, args: list[Scalar]) -> tuple[Operand, ...]:
    return (data * args[0] ** (data - 1),) if op == "pow" else _PARTIALS[op](y, *args)


def _chain(op: str, factor: Scalar, slope: Operand) -> Scalar:
    # A branch that is not taken may hold NaN, and a root's slope is infinite at zero.
    if op in _SELECTIONS:
        return factor.builder.apply("gate", slope, factor)
    return factor.apply("gate", slope)


def tangents(
    outputs: Scalars, rates: Scalars, dexp: tuple[str, int] | tuple[str] = ("spectral",)
) -> tuple[Scalars, Scalars]:
    """The outputs and their time derivatives, when the builder's inputs move at `rates`.

    Use the outputs returned, which share their networks' work with the derivatives. `dexp` is
    the mode of dExp⁻¹ and its number of terms.
    """
    builder: Builder = outputs[0].builder
    values: dict[int, Any] = {}
    dots: dict[int, Any] = {}
    for index in ancestors(builder.nodes, (y.index for y in outputs)):
        op, args, data = builder.nodes[index]
        if op == "pick":
            values[index], dots[index] = values[args[0]][data], dots[args[0]][data]
            continue
        given, moving = [values[arg] for arg in args], [builder.wrap(dots[arg]) for arg in args]
        if not args:
            values[index] = Scalar(builder, index)
            dots[index] = rates[data] if op == "input" else 0
        elif op == "network":
            both = builder.block("network_tangent", [*given, *moving], data)
            values[index], dots[index] = np.split(both, 2)
        elif op == "lie_log":
            omega = values[index] = builder.block(op, given)
            rate = _body_rate(np.array(given), np.array(moving))
            dots[index] = builder.block("dexp_inv", [*omega, *rate], dexp)
        else:
            y = values[index] = builder.apply(op, *given, data=data)
            if op in _LINEAR:
                dots[index] = builder.apply(op, *moving)
            else:
                partials = _partials(op, data, y, given)
                dots[index] = reduce(add, map(partial(_chain, op), moving, partials, strict=True))
    return (
        builder.array(values[output.index] for output in outputs),
        builder.array(dots[output.index] for output in outputs),
    )


def _body_rate(entries: Scalars, dots: Scalars) -> Scalars:
    """vee(RᵀṘ), from the flattened R and Ṙ."""
    n = math.isqrt(len(entries))
    return np.tensordot(basis(math.comb(n, 2)) / 2, entries.reshape(n, n).T @ dots.reshape(n, n))


def adjoint(graph: Graph) -> Graph:
    """For a graph without blocks: (inputs, a weight for each output) -> the weighted gradient."""
    builder = Builder(graph.inputs + len(graph.outputs))
    inputs, weights = np.split(builder.inputs, [graph.inputs])
    outputs = builder.inline(graph, inputs)
    bars: dict[int, Scalar] = {}

    def credit(index: int, term: Scalar, op: str = "add") -> None:
        if index in bars or op == "sub":
            term = builder.apply(op, bars.get(index, 0), term)
        bars[index] = term

    for output, weight in zip(outputs, weights, strict=True):
        credit(output.index, weight)
    for index in reversed(ancestors(builder.nodes, (y.index for y in outputs))):
        op, args, data = builder.nodes[index]
        if op in ("add", "sub"):
            credit(args[0], bars[index])
            credit(args[1], bars[index], op)
        elif args:
            given = [Scalar(builder, arg) for arg in args]
            partials = _partials(op, data, Scalar(builder, index), given)
            for arg, slope in zip(given, partials, strict=True):
                if builder.constant(arg) is None:
                    credit(arg.index, _chain(op, bars[index], slope))
    return builder.graph(bars.get(scalar.index, 0) for scalar in inputs)
