"""The public maps, which check their input."""

import torch
from torch import Tensor
from torch.overrides import handle_torch_function, has_torch_function_unary

from so_lyap.lie import accelerated, formulas
from so_lyap.lie.algebra import matrix_size, vector_size

MODES = ("series", "block", "spectral")


def exp(w: Tensor) -> Tensor:
    """The rotations (..., n, n) with coordinates w (..., m)."""
    if has_torch_function_unary(w):
        return handle_torch_function(exp, (w,), w)
    _check_type(w)
    return accelerated.exp(vector_size(w), w)


def log(R: Tensor) -> Tensor:
    """The coordinates (..., m), with all angles at most π, of the rotations R (..., n, n).

    A matrix with rounded entries counts as the nearest rotation, and a reflection gives NaN.
    """
    if has_torch_function_unary(R):
        return handle_torch_function(log, (R,), R)
    _check_type(R)
    return accelerated.log(matrix_size(R), R)


def spinor(R: Tensor) -> Tensor:
    """The cosine w >= 0 of half the angle, then its sine times the axis, for n = 2 and n = 3."""
    _check_type(R)
    n = matrix_size(R)
    if n > 3:
        raise ValueError(f"spinor takes n = 2 or n = 3; got shape {tuple(R.shape)}")
    return accelerated.spinor(n, R)


def dexp_inv(w: Tensor, v: Tensor, mode: str = "spectral", terms: int = 4) -> Tensor:
    """d/dt log(exp(w) @ exp(t v)) at t = 0, shape (..., m). The batches of w and v broadcast.

    The modes "spectral" and "block" are exact, and "series" keeps `terms` even Bernoulli terms.
    """
    _check_type(w)
    _check_type(v)
    n = vector_size(w)
    if w.shape[-1:] != v.shape[-1:] or w.dtype != v.dtype:
        raise ValueError(
            f"w and v need the same last axis and dtype; got {tuple(w.shape)} of {w.dtype} "
            f"and {tuple(v.shape)} of {v.dtype}"
        )
    match mode:
        case "spectral":
            return accelerated.dexp_inv(n, *torch.broadcast_tensors(w, v))
        case "series":
            if terms < 0:
                raise ValueError(f"terms cannot be negative; got {terms}")
            return formulas.dexp_inv_series(w, v, terms)
        case "block":
            return formulas.dexp_inv_block(w, v)
    raise ValueError(f"mode must be one of {', '.join(MODES)}; got {mode!r}")


def _check_type(tensor: Tensor) -> None:
    if not isinstance(tensor, Tensor) or tensor.dtype not in (torch.float32, torch.float64):
        found = tensor.dtype if isinstance(tensor, Tensor) else type(tensor).__name__
        raise TypeError(f"expected a torch tensor of float32 or float64; got {found}")
