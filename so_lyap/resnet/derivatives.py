"""A network as a function of one flat parameter vector θ, with its derivatives in θ."""

import torch
from torch import Tensor, nn

from so_lyap.resnet.layers import Gain, ManifoldResNet, Net
from so_lyap.resnet.samples import Samples
lazy from so_lyap.resnet import kernels


class FlatNet:
    """Works for any `Net`, through autograd. The net's parameters become views of `theta`."""

    def __init__(self, net: Net) -> None:
        self.net, self.space = net, net.space
        self.theta = nn.utils.parameters_to_vector(net.parameters()).detach()
        nn.utils.vector_to_parameters(self.theta, net.parameters())
        self._parameters = list(net.parameters())
        self.freedom = self.space.dimension if net.on_manifold else self.space.size
        # What a pass keeps for each sample is about as large as θ.
        self.chunk = max(64, min(4096, 4_000_000 // len(self.theta)))

    def outputs(self, theta: Tensor, samples: Samples) -> Tensor:
        """Flattened, shape (samples, size)."""
        self.theta.copy_(theta)
        with torch.no_grad():
            return torch.cat([self._outputs(chunk) for chunk in samples.chunks(self.chunk)])

    def loss(self, theta: Tensor, samples: Samples) -> float:
        """The mean squared distance to the targets."""
        error = self.outputs(theta, samples) - samples.y.flatten(1)
        return float(error.square().sum()) / len(samples)

    def gradient(self, theta: Tensor, samples: Samples) -> tuple[float, Tensor]:
        """The loss, and its gradient."""
        self.theta.copy_(theta)
        total, gradient = 0.0, torch.zeros_like(theta)
        for chunk in samples.chunks(self.chunk):
            error, slope = self._half_gradient(chunk)
            total += float(error.square().sum())
            gradient += slope
        return total / len(samples), gradient * (2 / len(samples))

    def jacobian(self, theta: Tensor, samples: Samples) -> tuple[Tensor, Tensor, Tensor]:
        """The outputs, the r directions in which each can move, and the (samples·r, θ) Jacobian."""
        outputs = self.outputs(theta, samples)
        if self.net.on_manifold:
            directions = self.space.tangents(outputs.unflatten(1, self.space.shape))
        else:
            directions = torch.eye(self.space.size).to(outputs).expand(len(samples), -1, -1)
        return outputs, directions, self._rows(samples, directions).flatten(0, 1)

    def _outputs(self, samples: Samples) -> Tensor:
        return self.net(samples.x, samples.context if samples.context.numel() else None).flatten(1)

    def _half_gradient(self, samples: Samples) -> tuple[Tensor, Tensor]:
        with torch.enable_grad():
            outputs = self._outputs(samples)
        error = outputs.detach() - samples.y.flatten(1)
        slopes = torch.autograd.grad(outputs, self._parameters, error)
        return error, torch.cat([slope.flatten() for slope in slopes])

    def _rows(self, samples: Samples, directions: Tensor) -> Tensor:
        # A sample's derivative in a weight is the weight's input times its output's adjoint.
        seen: dict[nn.Module, tuple[Tensor, Tensor]] = {}
        modules = [module for module in self.net.modules() if isinstance(module, nn.Linear | Gain)]
        hooks = [
            module.register_forward_hook(lambda m, x, y: seen.update({m: (x[0].detach(), y)}))
            for module in modules
        ]
        with torch.enable_grad():
            outputs = self._outputs(samples)
        for hook in hooks:
            hook.remove()
        rows = outputs.new_empty(*directions.shape[:2], len(self.theta))
        ends = [seen[module][1] for module in modules]
        for r, direction in enumerate(directions.unbind(1)):
            adjoints = torch.autograd.grad(outputs, ends, direction, retain_graph=True)
            parts = []
            for module, adjoint in zip(modules, adjoints, strict=True):
                inputs = seen[module][0]
                if isinstance(module, Gain):
                    parts.append(adjoint * inputs)
                    continue
                parts.append((adjoint[:, :, None] * inputs[:, None]).flatten(1))
                if module.bias is not None:
                    parts.append(adjoint)
            rows[:, r] = torch.cat(parts, dim=1)
        return rows


class CompiledNet(FlatNet):
    """The same for a manifold ResNet with n = 3 on the CPU, through compiled loops."""

    def __init__(self, net: ManifoldResNet) -> None:
        super().__init__(net)
        self._layers = self.theta.view(len(net.layers), -1).numpy()
        self._steps = net.get_buffer("layers.0.steps").contiguous().numpy()

    def _forward(self, samples: Samples) -> tuple[Tensor, kernels.Array]:
        x, context = samples.x.flatten(1).contiguous(), samples.context.contiguous()
        outputs, tape = kernels.forward(self._layers, self._steps, x.numpy(), context.numpy())
        return torch.from_numpy(outputs), tape

    def _pull_back(
        self, samples: Samples, outputs: Tensor, tape: kernels.Array, along: Tensor, rows: int
    ) -> Tensor:
        columns = outputs.view(len(outputs), 1, 3, -1)
        adjoint = torch.linalg.cross(columns, along.unflatten(-1, (3, -1)), dim=2).sum(-1)
        out = outputs.new_zeros(rows, along.shape[1], *self._layers.shape)
        context = samples.context.contiguous().numpy()
        kernels.pull_back(self._layers, self._steps, tape, context, adjoint.numpy(), out.numpy())
        return out.flatten(2)

    def _outputs(self, samples: Samples) -> Tensor:
        return self._forward(samples)[0]

    def _half_gradient(self, samples: Samples) -> tuple[Tensor, Tensor]:
        outputs, tape = self._forward(samples)
        error = outputs - samples.y.flatten(1)
        return error, self._pull_back(samples, outputs, tape, error[:, None], 1)[0, 0]

    def _rows(self, samples: Samples, directions: Tensor) -> Tensor:
        return self._pull_back(samples, *self._forward(samples), directions, len(samples))


def flatten(net: Net) -> FlatNet:
    """The fastest form that fits a float64 net."""
    if isinstance(net, ManifoldResNet) and net.space.n == 3 and next(net.parameters()).is_cpu:
        return CompiledNet(net)
    return FlatNet(net)
