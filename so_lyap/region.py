"""A region of attraction: a system, a Lyapunov function V, and the level that V stays below."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from so_lyap.context import workers
from so_lyap.errors import InputError
from so_lyap.graph import Graph, Kernel, Network, Scalars, SignedBuilder
from so_lyap.graph.peeling import peeled
from so_lyap.systems import Domain, System

#: How many states a thread takes at once. With fewer, the threads mostly wait for each other.
_FEWEST, _CHUNK = 2048, 16_384
_BATCH = 8 * _CHUNK  # states held in memory at once


@dataclass(frozen=True, eq=False)
class Lyapunov:
    #: z -> V on one sheet of the cover; see `Domain` for z.
    graph: Graph
    #: Whether V uses a chart, which makes the half turn a limit.
    cut: bool = False


class Sublevels:
    """One V on its domain, for batches of float64 states z."""

    def __init__(self, system: System, lyapunov: Lyapunov) -> None:
        self.graph, self.domain = lyapunov.graph, Domain(system, lyapunov.cut)

    @cached_property
    def least(self) -> Graph:
        """z -> V, the smaller of the sheets' values."""
        if not self.domain.two_sided:
            return self.graph
        builder = SignedBuilder(self.domain.size)
        (ours,), (mirrored,) = self._on_sheets(builder, self.graph)
        return builder.graph([ours.apply("min", mirrored)])

    @cached_property
    def kernel(self) -> Kernel:
        return Kernel(self.least)

    @torch.no_grad()
    def value(self, z: Tensor, precision: torch.dtype = torch.float64) -> Tensor:
        return _in_chunks(self.kernel, self.domain.fold(z).to(precision))[:, 0].double()

    @torch.no_grad()
    def contains(self, z: Tensor, level: float) -> Tensor:
        inside = self.domain.allows(self.domain.fold(z)) & (level > 0)
        z = z.index_select(0, *torch.where(inside))
        # Single precision settles all but the states near the level.
        low, high = 0.95 * level, 1.05 * level
        V = self._estimate(z, low, high)
        close = ~((low > V) | (high < V))
        if close.any():
            V[close] = self.value(z[close])
        return inside.masked_scatter(inside, level > V)

    def _estimate(self, z: Tensor, low: float, high: float) -> Tensor:
        """V in single precision. Beyond `low` or `high`, it may be any value on the same side."""
        if self._peeled is None:
            return self.value(z, torch.float32)
        front, network = self._peeled

        def estimate(part: Tensor) -> Tensor:
            V = part.new_full([len(part), 1], torch.inf)
            for sheet in front(part).chunk(1 + self.domain.two_sided, 1):
                settled = (low > V[:, 0]) | (sheet[:, 0] > high) & (sheet[:, 1] >= 0)
                (rows,) = torch.where(~settled)
                floor, factor, features = sheet.index_select(0, rows).tensor_split([1, 2], 1)
                found = floor + factor * network(features).exp()
                V.scatter_reduce_(0, rows[:, None], found, "amin")
            return V[:, 0]

        return _in_chunks(estimate, self.domain.fold(z).float()).double()

    @cached_property
    def _peeled(self) -> tuple[Kernel, Network] | None:
        """V's parts on each sheet, the likelier to be lower first, and its network."""
        if (parts := peeled(self.graph)) is None:
            return None
        front, network = parts
        if self.domain.two_sided:
            builder = SignedBuilder(self.domain.size)
            ours, mirrored = self._on_sheets(builder, front)
            swap = mirrored[1].apply("lt", ours[1])
            pairs = zip([*mirrored, *ours], [*ours, *mirrored], strict=True)
            front = builder.graph(swap.apply("where", *pair) for pair in pairs)
        return Kernel(front), network

    def _on_sheets(self, builder: SignedBuilder, graph: Graph) -> list[Scalars]:
        a, x = self.domain.split(builder.inputs)
        return [builder.inline(graph, [*sheet, *x]) for sheet in (a, -a)]


@dataclass(frozen=True, eq=False)
class Region:
    """The allowed states with V < level. R and x are in the user's frame and units."""

    system: System
    lyapunov: Lyapunov
    level: float
    proved_lyapunov: Lyapunov | None = None
    proved_level: float | None = None

    def value(self, R: Tensor, x: Tensor, proved: bool = False) -> Tensor:
        """V, shape (...), differentiable, in the dtype and on the device of R."""
        sublevels = self.sublevels(proved)
        z = sublevels.domain.encode(*self._broadcast(R, x))
        parts = z.reshape(-1, z.shape[-1]).to("cpu", torch.float64).split(_CHUNK)
        return torch.cat(list(map(sublevels.kernel, parts))).reshape(z.shape[:-1]).to(z)

    @torch.no_grad()
    def contains(self, R: Tensor, x: Tensor, proved: bool = False) -> Tensor:
        """Whether each state is within the limits with V below the level.

        A matrix that is not a rotation, or a NaN, is outside. So is everything, for `proved`,
        until a level is proved.
        """
        R, x = self._broadcast(R, x, torch.float64)
        level = self.proved_level if proved else self.level
        if not level:
            return R.new_zeros(x.shape[:-1], dtype=torch.bool)
        sublevels, n = self.sublevels(proved), self.system.n

        def encode(turn: Tensor, rest: Tensor) -> Tensor:
            z = sublevels.domain.encode(turn.cpu(), rest.cpu())
            return z.where(_is_rotation(sublevels, turn.cpu(), z)[:, None], torch.nan)

        parts = R.reshape(-1, n, n).split(_BATCH), x.reshape(-1, self.system.d).split(_BATCH)
        batches = zip(*parts, strict=True)
        answers = [sublevels.contains(_in_chunks(encode, *batch), level) for batch in batches]
        return torch.cat(answers).reshape(x.shape[:-1]).to(R.device)

    def sublevels(self, proved: bool = False) -> Sublevels:
        if proved and self.proved_level is None:
            raise InputError("nothing is proved for this run yet. Run `so-lyap verify` on it.")
        return self._proved if proved else self._tested

    @cached_property
    def _tested(self) -> Sublevels:
        return Sublevels(self.system, self.lyapunov)

    @cached_property
    def _proved(self) -> Sublevels:
        return Sublevels(self.system, self.proved_lyapunov or self.lyapunov)

    def _broadcast(
        self, R: Tensor, x: Tensor, dtype: torch.dtype | None = None
    ) -> tuple[Tensor, Tensor]:
        n, d = self.system.n, self.system.d
        R = torch.as_tensor(R, dtype=dtype)
        R = R if R.is_floating_point() else R.double()
        x = torch.as_tensor(x, dtype=R.dtype, device=R.device)
        if R.shape[-2:] != (n, n) or x.shape[-1:] != (d,):
            raise InputError(
                f"R and x have shapes {tuple(R.shape)} and {tuple(x.shape)}. "
                f"This system needs (..., {n}, {n}) and (..., {d})."
            )
        batch = torch.broadcast_tensors(R[..., 0, 0], x[..., 0])[0].shape
        return R.expand(*batch, n, n), x.expand(*batch, d)


def _in_chunks(function: Callable[..., Tensor], *batches: Tensor) -> Tensor:
    """Its results on a few rows at a time, without gradients, on all of torch's threads."""
    share = math.ceil(len(batches[0]) / torch.get_num_threads())
    size = min(max(share, _FEWEST), _CHUNK)
    if len(batches[0]) <= size:
        return function(*batches)
    with workers() as pool:
        parts = pool.map(torch.no_grad()(function), *(batch.split(size) for batch in batches))
        return torch.cat(list(parts))


def _is_rotation(sublevels: Sublevels, R: Tensor, z: Tensor) -> Tensor:
    """To within what a matrix typed to four digits can be."""
    if sublevels.domain.cover.sheets == 2:
        defect = sublevels.domain.decode(z)[0] - R
    else:
        defect = (R.mT @ R - torch.eye(R.shape[-1])).where(R.det()[:, None, None] > 0, 1)
    return defect.abs().amax((1, 2)) < 1e-3
