"""Kinks have finite bounds, and jumps have none."""

import numpy as np
import pytest
import torch
from torch import where

from so_lyap.errors import InputError
from so_lyap.graph import trace
from so_lyap.proof.core.algebra import Algebra, Regularity
from so_lyap.proof.core.program import Program
from so_lyap.proof.core.translation import translate

CONTINUOUS = {
    "abs": lambda u, v: u.abs() * v,
    "clamp": lambda u, v: (u + v).clamp(-0.3, 0.3),
    "minimum": lambda u, v: torch.minimum(u, v),
    "one where": lambda u, v: where(u > 0.3, 0.3, u) * v,
    "nested where": lambda u, v: where(u > 0.3, 0.3, where(u < -0.3, -0.3, u)),
    "where and sign": lambda u, v: where((2 * u + v).abs() <= 1, 2 * u + v, (2 * u + v).sign()),
    "dead zone": lambda u, v: where(u.abs() < 0.3, 0, u - 0.3 * u.sign()),
    "soft threshold": lambda u, v: u.sign() * (u.abs() - 0.3).clamp(min=0),
    "signed square": lambda u, v: u.sign() * u**2,
    "signed power": lambda u, v: u.sign() * u.abs() ** 1.5,
    "masks": lambda u, v: (u > 0.3) * 0.3 + (u <= 0.3) * u,
    "two tests": lambda u, v: where((u > -0.3) & (u < 0.3), u, 0.3 * u.sign()),
    "larger of two": lambda u, v: where(u > v, u, v),
    "two slopes": lambda u, v: where(u > 0, 3 * u * v, u),
    "norm": lambda u, v: torch.stack([u, v], -1).norm(dim=-1) * u,
    "limited length": lambda u, v: u * (0.3 / torch.hypot(u, v)).clamp(max=1),
    "length by where": lambda u, v: where(torch.hypot(u, v) > 0.3, 0.3 * u / torch.hypot(u, v), u),
}
#: Each is irregular at u = 0 or at u = 0.3.
IRREGULAR = {
    "sign": lambda u, v: u.sign(),
    "sign times another state": lambda u, v: u.sign() * v,
    "step": lambda u, v: where(u > 0.3, 1.0, u),
    "tiny step": lambda u, v: where(u > 0.3, 0.3 + 1e-12, u),
    "jump on one side of two": lambda u, v: where(u.abs() < 0.3, u, -0.3),
    "jump that vanishes on a line": lambda u, v: where(u > 0.3, u + v, u),
    "spike of no width": lambda u, v: where(u == 0.3, 5.0, u),
    "tie left out": lambda u, v: (u > 0.3) * u + (u < 0.3) * u,
    "dead band": lambda u, v: where(u.abs() < 0.3, 0, u),
    "direction": lambda u, v: u / u.abs(),
    "infinite slope": lambda u, v: u.abs().sqrt(),
    "cut of atan2": lambda u, v: torch.atan2(u, v - 2),
}


def finite_everywhere(function, regularity=Regularity.LIPSCHITZ):
    """On small cells that tile a square, with sides that meet the kinks and sides that do not."""
    examples = torch.rand(8, 2, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    graph = trace(lambda x: function(*x.unbind(-1))[:, None], examples)
    outputs = translate(graph, Algebra().inputs(2), regularity)
    edges = np.linspace(-0.6, 0.6, 25)
    low = np.stack(np.meshgrid(edges, edges), -1).reshape(-1, 2)
    cells = np.concatenate([np.stack([low, low + 0.05], 1), np.stack([low - 0.02, low + 0.03], 1)])
    return np.isfinite(Program(outputs, 2, 2).bound(cells).upper).all()


@pytest.mark.parametrize("name", CONTINUOUS)
def test_a_kink_is_allowed_in_f_and_not_in_v(name):
    assert finite_everywhere(CONTINUOUS[name])
    assert not finite_everywhere(CONTINUOUS[name], Regularity.SMOOTH)


@pytest.mark.parametrize("name", IRREGULAR)
def test_no_cell_with_a_jump_has_bounds(name):
    assert not finite_everywhere(IRREGULAR[name])


def test_a_constraint_needs_only_to_be_continuous():
    assert finite_everywhere(lambda u, v: (2 * u).clamp(-1, 1).acos(), Regularity.CONTINUOUS)
    assert not finite_everywhere(lambda u, v: (u + 0.1).sqrt(), Regularity.CONTINUOUS)
    assert not finite_everywhere(IRREGULAR["step"], Regularity.CONTINUOUS)


@pytest.mark.parametrize(
    ("function", "name"), [(lambda u, v: u.erf(), "erf"), (lambda u, v: u % 0.7, "floor")]
)
def test_other_operations_are_refused_by_name_and_line(function, name):
    with pytest.raises(InputError, match=rf"test_regularity.py:\d+.*`{name}`"):
        finite_everywhere(function)
