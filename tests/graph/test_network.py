from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from so_lyap.graph import Network


@pytest.fixture(params=["compiled", "as on a GPU"], autouse=True)
def route(request, monkeypatch):
    if request.param != "compiled":
        monkeypatch.setattr("so_lyap.graph.network._is_compiled_for", lambda _: False)


def reference(weights, biases, activation, u):
    act = {"silu": torch.nn.functional.silu, "tanh": torch.tanh}[activation]
    h = u
    for k, (weight, bias) in enumerate(zip(weights, biases, strict=True)):
        h = (act(h) if k else h) @ weight.mT + bias[:, None]
    return h.mean(0)


@pytest.mark.parametrize("activation", ["silu", "tanh"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_values_tangents_and_their_gradients_match_autograd(activation, dtype):
    generator = torch.Generator().manual_seed(0)

    def draw(*shape):
        return (torch.randn(shape, generator=generator, dtype=dtype) / 3).requires_grad_()

    weights = (draw(2, 16, 9), draw(2, 12, 16), draw(2, 2, 12))
    biases = (draw(2, 16), draw(2, 12), draw(2, 2))
    u, du = draw(40, 9), draw(40, 9)
    network = Network(weights, biases, activation)
    expected = torch.func.jvp(lambda u: reference(weights, biases, activation, u), (u,), (du,))
    found = network.tangent(u, du)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(network(u), expected[0])
    with torch.no_grad():
        torch.testing.assert_close(network(u), expected[0])

    def gradients(value, rate):
        return torch.autograd.grad((value * rate.sin()).mean(), (u, du, *weights, *biases))

    torch.testing.assert_close(gradients(*found), gradients(*expected))


def test_two_threads_take_tangents_at_once():
    generator, shapes = torch.Generator().manual_seed(0), [(1, 64, 5), (1, 1, 64), (2000, 5)]
    *weights, u = (torch.randn(shape, generator=generator) for shape in shapes)
    network = Network(tuple(weights), tuple(each[..., 0] for each in weights), "silu")
    expected = network.tangent(u, u)
    with ThreadPoolExecutor(2) as pool:
        for found in pool.map(lambda _: network.tangent(u, u), range(50)):
            torch.testing.assert_close(found, expected)
