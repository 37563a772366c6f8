"""SOAP: Adam in the eigenbasis of Shampoo's preconditioner."""

from collections.abc import Sequence

import torch
from torch import Tensor

_MOMENTUM, _MEMORY, _BASIS_EVERY = 0.95, 0.99, 20


class Soap:
    """For batches of matrices, shape (members, rows, columns). All its state is in `state`."""

    def __init__(self, parameters: Sequence[Tensor]) -> None:
        self.parameters = parameters
        self.state: list[dict[str, Tensor]] = []
        for parameter in parameters:
            members, rows, columns = parameter.shape
            left, right = (
                torch.eye(k).to(parameter).repeat(members, 1, 1) for k in (rows, columns)
            )
            zeros = {"L": left, "R": right, "mean": parameter, "square": parameter}
            state = {name: torch.zeros_like(like) for name, like in zeros.items()}
            self.state.append(state | {"left": left, "right": right})

    @torch.no_grad()
    def step(self, gradients: Sequence[Tensor], count: int, rate: float, decay: float) -> None:
        """`count` is the number of earlier steps."""
        correction = (1 - _MEMORY ** (count + 1)) ** 0.5 / (1 - _MOMENTUM ** (count + 1))
        for parameter, G, state in zip(self.parameters, gradients, self.state, strict=True):
            if count % 4 == 0:
                state["L"].baddbmm_(G, G.mT, beta=_MEMORY**4)
                state["R"].baddbmm_(G.mT, G, beta=_MEMORY**4)
            if count % _BASIS_EVERY == 0:
                _renew_bases(state)
            left, right = state["left"], state["right"]
            turned = left.mT @ G @ right
            state["mean"].lerp_(turned, 1 - _MOMENTUM)
            state["square"].lerp_(turned.square_(), 1 - _MEMORY)
            update = state["mean"] / state["square"].add(1e-16).sqrt_()
            parameter.baddbmm_(
                left @ update, right.mT, beta=1 - rate * decay, alpha=-rate * correction
            )


def _renew_bases(state: dict[str, Tensor]) -> None:
    """One step of orthogonal iteration on each side."""
    mean = state["left"] @ state["mean"] @ state["right"].mT
    for side, moment, axis in (("left", "L", 1), ("right", "R", 2)):
        basis = state[side]
        image = state[moment] @ basis
        sizes = (basis * image).sum(1)
        order = sizes.argsort(descending=True, stable=True)
        image = image / sizes.amax(1)[:, None, None].clamp(min=1e-30) + 1e-6 * basis
        state[side] = torch.linalg.qr(image.take_along_dim(order[:, None], 2)).Q.contiguous()
        state["square"] = state["square"].take_along_dim(order.unsqueeze(3 - axis), axis)
    state["mean"] = state["left"].mT @ mean @ state["right"]
