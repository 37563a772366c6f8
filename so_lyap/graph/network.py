"""The mean of a few multilayer perceptrons, with its derivative along a direction."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

lazy from so_lyap.graph.perceptron import Perceptron

ACTIVATIONS = ("silu", "tanh")


@dataclass(frozen=True, eq=False)
class Network:
    """Layer k has `weights[k]` (members, out, in) and `biases[k]` (members, out).

    Every layer but the last is followed by the activation. The weights must not change.
    """

    weights: tuple[Tensor, ...]
    biases: tuple[Tensor, ...]
    activation: str
    _compiled: dict[torch.dtype, list[Perceptron]] = field(
        default_factory=dict, init=False, repr=False
    )

    @property
    def inputs(self) -> int:
        return self.weights[0].shape[-1]

    @property
    def outputs(self) -> int:
        return self.weights[-1].shape[-2]

    def __call__(self, u: Tensor) -> Tensor:
        """(batch, inputs) -> (batch, outputs), differentiable to any order."""
        if _is_compiled_for(u) and not torch.is_grad_enabled() and unpack_dual(u).tangent is None:
            return self._run(u[:, None], record=False)[0][:, 0]
        return self._in_torch(u, None)[0]

    def tangent(self, u: Tensor, du: Tensor) -> tuple[Tensor, Tensor]:
        """The output at u and its derivative along du, both differentiable once."""
        if not _is_compiled_for(u):
            return self._in_torch(u, du)
        stack = torch.stack([u, du], 1)
        if self._needs_grad(stack):
            value, rate = _Tangent.apply(self, stack, *self.weights, *self.biases).unbind(1)
        else:
            value, rate = self._run(stack, record=False)[0].unbind(1)
        return value, rate

    def _in_torch(self, h: Tensor, dh: Tensor | None) -> tuple[Tensor, Any]:
        """The tangent is written out, since torch's forward mode cannot run on two threads."""
        silu = self.activation == "silu"
        for k, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            if k:
                t = (h / 2 if silu else h).tanh()
                if dh is not None:
                    dh = dh * ((1 + t) / 2 + h * (1 - t * t) / 4 if silu else 1 - t * t)
                h = h * (1 + t) / 2 if silu else t
            matrix = weight.to(h).mT
            h, dh = h @ matrix + bias.to(h)[:, None], None if dh is None else dh @ matrix
        return h.mean(0), None if dh is None else dh.mean(0)

    def _needs_grad(self, u: Tensor) -> bool:
        tensors = (u, *self.weights, *self.biases)
        return torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)

    def _members(self, dtype: torch.dtype) -> list[Perceptron]:
        if dtype not in self._compiled:
            weights, biases = (
                zip(*(layer.detach().to("cpu", dtype).numpy() for layer in layers), strict=True)
                for layers in (self.weights, self.biases)
            )
            pairs = zip(weights, biases, strict=True)
            self._compiled[dtype] = [Perceptron(w, b, self.activation) for w, b in pairs]
        return self._compiled[dtype]

    def _run(self, stack: Tensor, record: bool) -> tuple[Tensor, Sequence[Any]]:
        inputs = stack.detach().contiguous().numpy()
        passes = [member.forward(inputs, record) for member in self._members(stack.dtype)]
        outputs, tapes = zip(*passes, strict=True)
        return torch.from_numpy(sum(outputs) / len(outputs)), tapes

    def to_json(self) -> dict[str, Any]:
        return {
            "activation": self.activation,
            "weights": [weight.tolist() for weight in self.weights],
            "biases": [bias.tolist() for bias in self.biases],
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        weights, biases = (
            tuple(torch.tensor(layer, dtype=torch.float64) for layer in stored[key])
            for key in ("weights", "biases")
        )
        if stored["activation"] not in ACTIVATIONS or not _shapes_chain(weights, biases):
            raise ValueError("the graph's network is malformed")
        return cls(weights, biases, stored["activation"])


def _shapes_chain(weights: Sequence[Tensor], biases: Sequence[Tensor]) -> bool:
    if not weights or weights[0].ndim != 3:
        return False
    members, _, width = weights[0].shape
    for weight, bias in zip(weights, biases, strict=True):
        if bias.ndim != 2 or weight.shape != (*bias.shape, width) or len(bias) != members:
            return False
        width = bias.shape[1]
    return True


def _is_compiled_for(u: Tensor) -> bool:
    return u.is_cpu and u.dtype in (torch.float32, torch.float64)


class _Tangent(torch.autograd.Function):
    """Carrying a tangent forward spares the double backward that V̇'s gradient would need."""

    @staticmethod
    def forward(ctx: Any, network: Network, stack: Tensor, *_: Tensor) -> Tensor:
        ctx.members = network._members(stack.dtype)
        outputs, ctx.tapes = network._run(stack, record=True)
        return outputs

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        share = (grad / len(ctx.members)).contiguous().numpy()
        wanted = ctx.needs_input_grad[1:3]
        pairs = zip(ctx.members, ctx.tapes, strict=True)
        passes = [member.backward(tape, share, *wanted) for member, tape in pairs]
        to_stack = torch.from_numpy(sum(found for found, _ in passes))
        layers = zip(*(found for _, found in passes), strict=True)
        return (
            None,
            to_stack,
            *(torch.from_numpy(np.stack(k)) if wanted[1] else None for k in layers),
        )
