import numpy as np
import pytest
import torch
from scipy.integrate import solve_ivp
from scipy.linalg import expm
from scipy.special import expit

from so_lyap.resnet import ManifoldLayer, ManifoldResNet, Rotations, Sphere
from so_lyap.resnet.derivatives import CompiledNet, FlatNet
from so_lyap.resnet.fitting import Blueprint
from so_lyap.resnet.models import ClassicalModel, ManifoldModel, MlpModel, Setting
from so_lyap.resnet.samples import Samples
from so_lyap.resnet.tasks import true_map

B1 = np.array([[0, -1, 0], [1, 0, 0], [0, 0, 0]])
B2 = np.array([[0, 0, 1], [0, 0, 0], [-1, 0, 0]])
B3 = np.array([[0, 0, 0], [0, 0, -1], [0, 1, 0]])
S2, SO3 = Sphere(3), Rotations(3)


def draw(space, count, seed=0):
    return space.sample(count, torch.Generator().manual_seed(seed))


def off_manifold(space, x):
    x = x.double() if space.is_rotation else x.double()[..., None]
    return float((x.mT @ x - torch.eye(x.shape[-1])).abs().max())


@pytest.mark.parametrize(
    ("space", "model", "count"),
    [
        (S2, ManifoldModel(1), 10),
        (SO3, ManifoldModel(1), 33),
        (S2, ClassicalModel(1), 21),
        (SO3, ClassicalModel(1), 171),
    ],
)
def test_a_layer_has_the_papers_parameter_count(space, model, count):
    assert Blueprint(model, Setting(space, paper_task=True)).build().parameter_count == count


@pytest.mark.parametrize("head", ["normalised", "6d", "svd"])
def test_an_mlp_is_about_as_large_as_the_manifold_net(head):
    count = Blueprint(MlpModel(20, head), Setting(SO3)).build().parameter_count
    assert count == pytest.approx(660, rel=0.05)


@pytest.mark.parametrize(("space", "B"), [(S2, [B1, B2]), (SO3, [B1, B2, B3])])
def test_the_layer_is_the_papers_formula(space, B):
    layer = ManifoldLayer(space, space.basis()[: len(B)], dt=0.7).double()
    w, b, a = (parameter.detach().numpy() for parameter in layer.parameters())
    x = draw(space, 1)[0].numpy()
    expected = expm(0.7 * np.tensordot(a * expit(w @ x.ravel() + b), B, 1)) @ x
    np.testing.assert_allclose(layer(torch.from_numpy(x)).detach(), expected, atol=1e-14)


@pytest.mark.parametrize("space", [Sphere(2), S2, Sphere(5), Rotations(2), SO3, Rotations(4)])
def test_outputs_are_on_the_manifold_and_gradients_reach_every_layer(space):
    net = ManifoldResNet(space, 5, context=2).double()
    x = draw(space, 6).unflatten(0, (2, 3))
    y = net(x, torch.ones(2, 3, 2, dtype=torch.float64))
    assert y.shape == x.shape
    assert off_manifold(space, y.detach()) < 1e-14
    y.sum().backward()
    assert all(parameter.grad.abs().sum() > 0 for parameter in net.parameters())


@pytest.mark.parametrize("space", [S2, SO3])
def test_a_thousand_float32_layers_stay_on_the_manifold(space):
    net = ManifoldResNet(space, 1000).requires_grad_(False)
    for layer in net.layers:
        layer.a.weight.fill_(1.0)
    y = net(draw(space, 50).float())
    assert y.dtype == torch.float32
    assert off_manifold(space, y) < 1e-6


@pytest.mark.parametrize(
    ("space", "time", "field"),
    [
        (S2, 1.0, lambda x: x[1] * B1 @ x + x[2] * B3 @ x),
        (SO3, 0.1, lambda X: (np.trace(X @ X) + 3) * (B1 + B2 + B3) @ X),
    ],
)
def test_the_tasks_are_the_papers_flows(space, time, field):
    def flat(_, x):
        return field(x.reshape(space.shape)).ravel()

    x = draw(space, 4)
    for start, end in zip(x, true_map(space, x), strict=True):
        flow = solve_ivp(flat, (0, time), start.flatten().numpy(), rtol=1e-12, atol=1e-12)
        np.testing.assert_allclose(end.flatten(), flow.y[:, -1], atol=1e-7)


@pytest.mark.parametrize("size", [0.1, 8.0])
@pytest.mark.parametrize(
    ("space", "model", "form"),
    [
        (S2, ManifoldModel(3), CompiledNet),
        (SO3, ManifoldModel(3), CompiledNet),
        (SO3, ManifoldModel(2, [[1.0, 2.0, 0.0]]), CompiledNet),
        (Rotations(4), ManifoldModel(1), FlatNet),
        (Sphere(4), ManifoldModel(2), FlatNet),
        (S2, ClassicalModel(2), FlatNet),
        (SO3, ClassicalModel(1, projected=True), FlatNet),
        (SO3, MlpModel(2, "normalised"), FlatNet),
        (SO3, MlpModel(2, "6d"), FlatNet),
    ],
)
def test_derivatives_match_differences_of_the_plain_module(space, model, form, size):
    net = form(Blueprint(model, Setting(space, features=2)).build().net.requires_grad_())
    net.chunk = 3
    generator = torch.Generator().manual_seed(0)
    context = torch.randn(5, 2, dtype=torch.float64, generator=generator)
    samples = Samples(draw(space, 5), draw(space, 5, seed=1), context)
    theta = size * net.theta
    v = torch.randn(len(theta), dtype=torch.float64, generator=generator)

    def plain(theta):
        net.theta.copy_(theta)
        return net.net(samples.x, context).detach().flatten(1)

    slope = (plain(theta + 1e-6 * v) - plain(theta - 1e-6 * v)) / 2e-6
    error = plain(theta) - samples.y.flatten(1)
    outputs, directions, J = net.jacobian(theta, samples)
    torch.testing.assert_close(outputs, plain(theta), atol=1e-13, rtol=0)
    moved = ((J @ v).view(5, 1, -1) @ directions)[:, 0]
    torch.testing.assert_close(moved, slope, atol=1e-6, rtol=1e-6)
    loss, gradient = net.gradient(theta, samples)
    assert loss == pytest.approx(float(error.square().sum() / 5))
    assert float(gradient @ v) == pytest.approx(float(2 * (error * slope).sum() / 5), abs=1e-6)
