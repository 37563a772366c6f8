import math

import numpy as np
import pytest
import torch
from scipy import stats

from so_lyap import lie


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


@pytest.mark.parametrize("n", (2, 3, 4, 7))
def test_haar_samples_are_rotations_distributed_as_scipys(n):
    R = lie.sample_haar(4000, n, seeded())
    assert (R.mT @ R - torch.eye(n)).abs().max() < 1e-14
    assert (torch.linalg.det(R) > 0).all()
    reference = stats.special_ortho_group.rvs(n, 4000, random_state=0)
    for statistic in (lambda R: np.einsum("bii->b", R), lambda R: R[:, -1, 0]):
        assert stats.ks_2samp(statistic(R.numpy()), statistic(reference)).pvalue > 1e-3


@pytest.mark.parametrize("n", (2, 3, 4, 5, 10))
def test_chart_samples_are_uniform_along_rays(n):
    # In any convex body, the volume within a fraction r of the way out is r^m.
    w = lie.sample_chart(4000, n, seeded())
    fraction = torch.linalg.matrix_norm(lie.hat(w), 2) / math.pi
    assert fraction.max() < 1
    assert stats.kstest(fraction ** lie.dimension(n), "uniform").pvalue > 1e-3


def test_chart_samples_match_rejection_from_a_cube():
    cube = (2 * torch.rand(40_000, 6, generator=seeded(1)) - 1) * math.pi
    kept = cube[torch.linalg.matrix_norm(lie.hat(cube), 2) < math.pi]
    w = lie.sample_chart(4000, 4, seeded())
    for statistic in (lambda w: w[:, 0], lambda w: w.norm(dim=-1), lambda w: w[:, 0] * w[:, 5]):
        assert stats.ks_2samp(statistic(w), statistic(kept)).pvalue > 1e-3


@pytest.mark.parametrize("sample", (lie.sample_haar, lie.sample_chart))
def test_a_seed_fixes_the_draw_in_either_precision(sample):
    assert torch.equal(sample(5, 3, seeded(), torch.float32), sample(5, 3, seeded()).float())
    assert len(sample(0, 3, seeded())) == 0
