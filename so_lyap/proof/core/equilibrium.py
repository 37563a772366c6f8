"""The proof close to the target, where V̇ tends to zero and no cell could show its sign.

In coordinates u in which V's Hessian is nearly I, ∇V = g + H·u and u̇ = F + J·u, where H and J are
means of the Hessian and of the Jacobian along a segment. On a small box both lie in narrow interval
matrices. If uᵀHᵀJu ≤ −μ|u|² for all of those, then V̇ < 0 outside a ball of a radius proportional to
|g| + |F|, which is of rounding size. As H = I is included, the flow also contracts, so that ball
holds one equilibrium and attracts to it.
"""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from so_lyap.proof.core.algebra import Expression
from so_lyap.proof.core.claims import Problem
from so_lyap.proof.core.machine import Array
from so_lyap.proof.core.program import Program

_exact = np.vectorize(Fraction, otypes=[object])


@dataclass(frozen=True)
class Core:
    #: The box, as a cell, in which V̇ < 0 outside the ball.
    box: Array
    #: How far the ball reaches from the target, in each coordinate's `scale`.
    epsilon: float
    #: An upper bound of V on the ball. Only higher levels are proved.
    floor: float


def prove_core(problem: Problem, scale: Array) -> Core | None:
    """The largest box target ± 2⁻ᵏ·scale on which the argument holds, if there is one."""
    algebra, dims = problem.algebra, len(problem.field)
    moving, scale = problem.inputs[-dims:], scale[-dims:]
    radii = np.zeros((72, len(problem.inputs)))
    radii[1:, -dims:] = np.outer(0.5 ** np.arange(1, 36.5, 0.5), scale)
    boxes = np.stack([problem.target - radii, problem.target + radii], 1)  # the first is a point

    def enclose(values: list[Expression]) -> tuple[Array, Array]:
        program = Program([*values, *(-each for each in values)], len(problem.inputs), dims)
        high, negated = np.split(program.bound(boxes).upper, 2, axis=1)
        return -negated, high

    def jacobian(values: list[Expression], directions: Array) -> list[Expression]:
        columns = [algebra.derivatives(values, zip(moving, c, strict=True)) for c in directions.T]
        return [each for row in zip(*columns, strict=True) for each in row]

    # Any invertible U is sound, so this first Hessian needs no rigour.
    axes = _exact(np.diag(scale))
    hessian = enclose(jacobian(jacobian([problem.V], axes), axes))[1][0].reshape(dims, dims)
    if not np.isfinite(hessian).all() or np.linalg.eigvalsh(hessian)[0] <= 0:
        return None
    U = _exact(np.linalg.cholesky(hessian).T.astype(np.float32) / scale)  # u = U·(y − target)
    S = _triangular_inverse(U)
    gradient = jacobian([problem.V], S)
    field = [algebra.sum(zip(row, problem.field, strict=True)) for row in U]
    regular = algebra.guard([problem.V, *problem.field])
    groups = [[problem.V], gradient, field, jacobian(gradient, S), jacobian(field, S)]
    limits = [g for _, g in problem.limits]
    low, high = enclose([*(each for group in groups for each in group), regular, *limits])
    cuts = np.cumsum([len(group) for group in groups])
    if not np.isfinite([low[0], high[0]]).all():
        return None
    at_target = np.split(_exact(np.maximum(-low[0], high[0])), cuts)
    V0, g, F = (each.sum() for each in at_target[:3])  # 1-norms, which bound the 2-norms

    root = problem.roots[0]
    for box, box_low, box_high in zip(boxes[1:], low[1:], high[1:], strict=True):
        inside = (root[0] < box[0])[-dims:].all() and (box[1] < root[1])[-dims:].all()
        finite = np.isfinite([box_low, box_high]).all()
        if not (inside and finite and (box_high[cuts[-1] + 1 :] < 0).all()):
            continue
        lows, highs = np.split(_exact(box_low), cuts), np.split(_exact(box_high), cuts)
        H_low, J_low, H_high, J_high = (m.reshape(dims, dims) for m in (*lows[3:5], *highs[3:5]))
        identity = np.eye(dims, dtype=object)
        E = np.maximum(abs(H_low - identity), abs(H_high - identity))  # |H − I| ≤ E
        J, J_size = (J_low + J_high) / 2, np.maximum(abs(J_low), abs(J_high))
        mu = _decay(J, (J_high - J_low) / 2 + E.T @ J_size)
        if mu is None or max(E.sum(0).max(), E.sum(1).max()) >= 1:
            continue
        # With |H| < 2, V̇ ≤ −μ|u|² + (|g||J| + 2|F|)·|u| + |g||F|, which is negative past this.
        radius = (g * J_size.sum() + 3 * F) / mu + g
        reach = abs(S).sum(1) * radius
        room = np.minimum(*abs(_exact(box) - _exact(problem.target)))[-dims:]
        if (reach < room).all():
            floor = V0 + g * radius + radius * radius
            epsilon = (reach / _exact(scale)).max()
            return Core(box, *(math.nextafter(each, math.inf) for each in (epsilon, floor)))
    return None


def _decay(middle: Array, radius: Array) -> Fraction | None:
    """A μ > 0 with uᵀMu ≤ −μ|u|² for each M in middle ± radius, checked in exact arithmetic."""
    worst = (middle + middle.T + np.diag((radius + radius.T).sum(1))) / 2
    mu = Fraction(-np.linalg.eigvalsh(worst.astype(float))[-1] / 2)
    if mu <= 0:
        return None
    rest = -worst - mu * np.eye(len(worst), dtype=object)
    while len(rest):  # positive definite if every pivot is positive
        if rest[0, 0] <= 0:
            return None
        rest = rest[1:, 1:] - np.outer(rest[1:, 0], rest[0, 1:]) / rest[0, 0]
    return mu


def _triangular_inverse(U: Array) -> Array:
    S = np.eye(len(U), dtype=object)
    for i in reversed(range(len(U))):
        S[i] = (S[i] - U[i, i + 1 :] @ S[i + 1 :]) / U[i, i]
    return S
