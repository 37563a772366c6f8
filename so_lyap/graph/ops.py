"""The operations that a graph may hold, and what each one means."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from so_lyap import lie

UNARY = (
    *("neg", "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "sigmoid"),
    *("exp", "log", "sqrt", "erf", "abs", "sign", "floor"),
)
BINARY = ("add", "sub", "mul", "div", "atan2")

#: Operations with one output: their number of arguments, and their meaning. A comparison gives
#: 1 or 0, and `pow` takes its exponent from the node's data.
SCALAR: dict[str, tuple[int, Callable[..., Tensor]]] = {
    **{name: (1, getattr(torch, name)) for name in (*UNARY, "pow")},
    **{name: (2, getattr(torch, name)) for name in BINARY},
    "min": (2, torch.minimum),
    "max": (2, torch.maximum),
    "lt": (2, lambda a, b: (a < b).to(a.dtype)),
    "le": (2, lambda a, b: (a <= b).to(a.dtype)),
    "eq": (2, lambda a, b: (a == b).to(a.dtype)),
    "where": (3, lambda test, a, b: torch.where(test != 0, a, b)),
    # A product in which a zero first factor silences an infinite second one.
    "gate": (2, lambda a, b: torch.where(a == 0, a, a * b)),
}


def _lie_log(entries: Tensor, _: None) -> Tensor:
    n = math.isqrt(entries.shape[-1])
    return lie.log(entries.unflatten(-1, (n, n)))


def _dexp_inv(pair: Tensor, options: tuple[str, int]) -> Tensor:
    w, v = pair.chunk(2, -1)
    return lie.dexp_inv(w, v, *options)


#: Operations on a vector (batch, arguments) with several outputs, each read by a `pick` node.
BLOCK: dict[str, Callable[[Tensor, Any], Tensor]] = {
    "lie_log": _lie_log,
    "network": lambda u, network: network(u),
    "dexp_inv": _dexp_inv,
    "network_tangent": lambda pair, network: torch.cat(network.tangent(*pair.chunk(2, -1)), -1),
}

#: These appear in derivatives only, and never in a stored graph.
DERIVED = frozenset({"gate", "dexp_inv", "network_tangent"})
