import json
import weakref

import numpy as np
import pytest
import torch

from so_lyap import lie
from so_lyap.errors import InputError
from so_lyap.graph import Builder, Graph, Kernel, SignedBuilder, evaluate, tangents, trace
from so_lyap.graph.smoothing import smoothed

J32 = torch.tensor([[2.0, 0.25, 0], [0.25, 3, 0.5], [0, 0.5, 4]])


def states(count, seed):
    generator = torch.Generator().manual_seed(seed)
    x = torch.randn(count, 3, generator=generator, dtype=torch.float64)
    return lie.sample_haar(count, 3, generator), x


def flat(R, x):
    return torch.cat([R.flatten(1), x], 1)


def in_place(R, x):
    out = torch.zeros_like(x)
    out[:, 0] = R[:, 2, 1] - x[:, 1]
    out[:, 1:] += x[:, :2] ** 3
    out[:, [0, 2]] *= 2
    return out.mul_(0.5)


def solve(R, x):
    J = J32.to(x)
    return torch.linalg.solve(J, torch.linalg.cross(x @ J, x).T).T + x @ torch.linalg.inv(J)


FUNCTIONS = {
    "in place": in_place,
    "constant solve": solve,
    "varying solve": lambda R, x: torch.linalg.solve(R + 3 * torch.eye(3), x),
    "determinant": lambda R, x: x * torch.linalg.det(R + torch.diag_embed(x))[:, None],
    "einsum": lambda R, x: torch.einsum("bij,bi->bj", R, x) + R.diagonal(0, 1, 2).sum(-1, True),
    "hat and vee": lambda R, x: lie.vee(R @ lie.hat(x) - lie.hat(x) @ R.mT),
    "log": lambda R, x: -lie.log(R) - x,
    "exp": lambda R, x: (lie.exp(x) @ R)[:, 0],
    "planar log": lambda R, x: lie.log(lie.exp(x[:, :1] / 2)) * x,
    "norms": lambda R, x: x * x.norm(dim=-1, keepdim=True) / (1 + x.abs().amax(1, keepdim=True)),
    "normalise": lambda R, x: torch.nn.functional.normalize(x, dim=-1) * x.max(1).values[:, None],
    "kinks": lambda R, x: x.clamp(-0.3, 0.5) + x.clamp(max=0.1) + torch.min(x, R[:, 0]).relu(),
    "where": lambda R, x: torch.where((x > 0) & ~(R[:, 0] < 0), x.sqrt(), -x) + (x > 1) * x.sign(),
    "circular": lambda R, x: x.sin() * x.cos().acos() + torch.atan2(x, R[:, 1]) + x.atan().tan(),
    "exponential": lambda R, x: x.tanh() + x.sigmoid().log() + 2**x + x.erf() * x.sinh() / x.cosh(),
    "powers": lambda R, x: x**-2 + x.abs() ** 1.5 + (x * x + 1).rsqrt() + x.tanh().asin(),
    "wrapping": lambda R, x: (x + 1) % 2 + x.floor() * x,
    "stacking": lambda R, x: torch.stack([x[:, 2], torch.ones(len(x)), R.triu()[:, 1].sum(1)], -1),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_stored_graph_gives_the_functions_values_and_derivatives(name):
    function = FUNCTIONS[name]
    stored = json.dumps(trace(function, *states(16, 0)).to_json(), allow_nan=False)
    graph = Graph.from_json(json.loads(stored))
    R, x = states(100, 1)
    expected = function(R, x)
    torch.testing.assert_close(evaluate(graph, flat(R, x)), expected, rtol=1e-11, atol=1e-11)
    torch.testing.assert_close(Kernel(graph)(flat(R, x)), expected, rtol=1e-11, atol=1e-11)

    _, v = states(100, 2)
    h = 1e-7
    slope = (function(R @ lie.exp(h * v), x + h * v) - function(R @ lie.exp(-h * v), x - h * v)) / (
        2 * h
    )
    direction = flat(R @ lie.hat(v), v)
    builder = Builder(24)
    outputs = builder.inline(graph, builder.inputs[:12])
    forward = Kernel(builder.graph(tangents(outputs, builder.inputs[12:])[1]))
    found = forward(torch.cat([flat(R, x), direction], 1))
    torch.testing.assert_close(found, slope, rtol=1e-4, atol=1e-5)
    z = flat(R, x).requires_grad_()
    (gradient,) = torch.autograd.grad(Kernel(graph)(z).sum(), z)
    torch.testing.assert_close((gradient * direction).sum(1), slope.sum(1), rtol=1e-4, atol=1e-5)


def test_single_precision_constants_mix_with_double_states():
    graph = trace(lambda R, x: (x.float() @ J32).double(), *states(8, 0))
    R, x = states(5, 1)
    torch.testing.assert_close(evaluate(graph, flat(R, x)), x @ J32.double())


def masked(R, x):
    x[x > 1] *= 2
    return x


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda R, x: x if x.sum() > 0 else -x, r"test_tracer.py:\d+ branches .*torch.where"),
        (lambda R, x: x * float(x[0, 0]), "Python number"),
        (masked, r"test_tracer.py:\d+ picks entries"),
        (lambda R, x: torch.from_numpy(np.sin(x.numpy())), "out of torch"),
        (lambda R, x: torch.linalg.svdvals(R), "applies linalg_svd"),
        (lambda R, x: x / x.norm(), "mixes the rows"),
        (lambda R, x: x + torch.rand_like(x), "applies rand_like"),
        (lambda R, x: x + torch.rand(3), "other values"),
        (lambda R, x: x[0], r"returned shape \(3,\)"),
        (lambda R, x: None, "Return a torch tensor"),
        (lambda R, x: 1 / 0, r"ZeroDivisionError at test_tracer.py:\d+"),
    ],
)
def test_what_cannot_be_traced_is_refused_with_its_cause(function, message):
    with pytest.raises(InputError, match=message):
        trace(function, *states(16, 0))


@pytest.mark.parametrize(
    "node", [["system", [0], None], ["add", [0, 5], None], ["input", [], 9], ["pick", [0], 0]]
)
def test_a_malformed_graph_does_not_load(node):
    stored = {"inputs": 1, "nodes": [["input", [], 0], node], "outputs": [1], "sources": {}}
    with pytest.raises(ValueError, match="malformed"):
        Graph.from_json(stored)


def test_the_machines_tanh_is_accurate_at_every_scale():
    builder = Builder(1)
    kernel = Kernel(builder.graph([builder.inputs[0].apply("tanh")]))
    x = torch.logspace(-300, 3, 20_000, dtype=torch.float64)[:, None]
    x = torch.cat([x, -x, torch.linspace(-25, 25, 5001)[:, None], x[:1] * torch.nan, x[:1] / 0])
    torch.testing.assert_close(kernel(x), x.tanh(), rtol=3e-15, atol=0, equal_nan=True)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_smoothed_graph_has_no_pole_left(name):
    R, x = states(200, 3)
    graph = smoothed(trace(FUNCTIONS[name], R, x), flat(R, x))
    awkward = torch.cat([flat(R, x * 0), flat(R * 0, x.round()), flat(R, x)]).requires_grad_()
    values = Kernel(graph)(awkward)
    assert values.isfinite().all()
    assert torch.autograd.grad(values.sum(), awkward)[0].isfinite().all()


@pytest.mark.parametrize("name", ["kinks", "where", "norms", "wrapping", "powers", "circular"])
def test_a_smoothed_graphs_slope_has_no_jump(name):
    """The largest change between neighbours shrinks with their spacing only if there is none."""
    R, x = states(200, 3)
    kernel = Kernel(smoothed(trace(FUNCTIONS[name], R, x), flat(R, x)))
    changes = []
    for count in (20_000, 200_000):
        line = torch.linspace(-2, 2, count, dtype=torch.float64)[:, None] * x[0] + 0.1 * x[1]
        z = flat(R[:1].expand(count, 3, 3), line).requires_grad_()
        (slope,) = torch.autograd.grad(kernel(z).sum(), z)
        changes.append(slope.diff(dim=0).abs().max())
    assert changes[1] < 0.3 * changes[0]


@pytest.mark.parametrize("name", ["einsum", "exponential", "exp"])
def test_a_kernel_works_under_torch_func(name):
    function, (R, x) = FUNCTIONS[name], states(4, 5)
    kernel = Kernel(trace(function, *states(16, 0)))
    ours, theirs = lambda x: kernel(flat(R, x)), lambda x: function(R, x)
    for transform in (torch.func.jacfwd, torch.func.jacrev, torch.func.hessian):
        torch.testing.assert_close(transform(ours)(x), transform(theirs)(x))


@pytest.mark.parametrize("name", ["einsum", "hat and vee", "exp", "determinant"])
def test_moving_signs_outward_changes_no_value(name):
    graph, z = trace(FUNCTIONS[name], *states(16, 0)), flat(*states(50, 1))
    builder = SignedBuilder(12)
    both = [*builder.inline(graph, builder.inputs), *builder.inline(graph, -builder.inputs)]
    expected = torch.cat([evaluate(graph, z), evaluate(graph, -z)], 1)
    assert torch.equal(evaluate(builder.graph(both), z), expected)


def test_a_builder_is_freed_once_its_graph_is_made():
    builder = Builder(2)
    graph, alive = builder.graph(builder.inputs * 2), weakref.ref(builder)
    del builder
    assert alive() is None and len(graph.outputs) == 2
