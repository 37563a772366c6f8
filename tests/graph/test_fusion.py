"""The machine's merged instructions against torch, one operation at a time."""

import math
import random

import pytest
import torch

from so_lyap.graph import Builder, Kernel, evaluate
from so_lyap.graph.fusion import fused


def random_graph(seed):
    draw, builder = random.Random(seed), Builder(4)
    values = [*builder.inputs]
    for _ in range(60):
        a, b = draw.choice(values[-8:]), draw.choice([*values, 0.3, -1.7, 2.0])
        values.append(draw.choice([a + b, a - b, b - a, a * b, a * 0.1, -a]))
    return builder.graph(draw.sample(values, 8))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("seed", range(10))
def test_merging_changes_no_bit(seed, dtype):
    inputs = torch.randn(200, 4, generator=torch.Generator().manual_seed(seed), dtype=dtype)
    inputs[:4] = torch.tensor([0, math.inf, -math.inf, math.nan]).diag()
    graph = random_graph(seed)
    expected = evaluate(graph, inputs)
    torch.testing.assert_close(Kernel(graph)(inputs), expected, rtol=0, atol=0, equal_nan=True)


def test_a_weighted_sum_with_a_product_is_one_instruction():
    builder = Builder(3)
    a, b, c = builder.inputs
    nodes = fused(builder.graph([c * 3 - a * b * 2])).values()
    assert [node.op for node in nodes] == ["input"] * 3 + ["blend_product"]
