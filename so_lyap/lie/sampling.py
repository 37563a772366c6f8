"""Exact samplers. Each draws on its generator's device."""

import math

import torch
from torch import Tensor

from so_lyap.lie.algebra import vee


def sample_haar(
    count: int, n: int, generator: torch.Generator, dtype: torch.dtype = torch.float64
) -> Tensor:
    """Rotations (count, n, n), uniform under Haar measure."""
    Q = _sample_frames(count, n, n, generator)
    Q[..., 0] *= torch.linalg.det(Q).sign()[:, None]
    return Q.to(dtype).contiguous()


def sample_chart(
    count: int, n: int, generator: torch.Generator, dtype: torch.dtype = torch.float64
) -> Tensor:
    """Vectors (count, m), uniform in the domain of the Log chart, where all angles are below π."""
    # The n-by-n corner of a uniformly random complex structure on R^2n is uniform among the skew
    # matrices of norm below 1: its squared singular values follow that set's Jacobi ensemble.
    Q = _sample_frames(count, 2 * n, n, generator)
    return (2 * math.pi * vee(Q[:, :n].mT @ Q[:, n:])).to(dtype)


def _sample_frames(count: int, rows: int, columns: int, generator: torch.Generator) -> Tensor:
    """Uniformly random matrices with orthonormal columns, by Gram-Schmidt on Gaussian ones."""
    Q = torch.randn(
        columns, rows, count, generator=generator, dtype=torch.float64, device=generator.device
    )
    for k, column in enumerate(Q):
        for _ in range(2):  # The second pass removes what rounding left of the earlier columns.
            for earlier in Q[:k]:
                column -= (earlier * column).sum(0) * earlier
        column /= column.square().sum(0).sqrt()
    return Q.permute(2, 1, 0)
