"""A compiled register machine for graphs without blocks.

Each instruction acts on 128 states at once, so that the cost of decoding it is shared and its loop
fills the processor's vector units. The machine is compiled once, whatever the graph.
"""

import math
from functools import partial
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from so_lyap.graph.fusion import fused
from so_lyap.graph.program import Graph
from so_lyap.graph.vectors import RUN, tanh
from so_lyap.parallel import over_rows

type Array = NDArray[Any]

LANES = 128
_OPS = (
    *("blend", "blend_product", "mul", "scale", "shift", "gate", "div", "input", "output", "const"),
    *("min", "max", "where", "lt", "le", "eq", "abs", "sqrt", "tanh", "sign", "floor", "sin"),
    *("cos", "exp", "log", "atan2", "pow", "tan", "asin", "acos", "atan", "sinh", "cosh"),
    *("sigmoid", "erf"),
)
BLEND, BLEND_PRODUCT, MUL, SCALE, SHIFT, GATE, DIV, INPUT, OUTPUT, CONST = range(10)
MIN, MAX, WHERE, LT, LE, EQ, ABS, SQRT, TANH, SIGN, FLOOR, SIN = range(10, 22)
COS, EXP, LOG, ATAN2, POW, TAN, ASIN, ACOS, ATAN, SINH, COSH, SIGMOID, ERF = range(22, 35)


class Machine:
    def __init__(self, graph: Graph) -> None:
        nodes = fused(graph)
        last_use = {arg: index for index, node in nodes.items() for arg in node.args}
        columns: dict[int, list[int]] = {}
        for column, index in enumerate(graph.outputs):
            columns.setdefault(index, []).append(column)
        register: dict[int, int] = {}
        free: list[int] = []
        code: list[list[int]] = []
        data: list[tuple[float, float]] = []
        self.registers, self.outputs = 1, len(graph.outputs)
        for index, node in nodes.items():
            if not free:
                free.append(self.registers)
                self.registers += 1
            register[index] = free.pop()
            args = [register[arg] for arg in node.args]
            code.append([_OPS.index(node.op), register[index], *args, *[0] * (3 - len(args))])
            data.append(
                node.data
                if type(node.data) is tuple
                else (0 if node.data is None else node.data, 0)
            )
            for column in columns.get(index, ()):
                code.append([OUTPUT, 0, register[index], 0, 0])
                data.append((column, 0))
            free += [register[k] for k in {*node.args, index} if last_use.get(k, index) == index]
        self.code = np.array(code, np.uint32).reshape(-1, 5)
        with np.errstate(over="ignore"):
            self.data = {
                np.dtype(kind): np.array(data, kind).reshape(-1, 2)
                for kind in (np.float32, np.float64)
            }

    def __call__(self, inputs: Array) -> Array:
        """Computes in the inputs' precision, single or double."""
        inputs, dtype = np.ascontiguousarray(inputs), inputs.dtype
        outputs = np.empty((len(inputs), self.outputs), dtype)
        run = partial(_run, self.code, self.data[dtype], self.registers)
        over_rows(run, len(self.code), inputs, outputs)
        return outputs


@numba.njit(inline="never", error_model="numpy", cache=True)
def _rare(op: int, a: float, b: float, data: float) -> float:
    if op == SIN:
        return math.sin(a)
    if op == COS:
        return math.cos(a)
    if op == EXP:
        return math.exp(a)
    if op == LOG:
        return math.log(a)
    if op == ATAN2:
        return math.atan2(a, b)
    if op == POW:
        return math.pow(a, data)
    if op == SIGN:
        return 1.0 if a > 0 else -1.0 if a < 0 else 0.0
    if op == FLOOR:
        return float(np.floor(a))
    if op == TAN:
        return math.tan(a)
    if op == ASIN:
        return math.asin(a)
    if op == ACOS:
        return math.acos(a)
    if op == ATAN:
        return math.atan(a)
    if op == SINH:
        return math.sinh(a)
    if op == COSH:
        return math.cosh(a)
    if op == SIGMOID:
        return 1 / (1 + math.exp(-a))
    return math.erf(a)


@numba.njit(forceinline=True, fastmath=False)
def _blend(weight: float, a: float, other: float, b: float) -> float:
    """Each product is rounded, so the result is that of the separate operations."""
    return weight * a + other * b


@numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})
def _run(code: Array, data: Array, registers: int, inputs: Array, outputs: Array) -> None:
    r = np.zeros((registers, LANES), inputs.dtype)
    zero = r[0, 0]
    for start in range(0, len(inputs), LANES):
        rows = min(LANES, len(inputs) - start)
        for k in range(len(code)):
            op, y, a, b, c = code[k, 0], code[k, 1], code[k, 2], code[k, 3], code[k, 4]
            if op == BLEND:
                weight, other = data[k, 0], data[k, 1]
                for i in range(LANES):
                    r[y, i] = _blend(weight, r[a, i], other, r[b, i])
            elif op == BLEND_PRODUCT:
                weight, other = data[k, 0], data[k, 1]
                for i in range(LANES):
                    r[y, i] = _blend(weight, r[a, i] * r[b, i], other, r[c, i])
            elif op == MUL:
                for i in range(LANES):
                    r[y, i] = r[a, i] * r[b, i]
            elif op == SCALE:
                value = data[k, 0]
                for i in range(LANES):
                    r[y, i] = r[a, i] * value
            elif op == SHIFT:
                value = data[k, 0]
                for i in range(LANES):
                    r[y, i] = r[a, i] + value
            elif op == GATE:
                for i in range(LANES):
                    product = r[a, i] * r[b, i]
                    r[y, i] = zero if r[a, i] == zero else product
            elif op == DIV:
                for i in range(LANES):
                    r[y, i] = r[a, i] / r[b, i]
            elif op == CONST:
                value = data[k, 0]
                for i in range(LANES):
                    r[y, i] = value
            elif op == INPUT:
                column = np.uint32(data[k, 0])
                for i in range(rows):
                    r[y, i] = inputs[np.uint64(start + i), column]
            elif op == OUTPUT:
                column = np.uint32(data[k, 0])
                for i in range(rows):
                    outputs[np.uint64(start + i), column] = r[a, i]
            elif op == MIN:
                for i in range(LANES):
                    first, second = r[a, i], r[b, i]
                    r[y, i] = first if (first < second) | (first != first) else second
            elif op == MAX:
                for i in range(LANES):
                    first, second = r[a, i], r[b, i]
                    r[y, i] = first if (first > second) | (first != first) else second
            elif op == WHERE:
                for i in range(LANES):
                    first, second = r[b, i], r[c, i]
                    r[y, i] = first if r[a, i] != zero else second
            elif op == LT:
                for i in range(LANES):
                    r[y, i] = r[a, i] < r[b, i]
            elif op == LE:
                for i in range(LANES):
                    r[y, i] = r[a, i] <= r[b, i]
            elif op == EQ:
                for i in range(LANES):
                    r[y, i] = r[a, i] == r[b, i]
            elif op == ABS:
                for i in range(LANES):
                    r[y, i] = abs(r[a, i])
            elif op == SQRT:
                for i in range(LANES):
                    r[y, i] = math.sqrt(r[a, i])
            elif op == TANH:
                for i in range(0, LANES, RUN):
                    tanh(r, y * LANES + i, r, a * LANES + i, 1.0)  # type: ignore[call-arg]
            else:
                for i in range(rows):
                    r[y, i] = _rare(op, r[a, i], r[b, i], data[k, 0])
