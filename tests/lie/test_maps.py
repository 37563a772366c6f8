"""Values of the maps, against SciPy, mpmath and the group's laws."""

import itertools
import math

import mpmath
import numpy as np
import pytest
import scipy.linalg
import torch
from scipy.spatial.transform import Rotation

from so_lyap import lie
from so_lyap.lie import formulas

PI = math.pi
SIZES = (2, 3, 4, 5, 6)
AWKWARD_ANGLES = (0, 1e-170, 1e-9, 1e-4, 1, PI / 2, PI - 1, 3, PI - 1e-4, PI - 1e-9, PI)
both = pytest.mark.parametrize("maps", [lie, formulas], ids=["public", "formulas"])


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def with_angles(n, angles):
    """Coordinates that turn random planes by each row of angles."""
    angles = torch.tensor(angles, dtype=torch.float64)
    Q = lie.sample_haar(len(angles), n, seeded())
    return 2 * lie.vee(Q[..., 1::2] * angles[:, None] @ Q[..., 0 : n - 1 : 2].mT)


def awkward(n):
    return with_angles(n, list(itertools.combinations_with_replacement(AWKWARD_ANGLES, n // 2)))


def expm(w):
    return torch.from_numpy(scipy.linalg.expm(lie.hat(w).numpy()))


def assert_close(actual, expected, tolerance):
    expected = torch.as_tensor(expected, dtype=actual.dtype)
    torch.testing.assert_close(actual, expected, atol=tolerance, rtol=0)


def test_hat_is_the_usual_one_and_nests():
    assert lie.hat(torch.tensor([1.0])).tolist() == [[0, -1], [1, 0]]
    assert lie.hat(torch.tensor([1.0, 2, 3])).tolist() == [[0, -3, 2], [3, 0, -1], [-2, 1, 0]]
    w = torch.arange(1.0, 7)
    assert lie.hat(w)[0].tolist() == [0, -6, 5, -4]
    assert torch.equal(lie.hat(w)[1:, 1:], lie.hat(w[:3]))
    assert torch.equal(lie.vee(lie.hat(w) + torch.ones(4, 4)), w)


@both
@pytest.mark.parametrize("n", (*SIZES, 10))
def test_exp_matches_scipy(maps, n):
    scales = torch.logspace(-8, 1, 70, dtype=torch.float64)[:, None]
    w = lie.sample_chart(70, n, seeded()) * scales
    assert_close(maps.exp(w), expm(w), 3e-13)


@pytest.mark.parametrize("n", SIZES)
def test_exp_matches_mpmath_to_rounding(n):
    w = lie.sample_chart(3, n, seeded())
    with mpmath.workdps(30):
        exact = [mpmath.expm(mpmath.matrix(X)).tolist() for X in lie.hat(w).tolist()]
    assert_close(lie.exp(w), np.array(exact, dtype=float), 1e-15)


@both
@pytest.mark.parametrize("n", (*SIZES, 10))
def test_log_inverts_exp_across_the_chart(maps, n):
    w = lie.sample_chart(100, n, seeded())
    assert_close(maps.log(expm(w)), w, 2e-13)


@both
@pytest.mark.parametrize("n", (*SIZES, 7))
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-13), (torch.float32, 2e-6)])
def test_log_is_right_at_half_turns_and_repeated_angles(maps, n, dtype, tolerance):
    R = expm(awkward(n))
    w = maps.log(R.to(dtype)).double()
    assert_close(expm(w), R, tolerance)
    assert torch.linalg.matrix_norm(lie.hat(w), 2).max() <= PI + tolerance


@pytest.mark.parametrize("n", (4, 7, 10))
@pytest.mark.parametrize("gap", (1e-4, 2e-3, 0.02, 0.15, 0.22))
def test_log_keeps_its_digits_with_every_plane_near_a_half_turn(n, gap):
    w = with_angles(n, (PI - gap * (1 + torch.rand(40, n // 2, generator=seeded()))).tolist())
    assert_close(lie.log(expm(w)), w, 1e-14 / gap)


@pytest.mark.parametrize("n", (4, 7, 10))
def test_log_is_right_where_clusters_of_angles_differ_by_rounding(n):
    random = np.random.default_rng(n)
    pairs = random.choice((*AWKWARD_ANGLES, 1e-16, PI - 1e-15, PI - 1e-13), (1000, 2))
    R = lie.exp(with_angles(n, np.take_along_axis(pairs, random.integers(0, 2, (1000, n // 2)), 1)))
    assert_close(lie.exp(lie.log(R)), R, 3e-14)


@both
@pytest.mark.parametrize("n", (2, 3, 4, 5))
def test_log_is_right_on_every_signed_permutation(maps, n):
    signs = torch.tensor(list(itertools.product((1.0, -1.0), repeat=n)), dtype=torch.float64)
    orders = itertools.islice(itertools.permutations(range(n)), 0, None, 1 if n < 5 else 7)
    R = torch.cat([signs.diag_embed()[:, order] for order in orders])
    proper = torch.linalg.det(R) > 0
    w = maps.log(R)
    assert_close(expm(w[proper]), R[proper], 1e-13)
    assert w[~proper].isnan().all()


@both
def test_log_of_known_matrices(maps):
    half_turn = torch.tensor([[-1.0, 0, 0], [0, 0, 1], [0, 1, 0]])
    assert_close(maps.log(half_turn).abs(), [0, 2.221441, 2.221441], 1e-6)
    typed = [[0.33638, -0.01749, 0.94156], [-0.02078, -0.99972, -0.01114]]
    typed = torch.tensor([*typed, [0.94150, -0.01582, -0.33665]], dtype=torch.float64)
    assert_close(maps.log(typed), [-2.565689, 0.036736, -1.807631], 1e-6)


@both
@pytest.mark.parametrize("n", SIZES)
def test_log_of_a_rounded_matrix_is_that_of_the_nearest_rotation(maps, n):
    typed = lie.sample_haar(40, n, seeded()).round(decimals=4)
    nearest = np.array([scipy.linalg.polar(matrix)[0] for matrix in typed.numpy()])
    assert_close(lie.exp(maps.log(typed)), nearest, 1e-13)


@both
@pytest.mark.parametrize("n", (3, 4))
def test_small_angles_keep_their_relative_accuracy(maps, n):
    w = lie.sample_chart(5, n, seeded())
    assert_close(maps.log(maps.exp(w * 1e-12)) * 1e12, w, 1e-10)


@both
def test_spinor_is_scipys_quaternion(maps):
    R = torch.cat([lie.sample_haar(50, 3, seeded()), expm(awkward(3))])
    q = maps.spinor(R)
    assert (q[:, 0] >= 0).all()
    assert_close(q.norm(dim=-1), torch.ones(len(q)), 1e-15)
    assert_close(R, Rotation.from_quat(q.numpy(), scalar_first=True).as_matrix(), 1e-14)


def test_planar_spinor_holds_the_half_angle():
    angle = torch.tensor([[-3.0], [0], [1], [PI]], dtype=torch.float64)
    expected = torch.cat([(angle / 2).cos(), (angle / 2).sin()], dim=-1)
    assert_close(lie.spinor(lie.exp(angle)), expected, 1e-15)


@both
@pytest.mark.parametrize("n", (*SIZES, 7))
def test_dexp_inv_inverts_scipys_frechet_derivative(maps, n):
    angles = itertools.combinations_with_replacement(AWKWARD_ANGLES, n // 2)
    w = with_angles(n, [row for row in angles if sum(row[-2:]) < 2 * PI - 0.1])
    w = torch.cat([w, lie.sample_chart(20, n, seeded())])
    u = torch.randn(w.shape, generator=seeded(), dtype=w.dtype)
    pairs = map(scipy.linalg.expm_frechet, lie.hat(w).numpy(), lie.hat(u).numpy(), strict=True)
    v = lie.vee(torch.from_numpy(np.array([R.T @ dR for R, dR in pairs])))
    assert_close(maps.dexp_inv(w, v), u, 2e-12)
    assert_close(lie.dexp_inv(w[-30:], v[-30:], "block"), u[-30:], 2e-12)


@pytest.mark.parametrize("n", (4, 5, 6))
def test_dexp_inv_is_right_past_the_chart_and_for_close_angles(n):
    pairs = [(4, 1), (7.5, 0.2), (20, 3), (4, 4 + 1e-7), (2, 0.61), (2, 0.59), (0.7, 0.7)]
    w = with_angles(n, [(*pair, 0.3)[: n // 2] for pair in pairs])
    v = torch.randn(w.shape, generator=seeded(), dtype=w.dtype)
    assert_close(lie.dexp_inv(w, v), lie.dexp_inv(w, v, "block"), 2e-12)


def test_series_converges_at_the_rate_its_poles_set():
    w = with_angles(4, [(2, 1)])
    v = torch.ones_like(w)
    errors = [(lie.dexp_inv(w, v, "series", k) - lie.dexp_inv(w, v)).norm() for k in (8, 9, 40)]
    assert errors[1] / errors[0] == pytest.approx((3 / (2 * PI)) ** 2, rel=1e-3)
    assert errors[2] < 1e-14


@pytest.mark.parametrize("n", (2, 3, 4))
@pytest.mark.parametrize("dtype", (torch.float32, torch.float64))
@pytest.mark.parametrize("batch", [(), (0,), (1,), (3,), (2, 0), (3, 12)])
def test_any_batch_gives_the_same_as_row_by_row(n, dtype, batch):
    m = lie.dimension(n)
    rows = lie.sample_chart(math.prod(batch), n, seeded(), dtype)
    functions = [
        (lambda w: lie.exp(w), (n, n)),
        (lambda w: lie.log(lie.exp(w).mT), (m,)),
        *((lambda w, mode=mode: lie.dexp_inv(w, w.flip(-1), mode), (m,)) for mode in lie.MODES),
    ]
    for function, shape in functions:
        result = function(rows.reshape(*batch, m))
        assert (result.shape, result.dtype) == ((*batch, *shape), dtype)
        for row, value in zip(rows, result.reshape(len(rows), *shape), strict=True):
            torch.testing.assert_close(value, function(row), atol=1e-4, rtol=1e-4)


@both
@pytest.mark.parametrize("n", (2, 3, 4))
@pytest.mark.parametrize("bad", (math.nan, math.inf))
def test_a_row_that_is_not_finite_spoils_no_other(maps, n, bad):
    w = lie.sample_chart(3, n, seeded())
    R = lie.exp(w)
    for function, good in ((maps.exp, w), (maps.log, R), (lambda w: maps.dexp_inv(w, w), w)):
        spoiled = good.clone()
        spoiled.view(3, -1)[1, 0] = bad
        result = function(spoiled)
        assert not result[1].isfinite().all()
        assert_close(result[::2], function(good)[::2], 1e-12)


@pytest.mark.parametrize("n", (2, 3, 4))
def test_float32_rotations_are_orthogonal_to_rounding(n):
    R = lie.exp(lie.sample_chart(1000, n, seeded(), torch.float32)).double()
    assert (R.mT @ R - torch.eye(n)).abs().max() < 2**-23


def test_ten_thousand_float32_steps_stay_orthogonal():
    n = 3
    R = torch.eye(n)
    for step in lie.exp(0.01 * torch.randn(10_000, lie.dimension(n), generator=seeded())):
        R = R @ step
    assert_close(R.T @ R, torch.eye(n), 1e-5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: lie.exp(torch.zeros(4)), r"1, 3, 6.*\(4,\)"),
        (lambda: lie.log(torch.zeros(2, 3)), r"n, n.*\(2, 3\)"),
        (lambda: lie.log(torch.eye(3).long()), "int64"),
        (lambda: lie.exp(np.zeros(3)), "ndarray"),
        (lambda: lie.spinor(torch.eye(4)), "n = 2 or n = 3"),
        (lambda: lie.dexp_inv(torch.zeros(3), torch.zeros(1)), "same last axis"),
        (lambda: lie.dexp_inv(torch.zeros(3), torch.zeros(3), "exact"), "series, block"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_a_torch_function_mode_sees_one_call_for_each_map():
    seen = []

    class Recorder(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            seen.append(function)
            return function(*args, **(kwargs or {}))

    w = torch.ones(3)
    with Recorder():
        lie.log(lie.exp(w))
    assert seen == [lie.exp, lie.log]


@pytest.mark.parametrize("n", [3, 6])
def test_the_thread_count_changes_no_bit(n):
    w, usual = (
        lie.sample_chart(20_001, n, torch.Generator().manual_seed(0)),
        torch.get_num_threads(),
    )
    results = []
    try:
        for threads in (1, 3):
            torch.set_num_threads(threads)
            R = lie.exp(w)
            results.append(torch.cat([R.flatten(1), lie.log(R), lie.dexp_inv(w, w.flip(1))], 1))
    finally:
        torch.set_num_threads(usual)
    assert torch.equal(*results)
