"""Runs a graph fast: scalar stretches on the register machine, blocks in torch between them."""

from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from so_lyap.graph.calculus import adjoint
from so_lyap.graph.ops import BLOCK
from so_lyap.graph.program import Graph, Node, block_width
lazy from so_lyap.graph.machine import Machine


class Kernel:
    """(batch, inputs) -> (batch, outputs) for float64 on the CPU, differentiable once.

    Networks run in `precision` on `device`.
    """

    def __init__(
        self, graph: Graph, precision: torch.dtype = torch.float64, device: str = "cpu"
    ) -> None:
        self._precision, self._device = precision, device
        # Each stage reads the inputs and the outputs of all earlier blocks.
        nodes, width = list(graph.nodes), graph.inputs
        self._stages: list[tuple[_Stretch, Node]] = []
        for index, node in enumerate(graph.nodes):
            if node.op in BLOCK:
                self._stages.append((_Stretch(Graph(width, tuple(nodes), node.args)), node))
                for k, reader in enumerate(nodes):
                    if reader.op == "pick" and reader.args == (index,):
                        nodes[k] = Node("input", (), width + reader.data)
                width += block_width(node)
        self._last = _Stretch(Graph(width, tuple(nodes), graph.outputs))

    def __call__(self, inputs: Tensor) -> Tensor:
        for stretch, (op, _, data) in self._stages:
            arguments = stretch(inputs)
            if op.startswith("network"):
                results = BLOCK[op](arguments.to(self._device, self._precision), data).to(inputs)
            else:
                # An eigensolver raises on NaN, where every other operation passes it on.
                finite = arguments.sum(1, keepdim=True).isfinite()
                results = BLOCK[op](arguments.where(finite, 0), data).where(finite, torch.nan)
            inputs = torch.cat([inputs, results], 1)
        return self._last(inputs)


class _Stretch:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph.pruned()
        self.forward = Machine(self.graph)

    @cached_property
    def backward(self) -> Machine:
        return Machine(adjoint(self.graph))

    def __call__(self, inputs: Tensor) -> Tensor:
        if inputs.requires_grad:
            outputs: Tensor = _Differentiable.apply(self, inputs)
            return outputs
        return torch.from_numpy(self.forward(inputs.numpy()))


class _Differentiable(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, stretch: _Stretch, inputs: Tensor) -> Tensor:
        ctx.stretch, ctx.inputs = stretch, inputs.detach()
        return stretch(ctx.inputs)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor]:
        return None, torch.from_numpy(
            ctx.stretch.backward(torch.cat([ctx.inputs, grad], 1).numpy())
        )
