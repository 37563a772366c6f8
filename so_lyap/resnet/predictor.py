"""A network together with the way its inputs are prepared: what a run stores and `load` returns."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from so_lyap import lie
from so_lyap.errors import InputError
from so_lyap.resnet.layers import Net
from so_lyap.resnet.samples import Samples
from so_lyap.resnet.spaces import Space

TOLERANCE = 0.05  # how far from the manifold an input may be; it is then projected
_CHUNK = 16_384


class Encoder(nn.Module):
    """Turns a raw context (earlier states, newest first, then other columns) into features.

    Each earlier state becomes the turn from it to the one after it. With a context, attitudes are
    transposed, so that those turns and the layers' own are in the body frame, as rates are.
    """

    mean: Tensor
    deviation: Tensor

    def __init__(self, space: Space, lags: Sequence[float], columns: Sequence[str]) -> None:
        super().__init__()
        self.space, self.lags, self.columns = space, tuple(lags), tuple(columns)
        self.features = len(lags) * lie.dimension(space.n) + len(columns)
        self.width = len(lags) * space.size + len(columns)
        self.register_buffer("mean", torch.zeros(self.features, dtype=torch.float64))
        self.register_buffer("deviation", torch.ones(self.features, dtype=torch.float64))

    def frame(self, x: Tensor) -> Tensor:
        """To the network's frame, and back again."""
        return x.mT if self.space.is_rotation and self.width else x

    def earlier(self, context: Tensor) -> Tensor:
        """The earlier states, shape (samples, lags, *shape)."""
        states = context[:, : self.width - len(self.columns)]
        return states.unflatten(1, (len(self.lags), *self.space.shape))

    def forward(self, x: Tensor, context: Tensor) -> Tensor:
        features = context[:, self.width - len(self.columns) :]
        if self.lags:
            path = self.frame(torch.cat([x[:, None], self.earlier(context)], dim=1))
            turns = self.space.turn(path[:, 1:], path[:, :-1]).flatten(1)
            features = torch.cat([turns, features], dim=1)
        return (features - self.mean) / self.deviation

    def encode(self, samples: Samples) -> Samples:
        features = torch.cat([self(chunk.x, chunk.context) for chunk in samples.chunks(_CHUNK)])
        return Samples(self.frame(samples.x), self.frame(samples.y), features)

    def calibrate(self, samples: Samples) -> None:
        """Scales each feature to zero mean and unit variance over the samples."""
        if self.features:
            features = self.encode(samples).context * self.deviation + self.mean
            deviation, self.mean = torch.std_mean(features, dim=0)
            constant = deviation <= 1e-9 * self.mean.abs() + 1e-14
            self.deviation = torch.where(constant, 1, deviation)


class Predictor(nn.Module):
    """A trained map of a sphere or a rotation group. `net` is the network itself."""

    def __init__(self, net: Net, encoder: Encoder) -> None:
        super().__init__()
        self.net, self.encoder, self.space = net, encoder, net.space

    @property
    def lags(self) -> tuple[float, ...]:
        """How many seconds ago each earlier state of the context was."""
        return self.encoder.lags

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of the context's last entries."""
        return self.encoder.columns

    @property
    def parameter_count(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters())

    def forward(self, x: Tensor, context: Tensor) -> Tensor:
        """Unchecked, for a float64 batch of points on the manifold."""
        encoder, parts = self.encoder, []
        for points, raw in zip(x.split(_CHUNK), context.split(_CHUNK), strict=True):
            features = encoder(points, raw) if encoder.width else None
            parts.append(encoder.frame(self.net(encoder.frame(points), features)))
        return torch.cat(parts)

    def predict(self, points: Any, context: Any = None) -> Tensor:
        """The next points, in the shape, dtype and device of `points`.

        `context` is needed by a model trained with one. For each point it holds the states `lags`
        seconds earlier, flattened, and then the values of `columns`.
        """
        points = torch.as_tensor(points)
        shape, own = self.space.shape, self.encoder.mean
        if points.shape[-len(shape) :] != shape:
            sizes = ", ".join(map(str, shape))
            raise InputError(f"points must have shape (..., {sizes}), not {tuple(points.shape)}.")
        x = self._on_manifold(points.reshape(-1, *shape).to(own), "points")
        raw = self._context(context, points.shape[: -len(shape)]).to(own)
        if self.lags:
            self._on_manifold(self.encoder.earlier(raw).flatten(0, 1), "the earlier states")
        dtype = points.dtype if points.is_floating_point() else torch.float64
        return self(x, raw).reshape(points.shape).to(points.device, dtype)

    def _on_manifold(self, x: Tensor, name: str) -> Tensor:
        nearest = self.space.project(x.nan_to_num(0, 0, 0))
        if not (good := (x - nearest).flatten(1).norm(dim=1) <= TOLERANCE).all():
            kind = "rotation" if self.space.is_rotation else "unit vector"
            raise InputError(f"Entry {int((~good).nonzero()[0, 0])} of {name} is not a {kind}.")
        return nearest

    def _context(self, context: Any, batch: torch.Size) -> Tensor:
        width = self.encoder.width
        given = torch.empty(*batch, 0) if context is None else context
        given = torch.as_tensor(given, dtype=torch.float64)
        if given.shape == (width,):
            given = given.expand(*batch, width)
        if given.shape[: len(batch)] != batch or given.numel() != batch.numel() * width:
            parts = [f"the state {lag:g} s earlier" for lag in self.lags] + list(self.columns)
            needs = f"a context of shape {(*batch, width)}: {', '.join(parts)}"
            raise InputError(f"This model takes {needs if width else 'no context'}.")
        if not given.isfinite().all():
            raise InputError("The context holds NaN or infinity.")
        return given.reshape(batch.numel(), width)
