"""The default method's loss. It aims for a region s = log V < 0, with no violation below `TOP`."""

import torch
from torch import Tensor
from torch.nn.functional import softplus

from so_lyap.graph import Kernel, trace

TOP = 0.3

#: The roles of a batch's rows, and how many rows have each. The adversary adds the suspects.
CONVERGING, ON_THE_WAY, FAILING, SUSPECT = range(4)
ROWS = {CONVERGING: 384, ON_THE_WAY: 128, FAILING: 128}
TERMS = ("volume", "exclusion", "decrease", "shape")


def margin(s: Tensor, face: Tensor) -> Tensor:
    """How far below zero h should be. It grows with depth inside the region."""
    return (0.1 - 0.3 * s).clamp(0.1, 1).where(face < 0, 0.03)


def severity(s: Tensor, slack: Tensor, face: Tensor) -> Tensor:
    """Of a probe whose h exceeds its aim by `slack`: zero if it is outside or descends.

    As a harmonic mean it lets the probe do either, and it counts a deep violation for more, since
    the deepest sets the level. No weights can turn the flow on a face, so there it must leave.
    """
    depth, fault = (TOP - s).relu(), slack.relu() * torch.where(face < 0, 1, 30)
    return 2 * depth * fault / (depth + fault + 1e-9) * (1 + depth.clamp(max=3) / 2)


def _terms(row: Tensor) -> Tensor:
    s, h, fixed_s, face, role = row.unbind(1)
    converging, failing = ((role == k) / ROWS[k] for k in (CONVERGING, FAILING))
    volume = converging * softplus(s).log1p()
    exclusion = failing * 0.3 * (torch.where(face < 0, TOP + 0.5, TOP) - s).relu()
    violation = severity(s, h + margin(fixed_s, face), face)
    mild = violation.clamp(max=0.3)
    decrease = mild * (violation - mild / 2) / (0.3 * 256)  # Huber's
    # V should fall at a steady pace on all converging states, inside the region or not. Flat
    # stretches could never join it, and steep ones hide violations.
    pace = 0.7 * (h + 1).relu().log1p() + 0.4 * (-h - 2).relu().log1p()
    shape = (role <= ON_THE_WAY) * pace / (ROWS[CONVERGING] + ROWS[ON_THE_WAY])
    return torch.stack([volume, exclusion, decrease, shape, converging * (s < 0)], 1)


class Loss:
    def __init__(self) -> None:
        self._kernel = Kernel(trace(_terms, torch.linspace(-1, 1, 20).double().view(4, 5)))

    def __call__(self, s: Tensor, h: Tensor, face: Tensor, role: Tensor) -> tuple[Tensor, float]:
        """The `TERMS`, and the share of the converging rows that the region holds."""
        sums = self._kernel(torch.stack([s, h, s.detach(), face, role], 1)).sum(0)
        return sums[:-1], sums[-1].item()
