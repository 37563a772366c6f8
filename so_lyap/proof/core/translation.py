"""The meaning of each operation of a stored graph, as an exact expression."""

import math
from collections.abc import Sequence
from fractions import Fraction

from so_lyap.errors import InputError
from so_lyap.graph import Graph, Network
from so_lyap.proof.core.algebra import ONE, Algebra, Expression, Regularity, choose
from so_lyap.proof.core.functions import Function
from so_lyap.proof.core.machine import Op

_DIRECT = {each.name.lower(): each for each in Function}
_INSTEAD = {
    "floor": " (which remainder, round, ceil and trunc use too). Wrap angles with atan2 or lie.log",
    "erf": ". Saturate with tanh or clamp",
    "lie_log": " on a matrix larger than 3×3. Use a 2×2 or 3×3 one",
}

#: Two expressions that a comparison compares, in either order.
type Surface = frozenset[Expression]


def translate(
    graph: Graph, inputs: Sequence[Expression], regularity: Regularity
) -> list[Expression]:
    """The graph's outputs, whose bounds are finite only where they have this regularity."""
    graph = graph.pruned()
    plain = _Translation(graph, inputs, regularity)
    if regularity == Regularity.SMOOTH or not plain.switches:
        return plain.outputs
    # The inputs are made free here, so continuity is shown for all of their values.
    free = _Translation(graph, Algebra().inputs(graph.inputs), regularity)
    surfaces: dict[Surface, dict[int, Expression]] = {}
    for index, (a, b) in free.switches.items():
        surfaces.setdefault(frozenset((a - b, b - a)), {})[index] = a - b
    kinks = {k for gaps in surfaces.values() if _is_continuous(free, gaps) for k in gaps}
    return _Translation(graph, inputs, regularity, kinks).outputs


def _is_continuous(free: _Translation, gaps: dict[int, Expression]) -> bool:
    """Whether, where these switches' common gap is zero, no output depends on the gap's sign."""
    algebra, gap = free.algebra, next(iter(gaps.values()))
    for atom, value in _roots(gap):
        algebra.replaced = {atom: value}
        inputs = algebra.inputs(free.graph.inputs)
        results = set()
        for side in (-1, 0, 1):
            forced = {index: side if each == gap else -side for index, each in gaps.items()}
            probe = _Translation(free.graph, inputs, free.regularity, forced=forced)
            results.add(tuple(probe.outputs))
        algebra.replaced = {}
        if len(results) > 1:
            return False
    return gap.constant is None


def _roots(gap: Expression) -> list[tuple[int, Expression]]:
    """Pairs of an atom and a value, one of which holds wherever the gap is zero."""
    if gap.lead == ONE:
        return []
    algebra, atom = gap.algebra, gap.algebra.atoms[gap.lead]
    rest = Expression(algebra, {k: w for k, w in gap.terms.items() if k != gap.lead})
    value = -rest / gap.terms[gap.lead]
    if atom.op == Op.RAMP and atom.number == -1 and value.constant is not None:
        return _roots(atom.args[0] - value) + _roots(atom.args[0] + value)
    return [(gap.lead, value)]


class _Translation:
    """The outputs are continuous across the switches in `kinks`. `forced` fixes some signs."""

    def __init__(
        self,
        graph: Graph,
        inputs: Sequence[Expression],
        regularity: Regularity,
        kinks: set[int] | None = None,
        forced: dict[int, int] | None = None,
    ) -> None:
        self.graph, self.regularity, self.algebra = graph, regularity, inputs[0].algebra
        self.kinks, self.forced = kinks or set(), forced or {}
        self.switches: dict[int, tuple[Expression, Expression]] = {}
        self._tests: set[int] = set()  # the nodes whose value is always 0 or 1
        values: dict[int, Expression] = {}
        blocks: dict[int, list[Expression]] = {}
        for index, (op, args, data) in enumerate(graph.nodes):
            if op == "input":
                values[index] = inputs[data]
            elif op == "const":
                finite = math.isfinite(data)
                values[index] = self.algebra.wrap(data) if finite else self.algebra.undefined()
            elif op == "pick":
                values[index] = blocks[args[0]][data]
            elif op == "network":
                blocks[index] = _network(data, [values[arg] for arg in args])
            elif op == "lie_log" and len(args) == 9:
                blocks[index] = _rotation_vector([values[arg] for arg in args])
            else:
                values[index] = self._scalar(index, [values[arg] for arg in args])
            self._note_test(index)
        self.outputs = [values[index] for index in graph.outputs]

    def _note_test(self, index: int) -> None:
        op, args, data = self.graph.nodes[index]
        tests = [arg in self._tests for arg in args]
        if (
            op in ("lt", "le", "eq")
            or (op == "const" and data in (0, 1))
            or (op == "where" and all(tests[1:]))
            or (op in ("mul", "min", "max") and all(tests))
            or (op == "sub" and tests[1] and self.graph.nodes[args[0]] == ("const", (), 1))
        ):
            self._tests.add(index)

    def _scalar(self, index: int, operands: list[Expression]) -> Expression:
        op, args, data = self.graph.nodes[index]
        a, b, zero = operands[0], operands[-1], self.algebra.wrap(0)
        match op:
            case "add":
                return a + b
            case "sub":
                return a - b
            case "mul":
                return a * b
            case "div":
                return a / b
            case "neg":
                return -a
            case "sqrt" | "pow":
                return self._power(a, 0.5 if op == "sqrt" else data)
            case "sin" | "cos" | "atan" | "tanh" | "exp" | "log":
                return a.apply(_DIRECT[op])
            case "tan":
                return a.apply(Function.SIN) / a.apply(Function.COS)
            case "sinh" | "cosh":
                falling = (-a).apply(Function.EXP) * (1 if op == "cosh" else -1)
                return (a.apply(Function.EXP) + falling) / 2
            case "sigmoid":
                return _sigmoid(a)
            case "atan2":
                return _half_angle(a, b, (a * a + b * b).power(0.5)) * 2
            case "asin":
                return _half_angle(a, self._power(1 - a, 0.5) * self._power(1 + a, 0.5), 1) * 2
            case "acos":
                sine, cosine = self._power((1 - a) / 2, 0.5), self._power((1 + a) / 2, 0.5)
                return _half_angle(sine, cosine, 1) * 4
            case "abs":
                return self._ramp(a, -1)
            case "min" | "max":
                idle = ("const", (), math.inf if op == "min" else -math.inf)
                kept = [
                    x for x, k in zip(operands, args, strict=True) if self.graph.nodes[k] != idle
                ]
                a, b = (kept or operands)[0], (kept or operands)[-1]
                return self._max(a, b) if op == "max" else self._min(a, b)
            case "sign":
                return self._sign(index, a, zero)
            case "lt" | "le" | "eq":
                side = self._sign(index, a, b)
                if side.constant == 0:
                    return self.algebra.wrap(op != "lt")
                return (
                    self.algebra.guard([side])
                    if op == "eq" and side.constant is None
                    else (zero if op == "eq" else (1 - side) / 2)
                )
            case "where":
                if args[0] not in self._tests:
                    side = self._sign(index, a, zero)
                    a = side * side
                return choose(a, operands[1], b)
        source = self.graph.sources.get(index, "an unknown line")
        raise InputError(f"{source}: the prover has no bounds for `{op}`{_INSTEAD.get(op, '')}.")

    def _sign(self, index: int, a: Expression, b: Expression) -> Expression:
        """The sign of a − b. A tie counts as either side: at a kink that changes no output."""
        self.switches[index], gap = (a, b), a - b
        if index in self.forced:
            return self.algebra.wrap(self.forced[index])
        if gap.constant:
            return self.algebra.wrap(1 if gap.constant > 0 else -1)
        return self.algebra.atom(Op.KINK if index in self.kinks else Op.JUMP, gap, tag=index)

    def _ramp(self, a: Expression, left: int) -> Expression:
        low, high = a.span()
        if low >= 0 or high <= 0:
            return a if low >= 0 else a * left
        if self.regularity == Regularity.SMOOTH:
            return (self.algebra.atom(Op.JUMP, a) * (1 - left) + (1 + left)) * a / 2
        return self.algebra.atom(Op.RAMP, a, number=left)

    def _max(self, a: Expression, b: Expression) -> Expression:
        if a.constant is not None:  # a huge constant must not be added and taken away again
            a, b = b, a
        excess = self._ramp(b - a, 0)
        if excess.constant == 0 or excess == b - a:
            return a + excess
        return (a + excess).held(*map(max, a.span(), b.span(), strict=True))

    def _min(self, a: Expression, b: Expression) -> Expression:
        for cap, other in ((a.constant, b), (b.constant, a)):
            # min(c, k/n), which limits a vector's length, is k/max(n, k/c): finite at n = 0 too.
            if cap and cap > 0 and (found := other.multiple_of(Op.SMOOTH, Function.RECIPROCAL)):
                k, n = found[0], found[1].args[0]
                if k > 0 and n.span()[0] >= 0:
                    return k / self._max(n, self.algebra.wrap(k / cap))
        return -self._max(-a, -b)

    def _power(self, a: Expression, p: float) -> Expression:
        if a.constant in (0, 1) and p > 0:
            return a
        if self.regularity == Regularity.LIPSCHITZ:
            allowed = p > 1 or (p == 0.5 and a.squares() is not None)
        else:
            allowed = p > 0 and self.regularity == Regularity.CONTINUOUS
        return a.power(p, vanishing=allowed and a.span()[0] >= 0)


def _sigmoid(a: Expression) -> Expression:
    return (1 + (a / 2).apply(Function.TANH)) / 2


def _half_angle(y: Expression, x: Expression, radius: Expression | int) -> Expression:
    return (y / (x + radius)).apply(Function.ATAN)


def _network(network: Network, inputs: list[Expression]) -> list[Expression]:
    algebra, members = inputs[0].algebra, []
    for member in range(len(network.weights[0])):
        layer = [each.held() for each in inputs]
        for depth, (weight, bias) in enumerate(zip(network.weights, network.biases, strict=True)):
            if depth and network.activation == "tanh":
                layer = [each.apply(Function.TANH) for each in layer]
            elif depth:
                layer = [(each * _sigmoid(each)).held() for each in layer]
            layer = [
                algebra.sum([*zip(row, layer, strict=True), (offset, 1)])
                for row, offset in zip(weight[member].tolist(), bias[member].tolist(), strict=True)
            ]
        members.append(layer)
    share = Fraction(1, len(members))
    return [algebra.sum((share, each) for each in group) for group in zip(*members, strict=True)]


def _rotation_vector(R: list[Expression]) -> list[Expression]:
    """Log R = θ/sin θ · vee(R), where θ/sin θ = φ/sin φ ÷ (cos θ/2 ··· cos θ/16) and φ = θ/16."""
    algebra = R[0].algebra
    cosine, divisor = (R[0] + R[4] + R[8] - 1) / 2, algebra.wrap(1)
    for _ in range(4):
        cosine = ((1 + cosine) / 2).power(0.5)
        divisor *= cosine
    # φ/sin φ is the sum of yᵏ·k!/(2k + 1)!! in y = 1 − cos φ. For |y| ≤ 1/50, the terms after the
    # eighth, and their first two derivatives, come to less than 2^-36.
    y, series = 1 - cosine, algebra.wrap(1)
    for k in range(7, 0, -1):
        series = 1 + series * y * Fraction(k, 2 * k + 1)
    series += algebra.tail(y) * 2**-36 + algebra.guard([(y + Fraction(1, 50)).power(0.5)])
    scale = (series / divisor).held()
    return [scale * (R[i] - R[j]) / 2 for i, j in ((7, 5), (2, 6), (3, 1))]
