"""The mean of a few multilayer perceptrons, with its derivative along a direction."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor

ACTIVATIONS = ("silu", "tanh")


@dataclass(frozen=True, eq=False)
class Network:
    """Layer k has `weights[k]` (members, out, in) and `biases[k]` (members, out).

    Every layer but the last is followed by the activation.
    """

    weights: tuple[Tensor, ...]
    biases: tuple[Tensor, ...]
    activation: str

    @property
    def inputs(self) -> int:
        return self.weights[0].shape[-1]

    @property
    def outputs(self) -> int:
        return self.weights[-1].shape[-2]

    def __call__(self, u: Tensor) -> Tensor:
        """(batch, inputs) -> (batch, outputs), differentiable to any order."""
        outputs = []
        for member in self._members(u):
            h = u
            for weight, bias in member[:-1]:
                h = _activated_layer(h, weight, bias, self.activation)
            outputs.append(torch.nn.functional.linear(h, *member[-1]))
        return torch.stack(outputs).mean(0)

    def tangent(self, u: Tensor, du: Tensor) -> tuple[Tensor, Tensor]:
        """The output at u and its derivative along du, both differentiable once."""
        both = torch.stack(
            [
                _Tangent.apply(self.activation, u, du, *(p for layer in member for p in layer))
                for member in self._members(u)
            ]
        )
        value, rate = both.mean(0).chunk(2)
        return value, rate

    def _members(self, like: Tensor) -> list[list[tuple[Tensor, Tensor]]]:
        layers = [
            list(zip(weight.to(like), bias.to(like), strict=True))
            for weight, bias in zip(self.weights, self.biases, strict=True)
        ]
        return [list(member) for member in zip(*layers, strict=True)]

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


def _suits_onednn(h: Tensor, weight: Tensor) -> bool:
    # oneDNN uses the widest vectors of any x86 processor. torch's default, MKL, runs at half
    # that speed on AMD's.
    return (
        h.is_cpu
        and h.dtype == torch.float32
        and min(*h.shape, len(weight)) >= 8
        and not torch.is_grad_enabled()
        and torch.backends.mkldnn.is_available()
    )


def _product(h: Tensor, weight: Tensor) -> Tensor:
    """h @ weight.T"""
    if _suits_onednn(h, weight):
        product: Tensor = torch.ops.mkldnn._linear_pointwise(h, weight, None, "none", [], "")
        return product
    return h @ weight.T


def _activated_layer(h: Tensor, weight: Tensor, bias: Tensor, activation: str) -> Tensor:
    if _suits_onednn(h, weight):
        fused = "swish" if activation == "silu" else "tanh"
        layer: Tensor = torch.ops.mkldnn._linear_pointwise(h, weight, bias, fused, [], "")
        return layer
    z = torch.nn.functional.linear(h, weight, bias)
    return z.tanh() if activation == "tanh" else z * (z / 2).tanh().add(1) / 2


def _activate(z: Tensor, activation: str, out: Tensor) -> tuple[Tensor, Tensor]:
    """Writes the activation to `out`, and returns its first and second derivatives."""
    if activation == "tanh":
        torch.sub(z.mul(-2).exp_().add_(1).reciprocal_().mul_(2), 1, out=out)
        slope = torch.addcmul(z.new_ones(()), out, out, value=-1)
        return slope, slope.mul(out).mul_(-2)
    sigma = z.neg().clamp_(-40, 40).exp_().add_(1).reciprocal_()
    torch.mul(z, sigma, out=out)
    slope = torch.lerp(out, z.new_ones(()), sigma)
    # silu' = σ + silu·(1 − σ), and so silu'' = σ(1 − σ) + silu'·(1 − σ) − silu·σ(1 − σ),
    # which collects to σ + silu'·(1 − 2σ).
    return slope, torch.addcmul(sigma + slope, slope, sigma, value=-2)


class _Tangent(torch.autograd.Function):
    """One perceptron on the stack [u; du]. Its backward pass is written out, which spares the
    double backward that differentiating a gradient would need."""

    @staticmethod
    def forward(ctx: Any, activation: str, u: Tensor, du: Tensor, *parameters: Tensor) -> Tensor:
        batch = len(u)
        h = torch.cat([u, du])
        ctx.weights, ctx.inputs, ctx.factors = parameters[::2], [], []
        for k, (weight, bias) in enumerate(zip(ctx.weights, parameters[1::2], strict=True)):
            ctx.inputs.append(h)
            z = _product(h, weight)
            z[:batch] += bias
            if k + 1 < len(ctx.weights):
                h = torch.empty_like(z)
                slope, bend = _activate(z[:batch], activation, out=h[:batch])
                torch.mul(slope, z[batch:], out=h[batch:])
                ctx.factors.append((slope, bend.mul_(z[batch:])))
        return z

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        batch = len(grad) // 2
        to_parameters: list[Tensor | None] = []
        for k in reversed(range(len(ctx.weights))):
            if ctx.needs_input_grad[3]:
                to_parameters += [grad[:batch].sum(0), _product(grad.T, ctx.inputs[k].T)]
            else:
                to_parameters += [None, None]
            if k == 0 and not any(ctx.needs_input_grad[1:3]):
                return None, None, None, *reversed(to_parameters)
            grad = _product(grad, ctx.weights[k].T)
            if k > 0:
                slope, bend = ctx.factors[k - 1]
                grad[:batch].mul_(slope).addcmul_(grad[batch:], bend)
                grad[batch:].mul_(slope)
        return None, grad[:batch], grad[batch:], *reversed(to_parameters)
