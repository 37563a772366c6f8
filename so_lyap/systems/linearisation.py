"""The flow near a state, as a matrix."""

import torch
from torch import Tensor

from so_lyap.systems.domain import Domain


def jacobian(domain: Domain, z: Tensor, step: float = 1e-6) -> Tensor:
    """A for each state, (batch, dimension, dimension), in units of `domain.scale`.

    Central differences see through `where` guards and 0/0 forms, which hand-written dynamics
    often have exactly at the target.
    """
    size = domain.dimension
    offsets = step * torch.cat([domain.scale.diag(), -domain.scale.diag()])
    moved = domain.move(z.repeat_interleave(2 * size, 0), offsets.repeat(len(z), 1))
    ahead, behind = (domain.velocity(moved) / domain.scale).view(-1, 2, size, size).unbind(1)
    return (ahead - behind).mT / (2 * step)


def solve_lyapunov(A: Tensor, Q: Tensor | None = None) -> Tensor:
    """P with AᵀP + PA = −Q, for a stable A, by Roberts's sign iteration. Q defaults to I."""
    P = torch.eye(len(A), dtype=A.dtype) if Q is None else Q
    for _ in range(30):
        inverse = A.inverse()
        c = (inverse.norm() / A.norm()).sqrt().item()
        A, P = (c * A + inverse / c) / 2, (c * P + inverse.T @ P @ inverse / c) / 2
    return (P + P.T) / 4
