"""Runs a graph in plain torch: on any device, in any dtype, differentiable to any order."""

import torch
from torch import Tensor

from so_lyap.graph.ops import BLOCK, SCALAR
from so_lyap.graph.program import Graph


def evaluate(graph: Graph, inputs: Tensor) -> Tensor:
    """(..., graph.inputs) -> (..., len(graph.outputs))"""
    columns = inputs.reshape(-1, graph.inputs).T.contiguous()
    last_use = {arg: index for index, node in enumerate(graph.nodes) for arg in node.args}
    last_use |= dict.fromkeys(graph.outputs, -1)
    values: dict[int, Tensor] = {}

    def gather(indices: tuple[int, ...]) -> Tensor:
        return torch.stack([values[index].expand(columns.shape[1]) for index in indices], -1)

    for index, (op, args, data) in enumerate(graph.nodes):
        if op == "input":
            values[index] = columns[data]
        elif op == "const":
            values[index] = columns.new_tensor(data)
        elif op == "pick":
            values[index] = values[args[0]][:, data]
        elif op in BLOCK:
            values[index] = BLOCK[op](gather(args), data)
        else:
            exponent = [data] if op == "pow" else []
            values[index] = SCALAR[op][1](*(values[arg] for arg in args), *exponent)
        for arg in {arg for arg in args if last_use[arg] == index}:
            del values[arg]
    return gather(graph.outputs).reshape(*inputs.shape[:-1], len(graph.outputs))
