"""The theorem's conditions, as claims on boxes of chart coordinates.

For n = 2 the coordinates are the user's angle and x. For n = 3 they are a quaternion p and x: p
lies on one of the eight faces of the cube [−1, 1]⁴, and the attitude error's spinor is p/|p|.
"""

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np
import torch

from so_lyap import lie
from so_lyap.graph import Graph
from so_lyap.proof.core.algebra import ONE, Algebra, Expression, Regularity
from so_lyap.proof.core.functions import Function
from so_lyap.proof.core.machine import Array, Op
from so_lyap.proof.core.program import Program
from so_lyap.proof.core.translation import translate
from so_lyap.systems import System
from so_lyap.systems.domain import CUT
lazy from so_lyap.proof.core.gpu import Gpu

_LEAVES = "the flow leaves through"


@dataclass(frozen=True, eq=False)
class Claim:
    """A state in the root boxes breaks the claim if none of the `conditions` is negative there.

    The first condition is a rate that must be negative, and the others say where it must.
    """

    #: What it means for the claim to be broken.
    failure: str
    roots: Array
    log_V: Expression
    conditions: list[Expression]
    gpu: Gpu | None = None

    @cached_property
    def program(self) -> Program:
        dims = int((self.roots[0, 0] < self.roots[0, 1]).sum())
        return Program([-self.log_V, *self.conditions], self.roots.shape[-1], dims, self.gpu)


class Problem:
    """A system and a V as exact expressions in the chart's coordinates."""

    def __init__(self, system: System, lyapunov: Graph, cut: bool) -> None:
        self.system, self.algebra = system, Algebra()
        self.inputs = self.algebra.inputs((1 if system.n == 2 else 4) + system.d)
        p, x = self.inputs[: -system.d], self.inputs[-system.d :]
        if system.n == 2:
            (angle,), (goal,) = p, system.target_rotvec
            a = [((angle - goal) / 2).apply(each) for each in (Function.COS, Function.SIN)]
            c, s = angle.apply(Function.COS), angle.apply(Function.SIN)
            R = [c, -s, s, c]
            flow = [(angle, x[0])]
            self.target = np.array([goal, *system.target_x])
            turn = [x[0]]
        else:
            length = self.algebra.sum((1, each * each) for each in p).power(0.5)
            a = [each / length for each in p]
            R = list((_target(system) @ _matrix(*a)).flat)
            flow = list(zip(a, _spin(a, x), strict=True))
            self.target = np.array([1, 0, 0, 0, *system.target_x])
            rate = _spin(p, x)
            turn = [rate[k] - p[k] * rate[0] for k in (1, 2, 3)]
        self.spinor, self.R = a, R
        self.f = translate(system.dynamics, [*R, *x], Regularity.LIPSCHITZ)
        self._flow = [*flow, *zip(x, self.f, strict=True)]
        #: The rates of the last m + d coordinates; for n = 3, on the face p₀ = 1.
        self.field = [*turn, *self.f]
        (self.V,) = translate(lyapunov, [*a, *x], Regularity.SMOOTH)
        #: By name, the limits that are not sides of the root boxes. None may become positive.
        self.limits: list[tuple[str, Expression]] = []
        if cut or system.half_turn_limit:
            self.limits.append(("the half turn", CUT - a[0]))
        if system.constraint:
            entries = [each.held(-1, 1) for each in R]
            values = translate(system.constraint, [*entries, *x], Regularity.CONTINUOUS)
            self.limits += [("the constraint", each) for each in values]

    @cached_property
    def roots(self) -> Array:
        """Boxes that hold every allowed state, on both sheets of the double cover."""
        bounds = list(self.system.bounds)
        if self.system.n == 2:
            goal = self.system.target_rotvec[0]
            attitudes = [[self.system.angle_limits or (goal - 6.3, goal + 6.3)]]  # 6.3 > 2π
        else:
            attitudes = [
                [(side, side) if k == face else (-1, 1) for k in range(4)]
                for side in (1, -1)
                for face in range(4)
            ]
        return np.array([each + bounds for each in attitudes], dtype=np.float64).swapaxes(1, 2)

    def claims(self) -> list[Claim]:
        """That V decreases, and then that the flow crosses each limit inward."""
        log_V, descent = self._descent()
        allowed = [-g for _, g in self.limits]
        claims = [Claim("V does not decrease", self.roots, log_V, [descent, *allowed])]
        sides = list(zip(self.system.state_names, self.f, strict=True))
        if self.system.angle_limits:
            sides.insert(0, ("the angle", self.field[0]))
        for k, (name, rate) in enumerate(sides, len(self.inputs) - len(sides)):
            for end, (which, outward) in enumerate((("lower", -rate), ("upper", rate))):
                face = self.roots.copy()
                face[:, :, k] = self.roots[0, end, k]
                claims.append(
                    Claim(
                        f"{_LEAVES} the {which} limit of {name}", face, log_V, [outward, *allowed]
                    )
                )
        for name, g in self.limits:
            outward = self._rate(g) + self.algebra.guard([g])
            claims.append(Claim(f"{_LEAVES} {name}", self.roots, log_V, [outward, g, *allowed]))
        return claims

    def _rate(self, value: Expression) -> Expression:
        return self.algebra.derivatives([value], self._flow)[0]

    def _descent(self) -> tuple[Expression, Expression]:
        """log V, and a positive multiple of V̇ that is finite only where V and f are regular."""
        found = _default_form(self.V)
        if found is None:
            regular = self.algebra.guard([self.V, *self.f])
            return self.V.apply(Function.LOG), self._rate(self.V) + regular
        # V = q/b·exp(N) with b = q + k. Without the factor exp(N), bounds are far tighter.
        scale, q, k, N = found
        log_b = (q + k).apply(Function.LOG)
        log_V = q.apply(Function.LOG) - log_b + N + self.algebra.wrap(scale).apply(Function.LOG)
        inverse = 1 / (q + k)
        descent = self._rate(q) * (inverse * inverse) * k + (1 - inverse * k) * self._rate(N)
        return log_V, descent + self.algebra.guard([q, log_b, N, *self.f])


def _default_form(V: Expression) -> tuple[Fraction, Expression, Fraction, Expression] | None:
    """c > 0, q, k and N, if V = c·q/(q + k)·exp(N)."""
    scale, factors, pending = Fraction(1), [], [V]
    while pending:
        each = pending.pop()
        if found := each.multiple_of(Op.PRODUCT):
            scale, pending = scale * found[0], pending + list(found[1].args)
        else:
            factors.append(each)
    parts: dict[Function | None, Expression] = {}
    for each in factors:
        found = each.multiple_of(Op.SMOOTH)
        if found and found[0] == 1:
            parts[Function(int(found[1].number))] = found[1].args[0]
        else:
            parts[None] = each
    if len(factors) != 3 or parts.keys() != {None, Function.RECIPROCAL, Function.EXP}:
        return None
    numerator, b = parts[None], parts[Function.RECIPROCAL]
    if b.lead != numerator.lead or b.lead == ONE:
        return None
    ratio = b.terms[b.lead] / numerator.terms[b.lead]
    q, scale = numerator * ratio, scale / ratio
    k = (b - q).constant
    return (scale, q, k, parts[Function.EXP]) if k is not None and scale > 0 else None


def _matrix(w: Expression, x: Expression, y: Expression, z: Expression) -> Array:
    """The rotation of a unit quaternion, written so that 1 + trace is 4w² term by term."""
    return np.array(
        [
            [1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y)],
            [2 * (x * y + w * z), 2 * (w * w + y * y) - 1, 2 * (y * z - w * x)],
            [2 * (x * z - w * y), 2 * (y * z + w * x), 2 * (w * w + z * z) - 1],
        ]
    )


def _target(system: System) -> Array:
    """A rotation matrix of fractions, exactly orthogonal, within rounding of the target."""
    spinor = lie.spinor(system.target_R.to(torch.float64)).tolist()
    w, x, y, z = map(Fraction, spinor)
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    turn = (w * cross + cross @ cross) * (2 / (w * w + x * x + y * y + z * z))
    return np.eye(3, dtype=object) + turn


def _spin(a: list[Expression], rates: list[Expression]) -> list[Expression]:
    """ȧ = a·(0, ω)/2"""
    (w, x, y, z), (p, q, r) = a, rates[:3]
    return [
        -(x * p + y * q + z * r) / 2,
        (w * p + y * r - z * q) / 2,
        (w * q + z * p - x * r) / 2,
        (w * r + x * q - y * p) / 2,
    ]
