"""Exact expressions and their derivatives.

An expression is a sum of atoms with fractions as weights, so all that is linear is done without
rounding. An atom is one nonlinear operation on expressions, and equal atoms are the same atom.
"""

import math
from collections.abc import Iterable
from enum import Enum
from fractions import Fraction
from typing import Any, NamedTuple

from so_lyap.proof.core.functions import Function
from so_lyap.proof.core.machine import Op

type Number = Fraction | float | int
type Operand = Expression | Number

ONE = -1  # the atom whose weight is an expression's constant


class Regularity(Enum):
    """What a function must be on a cell for its bounds there to be finite."""

    SMOOTH = 0
    LIPSCHITZ = 1
    CONTINUOUS = 2


class Atom(NamedTuple):
    op: Op
    args: tuple[Expression, ...]
    number: float = 0
    #: Tells apart atoms that are bounded alike, and differ in value or in derivative.
    tag: Any = None


class Expression:
    __slots__ = ("_hash", "algebra", "terms")

    def __init__(self, algebra: Algebra, terms: dict[int, Fraction]) -> None:
        self.algebra = algebra
        #: Weights by atom, newest atom first.
        self.terms = {atom: terms[atom] for atom in sorted(terms, reverse=True) if terms[atom]}
        self._hash = hash(tuple((k, w.numerator, w.denominator) for k, w in self.terms.items()))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expression) and self.terms == other.terms

    @property
    def constant(self) -> Fraction | None:
        return self.terms.get(ONE, Fraction()) if self.lead == ONE else None

    @property
    def lead(self) -> int:
        return next(iter(self.terms), ONE)

    def multiple_of(self, op: Op, number: float | None = None) -> tuple[Fraction, Atom] | None:
        """The weight and the atom, if this is a multiple of one atom of that kind."""
        if len(self.terms) != 1 or self.lead == ONE:
            return None
        atom = self.algebra.atoms[self.lead]
        fits = atom.op == op and number in (None, atom.number)
        return (self.terms[self.lead], atom) if fits else None

    def __add__(self, other: Operand) -> Expression:
        return self.algebra.sum([(1, self), (1, other)])

    def __sub__(self, other: Operand) -> Expression:
        return self.algebra.sum([(1, self), (-1, other)])

    def __rsub__(self, other: Operand) -> Expression:
        return self.algebra.sum([(-1, self), (1, other)])

    def __neg__(self) -> Expression:
        return self * -1

    def __mul__(self, other: Operand) -> Expression:
        algebra = self.algebra
        if not isinstance(other, Expression):
            return algebra.sum([(other, self)])
        for a, b in ((self, other), (other, self)):
            if a.constant is not None:
                return b * a.constant
        a_scale, b_scale = (max(each.terms.values(), key=abs) for each in (self, other))
        pair = sorted((self / a_scale, other / b_scale), key=hash)
        return algebra.atom(Op.PRODUCT, *pair) * (a_scale * b_scale)

    def __truediv__(self, other: Operand) -> Expression:
        divisor = self.algebra.wrap(other)
        if divisor.constant:
            return self * (1 / divisor.constant)
        return self * divisor.apply(Function.RECIPROCAL)

    def __rtruediv__(self, other: Operand) -> Expression:
        return self.algebra.wrap(other) / self

    __radd__, __rmul__ = __add__, __mul__

    def apply(self, function: Function) -> Expression:
        return self.algebra.atom(Op.SMOOTH, self, number=function)

    def held(self, low: Number = -math.inf, high: Number = math.inf) -> Expression:
        """The same value as one atom, to be computed once. It must lie within these limits."""
        if self.constant is not None:
            return self
        return self.algebra.atom(Op.AFFINE, self, tag=(low, high))

    def span(self) -> tuple[Number, Number]:
        """Limits that follow from the expression's form alone."""
        low: Number = 0
        high: Number = 0
        for atom, weight in self.terms.items():
            ends = (1, 1) if atom == ONE else _span(self.algebra.atoms[atom])
            least, most = sorted(weight * end for end in ends)
            low, high = low + least, high + most
        return low, high

    def squares(self) -> list[tuple[Fraction, Expression]] | None:
        """Pairs (c, a), if this is a sum of c·a² and a constant, with no negative weight."""
        if any(weight < 0 for weight in self.terms.values()):
            return None
        atoms = [(w, self.algebra.atoms[k]) for k, w in self.terms.items() if k != ONE]
        found = [(weight, atom.args[0]) for weight, atom in atoms if _is_square(atom)]
        return found if len(found) == len(atoms) else None

    def power(self, p: float, vanishing: bool = False) -> Expression:
        """A real power of a positive base. With `vanishing`, p > 0 and the base may be zero."""
        if p == 0.5:
            result = self.apply(Function.SQRT)
        else:
            result = (self.apply(Function.LOG) * p).apply(Function.EXP)
        return self.algebra.atom(Op.FADING, result, self, number=p) if vanishing else result


def _is_square(atom: Atom) -> bool:
    return atom.op == Op.PRODUCT and atom.args[0] == atom.args[1]


def _span(atom: Atom) -> tuple[Number, Number]:
    if atom.op == Op.AFFINE:
        return atom.tag
    if atom.op == Op.SMOOTH:
        positive = atom.number == Function.RECIPROCAL and atom.args[0].span()[0] >= 0
        if positive or atom.number in (Function.EXP, Function.SQRT):
            return 0, math.inf
        if atom.number in (Function.TANH, Function.SIN, Function.COS):
            return -1, 1
    if _is_square(atom) or atom.op in (Op.RAMP, Op.FADING):
        return 0, math.inf
    return -math.inf, math.inf


class Algebra:
    def __init__(self) -> None:
        self.atoms: list[Atom] = []
        #: While this holds an atom, its expression stands in for it wherever it is built.
        self.replaced: dict[int, Expression] = {}
        self._known: dict[Atom, int] = {}

    def wrap(self, value: Operand) -> Expression:
        return value if isinstance(value, Expression) else Expression(self, {ONE: Fraction(value)})

    def sum(self, parts: Iterable[tuple[Number, Operand]]) -> Expression:
        terms: dict[int, Fraction] = {}
        for scale, part in parts:
            exact = Fraction(scale)
            for atom, weight in self.wrap(part).terms.items():
                term = weight if scale == 1 else weight * exact
                terms[atom] = terms[atom] + term if atom in terms else term
        return Expression(self, terms)

    def atom(self, op: Op, *args: Expression, number: float = 0, tag: Any = None) -> Expression:
        atom = Atom(op, args, number, tag)
        index = self._known.setdefault(atom, len(self.atoms))
        if index == len(self.atoms):
            self.atoms.append(atom)
        return self.replaced.get(index) or Expression(self, {index: Fraction(1)})

    def inputs(self, count: int) -> list[Expression]:
        return [self.atom(Op.INPUT, tag=k) for k in range(count)]

    def undefined(self) -> Expression:
        return self.wrap(0).apply(Function.LOG)

    def guard(self, expressions: Iterable[Expression]) -> Expression:
        """Zero where all of these have finite bounds, and undefined elsewhere."""
        atoms = {atom: Fraction(1) for each in expressions for atom in each.terms}
        return self.atom(Op.PRODUCT, Expression(self, atoms), self.wrap(0))

    def tail(self, a: Expression, order: int = 0) -> Expression:
        """An unknown function of a that, like its first two derivatives, lies in [−1, 1]."""
        return (
            self.atom(Op.UNIT, self.undefined(), a, tag=order) if order <= 2 else self.undefined()
        )

    def ancestors(self, expressions: Iterable[Expression], stop: Iterable[int] = ()) -> list[int]:
        """The atoms that these depend on, oldest first, without looking behind those in `stop`."""
        needed, stops = {atom for each in expressions for atom in each.terms}, set(stop)
        for index in range(max(needed, default=ONE), ONE, -1):
            if index in needed and index not in stops:
                needed.update(atom for arg in self.atoms[index].args for atom in arg.terms)
        return sorted(needed - {ONE})

    def derivatives(
        self, expressions: list[Expression], seeds: Iterable[tuple[Expression, Operand]]
    ) -> list[Expression]:
        """The rates of the expressions, when each seed's atom moves at the rate given with it.

        At a kink the rate is bounded on both sides. The result says nothing of a cell on which the
        expression's own bound is not finite, so ask for both.
        """
        rates = {atom.lead: self.wrap(rate) for atom, rate in seeds}

        def rate(a: Expression) -> Expression:
            return self.sum((weight, rates[k]) for k, weight in a.terms.items() if k != ONE)

        for index in self.ancestors(expressions, stop=rates):
            if index not in rates:
                value = Expression(self, {index: Fraction(1)})
                rates[index] = self._chain(self.atoms[index], value, rate)
        return [rate(each) for each in expressions]

    def _chain(self, atom: Atom, value: Expression, rate: Any) -> Expression:
        parts: Any = atom.op, *atom.args
        match parts:
            case Op.AFFINE, a:
                return rate(a).held()
            case Op.PRODUCT, a, b:
                return rate(a) * b + a * rate(b)
            case Op.SMOOTH, a:
                return _slope(Function(int(atom.number)), a, value) * rate(a)
            case Op.RAMP, a:
                side = self.atom(Op.KINK, a)
                return (side * (1 - atom.number) + (1 + atom.number)) / 2 * rate(a)
            case Op.CHOICE, a, b, _, test:
                return choose(test, rate(a), rate(b))
            case Op.FADING, _, b if atom.number > 1:
                return b.power(atom.number - 1, vanishing=True) * rate(b) * atom.number
            case Op.FADING, _, b if atom.number == 0.5 and (squares := b.squares()):
                total = self.wrap(0)
                for c, a in squares:  # a norm's rate is the sum of c·a·ȧ/norm, and |√c·a| ≤ norm
                    k = Fraction(math.sqrt(c) * (1 - 2**-40))
                    total += self.atom(Op.UNIT, a * k / value, a) * rate(a) * (c / k)
                return total
            case Op.UNIT, _, a if atom.tag is not None:
                return self.tail(a, atom.tag + 1) * rate(a)
            case ((Op.FADING | Op.UNIT), a, _):
                return rate(a)
        return self.wrap(0)  # a sign, or an input that does not move


def _slope(function: Function, a: Expression, value: Expression) -> Expression:
    match function:
        case Function.TANH:
            return a.apply(Function.SECH2)
        case Function.SECH2:
            return a.apply(Function.TANH) * value * -2
        case Function.EXP:
            return value
        case Function.SIN:
            return a.apply(Function.COS)
        case Function.COS:
            return -a.apply(Function.SIN)
        case Function.ATAN:
            return 1 / (1 + a * a)
        case Function.LOG:
            return 1 / a
        case Function.RECIPROCAL:
            return -value * value
        case Function.SQRT:
            return 0.5 / value


def choose(test: Expression, a: Expression, b: Expression) -> Expression:
    """a where the test is 1, and b where it is 0."""
    if test.constant in (0, 1) or a == b:
        return b if test.constant == 0 else a
    return test.algebra.atom(Op.CHOICE, a, b, a - b, test)
