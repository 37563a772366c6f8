import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from so_lyap.errors import InputError
from so_lyap.resnet import Rotations, Sphere
from so_lyap.resnet.series import Timeline, constant_velocity, history_lags, split


def spin(space, times):
    """A steady turn along a geodesic."""
    R = torch.from_numpy(Rotation.from_rotvec(np.outer(times, [0, 0.6, 0.8])).as_matrix())
    return R if space.is_rotation else R[..., 0]


@pytest.mark.parametrize("space", [Sphere(3), Rotations(3)])
@pytest.mark.parametrize("offset", [0.3, 0.25, -0.45])
def test_states_are_interpolated_within_a_track_and_never_across_a_gap(space, offset):
    pieces = [(0, 0.0, 2.0), (0, 3.0, 4.0), (1, 3.5, 6.0)]
    rows = [(k, t, a, b) for k, a, b in pieces for t in np.arange(a, b + 0.05, 0.1)]
    tracks, times, first, last = torch.tensor(np.random.default_rng(0).permutation(rows)).T
    timeline = Timeline(space, spin(space, times + tracks), times + 1.5e9, tracks.long())
    states, found = timeline.at(offset, 0.25)
    expected = (times + offset > first - 1e-9) & (times + offset < last + 1e-9)
    assert found.tolist() == expected.tolist()
    truth = spin(space, times + tracks + offset)
    torch.testing.assert_close(states[found], truth[found], atol=1e-5, rtol=0)


@pytest.mark.parametrize("shift", [0.0, 0.05])
def test_two_bodies_without_track_names_are_refused(shift):
    times = torch.arange(50, dtype=torch.float64) / 10
    points = spin(Sphere(3), torch.cat([times, times + 2]))
    with pytest.raises(InputError, match=r"data\.track"):
        Timeline(Sphere(3), points, torch.cat([times, times + shift]), torch.zeros(100).long())


@pytest.mark.parametrize("space", [Sphere(3), Rotations(3)])
def test_constant_velocity_is_exact_for_a_steady_turn(space):
    earlier, now, later = spin(space, [1.0, 1.2, 1.8])
    torch.testing.assert_close(constant_velocity(space, now, earlier, 3.0), later)


def test_lags_are_distinct_whole_steps():
    assert history_lags(4, horizon=24, step=6) == [6, 12, 18, 24]
    assert history_lags(4, horizon=64, step=1) == [8, 16, 32, 64]
    assert history_lags(3, horizon=1, step=1) == [1, 2, 3]
    assert history_lags(0, horizon=1, step=1) == []


def test_a_split_in_time_keeps_earlier_targets_out_of_the_later_part():
    times = torch.arange(100.0)
    earlier, later, by_track = split(times, torch.zeros(100).long(), 5, 0.2)
    assert (times[earlier].max(), times[later].min(), by_track) == (74, 80, False)


def test_many_tracks_are_split_whole():
    tracks = torch.arange(20).repeat(7)
    earlier, later, by_track = split(torch.arange(7.0).repeat_interleave(20), tracks, 1, 0.2)
    assert by_track
    assert tracks[later].unique().tolist() == [16, 17, 18, 19]
    assert tracks[earlier].unique().tolist() == list(range(16))
