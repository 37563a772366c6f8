"""What the slices hold, and what the figures then show."""

import csv
import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.integrate import solve_ivp

from so_lyap import lie
from so_lyap.errors import InputError
from so_lyap.experiments.slices import compute_slices
from so_lyap.plots.loss import draw_loss
from so_lyap.plots.region import draw_comparison, draw_region


def test_a_planar_system_gets_its_whole_cylinder_and_its_true_region(pendulum):
    (plane,) = compute_slices(replace(pendulum, level=0.5))
    assert (plane.x[-1], plane.y[-1]) == pytest.approx((math.pi, 1))
    expected = 16 * np.sin(plane.x / 4) ** 2 + plane.y[:, None] ** 2
    np.testing.assert_allclose(plane.value, expected, atol=1e-5)
    assert plane.recovers.mean() == pytest.approx(0.2257, abs=0.004)


def test_trajectories_follow_scipys(pendulum):
    def field(_, y):
        return [y[1], math.sin(y[0]) + 0.6 * math.tanh((-3 * math.sin(y[0]) - 2 * y[1]) / 0.6)]

    trajectories = compute_slices(pendulum)[0].trajectories
    assert {recovers for _, recovers in trajectories} == {True, False}
    for points in (points for points, recovers in trajectories if recovers):
        exact = solve_ivp(field, (0, 20), points[0], t_eval=np.linspace(0, 20, 20_000), rtol=1e-8).y
        assert np.linalg.norm(points[:, :, None] - exact, axis=1).min(1).max() < 3e-3
        assert np.abs(points[-1]).max() < 5e-3


@pytest.mark.parametrize("level", (1e-2, 1e-8))
def test_a_small_region_fills_a_fair_part_of_a_second_panel(pendulum, level):
    whole, zoomed = compute_slices(replace(pendulum, level=level))
    assert whole.x[-1] == pytest.approx(math.pi)
    assert "zoomed" in zoomed.title
    inside = zoomed.value < level
    assert inside.mean() > 0.02 and not inside[[0, -1]].any() and not inside[:, [0, -1]].any()


def test_a_chosen_slice_is_in_the_users_frame(vehicle):
    (plane,) = compute_slices(vehicle, ["RY, x4"], {"wz": 0.25})
    assert plane.title.startswith("wz = 0.25")
    ry, x4 = torch.meshgrid(torch.tensor(plane.x), torch.tensor(plane.y), indexing="xy")
    R = vehicle.system.target_R @ lie.exp(torch.stack([0 * ry, ry, 0 * ry], -1))
    x = torch.stack([0 * ry, 0 * ry, 0 * ry + 0.25, x4], -1)
    expected = vehicle.value(R, x).where(R[..., 2, 2] > 1e-6, math.nan)
    clear = R[..., 2, 2].abs() > 1e-6
    np.testing.assert_allclose(plane.value[clear], expected[clear], rtol=1e-5)
    assert ((plane.proved < 1) == vehicle.contains(R, x, proved=True).numpy()).all()


@pytest.mark.parametrize(
    ("planes", "at", "message"),
    [
        (["rx,speed"], {}, "'speed' is not a coordinate. Use rx, ry, rz, wx, wy, wz, x4"),
        (["rx"], {}, "two different"),
        (["rx,rx"], {}, "two different"),
        ([], {"x4": 0}, "4 to 7"),
        ([], {"wx": math.nan}, "out of range"),
        (["rx,wx"] * 13, {}, "up to 12"),
    ],
)
def test_a_bad_slice_is_refused(vehicle, planes, at, message):
    with pytest.raises(InputError, match=message):
        compute_slices(vehicle, planes, at)


def test_the_default_figure_shows_every_kind_of_slice_and_both_regions(vehicle, tmp_path):
    draw_region(compute_slices(vehicle), tmp_path / "roa.svg", r"costs $\notmath$")
    text = (tmp_path / "roa.svg").read_text()
    for part in ("attitude ry", "rate wz", "x4", "tested region", "proved region", "the limits"):
        assert part in text


def test_an_empty_region_shows_the_truth_and_the_claim(pendulum, tmp_path):
    (plane,) = compute_slices(replace(pendulum, level=0.0))
    diverged = replace(plane, value=plane.value * math.nan)
    panels = {"claims": replace(plane, claimed_level=1), "diverged": diverged}
    draw_comparison(panels, tmp_path / "both.svg")
    text = (tmp_path / "both.svg").read_text()
    assert "true boundary" in text and "claimed region" in text and "tested region" not in text


@pytest.mark.parametrize("values", ([1, 0.1], [0, 0], [-1, 2], [math.nan, math.inf]))
def test_the_loss_curves_mark_the_switch(values, tmp_path):
    draw_loss({"step": [1, 2], "the_residual": values}, tmp_path / "loss.svg", switch_step=2)
    text = (tmp_path / "loss.svg").read_text()
    assert "the residual" in text and "series → block" in text


def test_reproduce_dexp_finds_the_series_poor_far_out(cli, refusal, tmp_path):
    assert cli("reproduce dexp preset=quick sizes=[3,4] out=study").status == 0
    assert (tmp_path / "study/dexp.png").read_bytes().startswith(b"\x89PNG")
    errors = {}
    for row in csv.DictReader((tmp_path / "study/dexp.csv").read_text().splitlines()):
        errors.setdefault(row["mode"], []).append(float(row["error"]))
    assert max(errors["block"] + errors["spectral"]) < 1e-12
    assert errors["series, 4 terms"][0] < 1e-12 < errors["series, 20 terms"][-1]
    assert errors["series, 4 terms"][-1] > 1e-2
    assert "2 to 10" in refusal("reproduce dexp sizes=[1]")
