"""Runs a graph fast: scalar stretches on the register machine, blocks in torch between them."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from so_lyap.graph.builder import Builder
from so_lyap.graph.calculus import adjoint, tangents
from so_lyap.graph.ops import BLOCK
from so_lyap.graph.program import Graph, Node, block_width
from so_lyap.lie.accelerated import are_plain
lazy from so_lyap.graph.machine import Machine


class Kernel:
    """(batch, inputs) -> (batch, outputs) on the CPU, with any networks on `device`.

    It computes in the inputs' precision, single or double. A derivative is another graph, so
    memory does not grow with the number of operations.
    """

    def __init__(self, graph: Graph, device: str = "cpu") -> None:
        self._device = device
        # A node's stage is the number of blocks on the longest path to it.
        stages: list[int] = []
        for op, args, _ in graph.nodes:
            stages.append(max((stages[arg] for arg in args), default=0) + (op in BLOCK))
        handed = {*graph.outputs}
        for node, stage in zip(graph.nodes, stages, strict=True):
            handed.update(arg for arg in node.args if stages[arg] < stage)

        # Each stage reads the inputs, and all that earlier stages and blocks have handed on.
        nodes, width = list(graph.nodes), graph.inputs
        self._stages: list[tuple[_Stretch, list[tuple[Node, Tensor]]]] = []
        for stage in range(max(stages, default=0)):
            done = tuple(k for k in sorted(handed) if stages[k] == stage)
            stretch = _Stretch(Graph(width, tuple(nodes), done))
            for index in done:
                nodes[index], width = Node("input", (), width), width + 1
            blocks, starts = [], {}
            for index, node in enumerate(graph.nodes):
                if node.op in BLOCK and stages[index] == stage + 1:
                    blocks.append((node, torch.tensor([nodes[arg].data for arg in node.args])))
                    starts[index], width = width, width + block_width(node)
                elif node.op == "pick" and node.args[0] in starts:
                    nodes[index] = Node("input", (), starts[node.args[0]] + node.data)
            self._stages.append((stretch, blocks))
        self._last = _Stretch(Graph(width, tuple(nodes), graph.outputs))

    def __call__(self, inputs: Tensor) -> Tensor:
        for stretch, blocks in self._stages:
            inputs = torch.cat([inputs, stretch(inputs)], 1)
            results = [self._block(node, inputs.index_select(1, at)) for node, at in blocks]
            inputs = torch.cat([inputs, *results], 1)
        return self._last(inputs)

    def _block(self, node: Node, arguments: Tensor) -> Tensor:
        run = BLOCK[node.op]
        if node.op.startswith("network"):
            return run(arguments.to(self._device), node.data).cpu()
        # An eigensolver raises on NaN, where every other operation passes it on.
        finite = arguments.sum(1, keepdim=True).isfinite()
        return run(arguments.where(finite, 0), node.data).where(finite, torch.nan)


class _Stretch:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph.pruned()
        self.machine = Machine(self.graph)

    @cached_property
    def adjoint(self) -> _Stretch:
        return _Stretch(adjoint(self.graph))

    @cached_property
    def tangent(self) -> _Stretch:
        """(inputs, their rates) -> the outputs' rates"""
        builder = Builder(2 * self.graph.inputs)
        inputs, _ = np.split(builder.inputs, 2)
        rates = tangents(builder.inline(self.graph, inputs), np.roll(builder.inputs, len(inputs)))
        return _Stretch(builder.graph(rates[1]))

    def __call__(self, inputs: Tensor) -> Tensor:
        if are_plain((inputs,)) and not (inputs.requires_grad and torch.is_grad_enabled()):
            return _Differentiable.forward(inputs, self)  # `apply` costs more than a small batch
        outputs: Tensor = _Differentiable.apply(inputs, self)
        return outputs


class _Differentiable(torch.autograd.Function):
    """To any order, in either mode, and under `torch.func`."""

    @staticmethod
    def forward(inputs: Tensor, stretch: _Stretch) -> Tensor:
        return torch.from_numpy(stretch.machine(inputs.numpy(force=True)))

    @staticmethod
    def setup_context(ctx: Any, arguments: tuple[Tensor, _Stretch], _: Tensor) -> None:
        inputs, ctx.stretch = arguments
        ctx.save_for_backward(inputs)
        ctx.save_for_forward(inputs)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return ctx.stretch.adjoint(torch.cat([*ctx.saved_tensors, grad], 1)), None

    @staticmethod
    def jvp(ctx: Any, rates: Tensor, _: None) -> Any:
        return ctx.stretch.tangent(torch.cat([*ctx.saved_tensors, rates], 1))

    @staticmethod
    def vmap(_: Any, axes: tuple[int, None], inputs: Tensor, stretch: _Stretch) -> Any:
        inputs = inputs.movedim(axes[0], 0)
        return stretch(inputs.flatten(0, 1)).unflatten(0, inputs.shape[:2]), 0
