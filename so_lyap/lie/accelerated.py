"""Runs the compiled kernels in place of the formulas, wherever that changes only the time taken.

The kernels give values and first derivatives in reverse mode, for n >= 3 on the CPU. The formulas
serve everything else: other devices, higher derivatives, forward mode, torch.func and tracers.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad

from so_lyap.lie import formulas
from so_lyap.lie.algebra import dimension, positions, vector_size
from so_lyap.parallel import over_rows
lazy from so_lyap.lie import kernels, kernels_so3


class Map(NamedTuple):
    """A formula, its kernel, and (output, cotangent, *inputs) -> the gradient of each input."""

    formula: Callable[..., Tensor]
    kernel: Callable[..., Tensor]
    pullback: Callable[..., tuple[Tensor | None, ...]] | None

    def __call__(self, n: int, *inputs: Tensor) -> Tensor:
        if n == 2 or not are_plain(inputs):
            return self.formula(*inputs)
        if not (torch.is_grad_enabled() and any(tensor.requires_grad for tensor in inputs)):
            return self.kernel(*inputs)
        return _Kernel.apply(self, *inputs) if self.pullback else self.formula(*inputs)


class _Kernel(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, function: Map, *inputs: Tensor) -> Tensor:
        output = function.kernel(*inputs)
        ctx.function = function
        ctx.save_for_backward(output, *inputs)
        return output

    @staticmethod
    def backward(ctx: Any, *cotangents: Tensor) -> tuple[Tensor | None, ...]:
        output, *inputs = ctx.saved_tensors
        if torch.is_grad_enabled() or not are_plain(cotangents):
            formula = ctx.function.formula
            if ctx.function is log:  # At a half turn, a second look could pick the other branch.
                formula = functools.partial(formulas.log_through, output.detach())
            return None, *torch.func.vjp(formula, *inputs)[1](*cotangents)
        return None, *ctx.function.pullback(output, *cotangents, *inputs)


def are_plain(tensors: tuple[Tensor, ...]) -> bool:
    """Whether these are numbers in main memory that no transform or tracer is watching."""
    return not (
        torch.compiler.is_compiling()
        or torch._C._is_tracing()
        or torch._C._are_functorch_transforms_active()
        or torch._C._len_torch_dispatch_stack()
        or forward_ad._current_level >= 0
        or torch.overrides.has_torch_function(tensors)
    ) and all(tensor.is_cpu and torch._C._has_storage(tensor) for tensor in tensors)


def _run(
    kernel: Callable[..., None], batch: torch.Size, shape: tuple[int, ...], *inputs: Tensor
) -> Tensor:
    """Calls kernel(*inputs, out) with the batch axes flattened into one."""
    rows = batch.numel()
    arrays = [
        np.ascontiguousarray(tensor.numpy(force=True)).reshape(rows, *tensor.shape[len(batch) :])
        for tensor in inputs
    ]
    out = np.empty((rows, *shape), arrays[0].dtype)
    entries = sum(math.prod(array.shape[1:]) for array in (*arrays, out))
    over_rows(kernel, 30 * entries, *arrays, out)
    return torch.from_numpy(out.reshape(*batch, *shape))


@functools.cache
def _for_size(kernel: Callable[..., None], n: int, *options: int) -> Callable[..., None]:
    return functools.partial(kernel, np.array(positions(n), dtype=np.uint32), *options)


def _completed(result: Tensor, formula: Callable[[Tensor], Tensor], R: Tensor) -> Tensor:
    """Fills in the rows that a kernel declined."""
    declined = np.isnan(result.numpy()[..., 0])
    if declined.any():
        rows = torch.as_tensor(declined)
        result[rows] = formula(R[rows])
    return result


def _exp(w: Tensor) -> Tensor:
    n = vector_size(w)
    return _run(kernels_so3.exp if n == 3 else _for_size(kernels.exp, n), w.shape[:-1], (n, n), w)


def _log(R: Tensor) -> Tensor:
    n, batch = R.shape[-1], R.shape[:-2]
    if n == 3:
        return _completed(_run(kernels_so3.log, batch, (3,), R), formulas.log, R)
    w = _run(_for_size(kernels.log, n), batch, (dimension(n),), R)
    return _completed(w, formulas.log_value, R)


def _spinor(R: Tensor) -> Tensor:
    return _completed(_run(kernels_so3.spinor, R.shape[:-2], (4,), R), formulas.spinor, R)


def _differential(w: Tensor, v: Tensor, inverse: bool = True) -> Tensor:
    n = vector_size(w)
    kernel: Callable[..., None]
    if n == 3:
        kernel = kernels_so3.dexp_inv if inverse else kernels_so3.dexp
    else:
        kernel = _for_size(kernels.differential, n, n, inverse)
    return _run(kernel, w.shape[:-1], w.shape[-1:], w, v)


# The pullbacks rest on this: the transpose of dExp at w is dExp at -w.


def _exp_pullback(R: Tensor, G: Tensor, w: Tensor) -> tuple[Tensor]:
    g = _run(_for_size(kernels.to_body, R.shape[-1]), w.shape[:-1], w.shape[-1:], R, G)
    return (_differential(-w, g, inverse=False),)


def _log_pullback(w: Tensor, g: Tensor, R: Tensor) -> tuple[Tensor]:
    kernel = _for_size(kernels.from_body, R.shape[-1])
    return (_run(kernel, w.shape[:-1], R.shape[-2:], R, _differential(-w, g)),)


def _dexp_inv_pullback(u: Tensor, g: Tensor, w: Tensor, v: Tensor) -> tuple[Tensor | None, Tensor]:
    in_v = _differential(-w, g)
    if not w.requires_grad:
        return None, in_v
    if (n := vector_size(w)) == 3:
        return _run(kernels_so3.dexp_inv_gradient, w.shape[:-1], (3,), w, v, g), in_v
    kernel = _for_size(kernels.dexp_gradient, n, n)  # u solves dexp(w, u) = v.
    return _run(kernel, w.shape[:-1], w.shape[-1:], w, u, v, -in_v), in_v


exp = Map(formulas.exp, _exp, _exp_pullback)
log = Map(formulas.log, _log, _log_pullback)
spinor = Map(formulas.spinor, _spinor, None)
dexp_inv = Map(formulas.dexp_inv, _differential, _dexp_inv_pullback)
