"""The public maps: each checks its input and picks an implementation."""

import torch
from torch import Tensor
from torch.overrides import handle_torch_function, has_torch_function_unary

from so_lyap.lie import formulas
from so_lyap.lie.algebra import matrix_size, vector_size

MODES = ("series", "block", "spectral")


def exp(w: Tensor) -> Tensor:
    """The rotations (..., n, n) with coordinates w (..., m)."""
    if has_torch_function_unary(w):
        return handle_torch_function(exp, (w,), w)
    return formulas.exp(w)


def log(R: Tensor) -> Tensor:
    """The coordinates (..., m), with all angles at most π, of the rotations R (..., n, n)."""
    if has_torch_function_unary(R):
        return handle_torch_function(log, (R,), R)
    matrix_size(R)
    return formulas.log(R)


def spinor(R: Tensor) -> Tensor:
    """The unit spinors (w, v) of shape (..., m + 1), with w >= 0, for n = 2 and n = 3."""
    if matrix_size(R) > 3:
        raise ValueError(f"spinor takes n = 2 or n = 3; got shape {tuple(R.shape)}")
    return formulas.spinor(R)


def dexp_inv(w: Tensor, v: Tensor, mode: str = "spectral", terms: int = 4) -> Tensor:
    """d/dt log(exp(w) @ exp(t v)) at t = 0, shape (..., m)."""
    vector_size(w)
    w, v = torch.broadcast_tensors(w, v)
    match mode:
        case "spectral":
            return formulas.dexp_inv(w, v)
        case "series":
            return formulas.dexp_inv_series(w, v, terms)
        case "block":
            return formulas.dexp_inv_block(w, v)
    raise ValueError(f"mode must be one of {', '.join(MODES)}; got {mode!r}")
