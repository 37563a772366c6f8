"""Writes graphs with ordinary arithmetic, sharing repeated terms and folding constants."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from so_lyap.graph.ops import SCALAR
from so_lyap.graph.program import Graph, Node, block_width

#: A NumPy array of Scalar, on which `+`, `*`, `@` and slicing build nodes.
type Scalars = NDArray[Any]
type Operand = Scalar | float


def _binary(op: str, reflected: bool = False) -> Any:
    def method(self: Scalar, other: Operand) -> Any:
        if isinstance(other, np.ndarray):
            return NotImplemented
        return self.builder.apply(op, *((other, self) if reflected else (self, other)))

    return method


@dataclass(frozen=True, slots=True)
class Scalar:
    """One node of a graph under construction."""

    builder: Builder
    index: int

    __add__, __radd__ = _binary("add"), _binary("add", reflected=True)
    __sub__, __rsub__ = _binary("sub"), _binary("sub", reflected=True)
    __mul__, __rmul__ = _binary("mul"), _binary("mul", reflected=True)
    __truediv__, __rtruediv__ = _binary("div"), _binary("div", reflected=True)

    def __neg__(self) -> Scalar:
        return self.apply("neg")

    def __pow__(self, exponent: float) -> Scalar:
        if exponent == 0:
            return self.builder.wrap(1)
        if exponent == 0.5:
            return self.apply("sqrt")
        if not float(exponent).is_integer() or abs(exponent) > 64:
            return self.builder.apply("pow", self, data=float(exponent))
        if exponent < 0:
            return 1 / self**-exponent
        half = self ** (exponent // 2)
        return half * half * self if exponent % 2 else half * half

    def apply(self, op: str, *others: Operand) -> Scalar:
        return self.builder.apply(op, self, *others)


class Builder:
    def __init__(self, inputs: int) -> None:
        self.nodes: list[Node] = []
        self.sources: dict[int, str] = {}
        #: Recorded for each new node, while it is set.
        self.source: str | None = None
        self._known: dict[Node, int] = {}
        self._constants: dict[int, float] = {}
        self._inputs = [self._add(Node("input", (), k)).index for k in range(inputs)]

    @property
    def inputs(self) -> Scalars:
        """Not kept, since Python cannot collect a cycle that passes through a NumPy array."""
        return self.array(Scalar(self, index) for index in self._inputs)

    def wrap(self, value: Operand) -> Scalar:
        if isinstance(value, Scalar):
            return value
        constant = self._add(Node("const", (), float(value)))
        self._constants.setdefault(constant.index, float(value))
        return constant

    def array(self, values: Iterable[Operand]) -> Scalars:
        return np.fromiter(map(self.wrap, values), dtype=object)

    def constant(self, value: Scalar) -> float | None:
        """The node's value if it is a constant."""
        return self._constants.get(value.index)

    def apply(self, op: str, *operands: Operand, data: float | None = None) -> Scalar:
        args = [each if type(each) is Scalar else self.wrap(each) for each in operands]
        indices = [arg.index for arg in args]
        known = [*map(self._constants.get, indices)]
        if None not in known:
            values = torch.tensor(known, dtype=torch.float64)
            return self.wrap(SCALAR[op][1](*values, *([] if data is None else [data])).item())
        if op in ("add", "mul"):
            indices.sort()
        if op in ("add", "mul", "gate") and known[0] is known[1] is None:  # most nodes, quickly
            return self._add(Node(op, tuple(indices)))
        match op, *known:
            case ("add", 0, _) | ("mul" | "gate", 1, _):
                return args[1]
            case ("add" | "sub", _, 0) | ("mul" | "div" | "gate", _, 1):
                return args[0]
            case ("mul" | "gate", 0, _) | ("mul" | "gate", _, 0):
                return self.wrap(0)
            case ("sub", 0, _) | ("mul" | "gate", -1, _):
                return -args[1]
            case ("mul" | "gate", _, -1):
                return -args[0]
            case ("gate", *_) if any(k is not None and math.isfinite(k) for k in known):
                op = "mul"
            case ("where", float(test), _, _):
                return args[1] if test else args[2]
            case ("where", *_) if args[1] == args[2]:
                return args[1]
            case ("sub", *_) if args[0] == args[1]:
                return self.wrap(0)
            case ("neg", _) if (inner := self.nodes[args[0].index]).op == "neg":
                return Scalar(self, inner.args[0])
        return self._add(Node(op, tuple(indices), data))

    def block(self, op: str, operands: Iterable[Operand], data: Any = None) -> Scalars:
        node = Node(op, tuple(self.wrap(operand).index for operand in operands), data)
        block = self._add(node).index
        return self.array(self._add(Node("pick", (block,), k)) for k in range(block_width(node)))

    def log(self, R: Scalars) -> Scalars:
        """`lie.log` of one matrix."""
        if len(R) == 2:
            return self.array([self.apply("atan2", R[1, 0], R[0, 0])])
        return self.block("lie_log", R.flat)

    def inline(self, graph: Graph, operands: Iterable[Operand]) -> Scalars:
        """The outputs of another graph at these arguments."""
        given = self.array(operands)
        values: list[Any] = []
        for index, (op, args, data) in enumerate(graph.nodes):
            self.source = graph.sources.get(index)
            if op == "input":
                values.append(given[data])
            elif op == "const":
                values.append(self.wrap(data))
            elif op == "pick":
                values.append(values[args[0]][data])
            elif op in SCALAR:
                values.append(self.apply(op, *(values[arg] for arg in args), data=data))
            else:
                values.append(self.block(op, (values[arg] for arg in args), data))
        self.source = None
        return self.array(values[index] for index in graph.outputs)

    def graph(self, outputs: Iterable[Operand]) -> Graph:
        indices = tuple(self.wrap(output).index for output in outputs)
        return Graph(len(self.inputs), tuple(self.nodes), indices, self.sources).pruned()

    def _add(self, node: Node) -> Scalar:
        index = self._known.setdefault(node, len(self.nodes))
        if index == len(self.nodes):
            self.nodes.append(node)
            if self.source and node.args:
                self.sources[index] = self.source
        return Scalar(self, index)
