"""The default method's loss, which aims for a region log V < 0."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import softplus

from so_lyap.graph import Kernel, trace

H: dict[str, Any] = dict(
    pos=512, neg=128, path=192, particles=768, worst=192, cex=128, memory=8192, life=12, negcand=1024, hardneg=192,
    m0=0.1, m1=0.2, m2=0.6, mf=0.03, w0=0.05, w1=5.0, wex=0.5, ex=0.8, top=0.3, wd=0.05, stride=0.3, wpath=1.0, shrink=0.15,
    cand=512, jit=0.05, hub=0.3, ramp=0.7, floor=0.02, faceshare=0.2, adv=4, capdepth=1.0, cexmin=0.1, luck=0.3, keep=384,
    mix=(1, 1, 0.25, 0.1, 0.15), sj=0.5, sharp=1, clip=10, lp=1, vol=0,
)  # fmt: skip

#: The roles of a batch's rows.
CONVERGING, FAILING, SCREENED, HUNTED = range(4)


def slack(s: Tensor, h: Tensor, face: Tensor) -> Tensor:
    """h plus its margin, which grows with depth inside the region."""
    margin = (H["m0"] - H["m1"] * s).clamp(H["m0"], H["m2"])
    return h + margin.where(face < 0, H["mf"])


def _terms(row: Tensor) -> Tensor:
    s, h, level, face, role = row.unbind(1)
    volume = (role == CONVERGING) * [softplus(s * H["sharp"]).log1p(), softplus(s * H["sharp"]), torch.sigmoid(s * H["sharp"])][H["vol"]] / H["pos"]
    exclusion = (role == FAILING) * (H["ex"] - s).relu() / H["neg"]
    # A harmonic mean, so that a state may either leave the region or descend.
    depth, fault = (H["top"] - s).relu(), slack(level, h, face).relu()
    violation = 2 * depth * fault / (depth + fault + 1e-9)
    mild = violation.clamp(max=H["hub"])
    decrease = mild * (violation - mild / 2) / (H["hub"] * 256) * torch.where(role == HUNTED, 1, H["wpath"])
    return torch.stack([volume, exclusion * H["wex"], decrease, (role == CONVERGING) * (s < 0) / H["pos"]], 1)


class Loss:
    def __init__(self) -> None:
        self._kernel = Kernel(trace(_terms, torch.linspace(-1, 1, 20).double().view(4, 5)))

    def __call__(self, s: Tensor, h: Tensor, face: Tensor, role: Tensor) -> Tensor:
        return self._kernel(torch.stack([s, h, s.detach(), face, role], 1)).sum(0)
