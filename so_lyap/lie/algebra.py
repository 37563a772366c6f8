"""Coordinates on so(n).

The pairs i < j are taken in reverse lexicographic order, and the k-th gives
hat(w)[i, j] = (-1)^(i + j) w[k]. For n = 2 and n = 3 this is the usual hat.
"""

import itertools
import math

import torch
from torch import Tensor


def dimension(n: int) -> int:
    """The number m of coordinates of so(n)."""
    return n * (n - 1) // 2


def vector_size(w: Tensor) -> int:
    """The n of a batch of coordinate vectors."""
    m = w.shape[-1] if w.ndim else 0
    n = (1 + math.isqrt(1 + 8 * m)) // 2
    if n < 2 or dimension(n) != m:
        raise ValueError(
            f"expected shape (..., m) with m = n(n-1)/2 = 1, 3, 6, 10, ...; got {tuple(w.shape)}"
        )
    return n


def matrix_size(X: Tensor) -> int:
    """The n of a batch of square matrices."""
    if X.ndim < 2 or X.shape[-2] != X.shape[-1] or X.shape[-1] < 2:
        raise ValueError(f"expected shape (..., n, n) with n >= 2; got {tuple(X.shape)}")
    return X.shape[-1]


def positions(n: int) -> list[tuple[int, int]]:
    """For each k, the entry of hat(w) that holds +w[k]."""
    pairs = reversed(list(itertools.combinations(range(n), 2)))
    return [(j, i) if (i + j) % 2 else (i, j) for i, j in pairs]


def hat(w: Tensor) -> Tensor:
    """The skew matrices (..., n, n) with coordinates w (..., m)."""
    n = vector_size(w)
    m = dimension(n)
    source = [2 * m] * (n * n)
    for k, (i, j) in enumerate(positions(n)):
        source[i * n + j], source[j * n + i] = k, m + k
    entries = torch.cat([w, -w, torch.zeros_like(w[..., :1])], dim=-1)
    return entries[..., source].reshape(*w.shape[:-1], n, n)


def vee(X: Tensor) -> Tensor:
    """The coordinates (..., m) of the skew part of X (..., n, n)."""
    n = matrix_size(X)
    entries = X.reshape(*X.shape[:-2], n * n)
    plus = [i * n + j for i, j in positions(n)]
    minus = [j * n + i for i, j in positions(n)]
    return (entries[..., plus] - entries[..., minus]) / 2


def bracket(X: Tensor, Y: Tensor) -> Tensor:
    """XY - YX, for skew X and Y."""
    product = X @ Y
    return product - product.mT
