import math

import pytest
import torch

from so_lyap import lie
from so_lyap.errors import InputError
from so_lyap.systems import Custom, define

BOX = [[-1, 1]] * 3


def pd(R, x):
    return -lie.vee(R) - x


@pytest.mark.parametrize(
    ("f", "bounds", "options", "message"),
    [
        (pd, [[-1, 1]], {}, "each of the 3 rates"),
        (pd, [[1, -1]] * 3, {}, r"bounds\[0\].*empty"),
        (pd, [[-1, math.inf]] * 3, {}, "finite"),
        (pd, [[0, 1]] * 3, {}, "excludes the target: wx"),
        (pd, BOX, {"angle_limits": (-1, 1)}, "for n = 2"),
        (pd, BOX, {"target_x": [1, 0, 0]}, "zero rates"),
        (pd, BOX, {"target_rotvec": [0.1]}, "3 finite numbers"),
        (pd, BOX, {"target_rotvec": [0.1, 0, 0]}, r"not an equilibrium: f = \[-0.0998"),
        (pd, BOX, {"constraint": lambda R, x: R[:, 0, 0]}, "constraint excludes the target"),
        (lambda R, x: pd(R, x)[:, :2], BOX, {}, r"shape \(batch, 2\)"),
        (lambda R, x: pd(R, x) * (x + 0.5).sqrt(), BOX, {}, "NaN"),
        (lambda R, x: -pd(R, x), BOX, {}, "eigenvalues 1.618"),
        (lambda R, x: -lie.vee(R) - x**3, BOX, {}, "not exponentially stable"),
        (lambda R, x: -lie.vee(R) - x * x.abs(), BOX, {}, "not exponentially stable"),
        (lambda R, x: pd(R, x) - 0.1 * x.sign(), BOX, {}, "jumps"),
        (lambda R, x: -lie.vee(R) - 1e3 * x, BOX, {}, "times as fast"),
    ],
)
def test_a_system_with_no_region_to_find_is_refused(f, bounds, options, message):
    with pytest.raises(InputError, match=message):
        define("mine", 3, f, bounds, **options)


def test_a_target_typed_to_seven_digits_is_moved_onto_the_equilibrium():
    target = torch.tensor([0, 0, math.pi / 3], dtype=torch.float64)
    system = define(
        "mine", 3, lambda R, x: pd(lie.exp(-target) @ R, x), BOX, target_rotvec=[0, 0, 1.047198]
    )
    assert system.target_rotvec == pytest.approx(target.tolist(), abs=1e-14)


def test_a_file_keeps_the_digits_of_its_constants_and_finds_its_neighbours(tmp_path):
    (tmp_path / "neighbour_gains.py").write_text("import torch\nK = torch.tensor([0.1])\n")
    (tmp_path / "my.py").write_text(
        "from neighbour_gains import K\ndef f(R, x):\n    return -R[:, 1, :1] - K * x\n"
    )
    system = Custom(f"{tmp_path}/my.py:f", 2, [[-1, 1]]).build("mine")
    assert system.f(torch.eye(2).double(), torch.ones(1).double()).item() == -0.1


@pytest.mark.parametrize(
    ("text", "reference", "message"),
    [
        ("", "other.py:f", "not a file"),
        ("", "my.py", "as in my.py:f"),
        ("def g(R, x): ...", "my.py:f", "It defines: g"),
        ("\nimport nothing_of_this_name", "my.py:f", "ModuleNotFoundError at my.py:2"),
        ("def f(R, x):\n    return x[:, 7]", "my.py:f", "IndexError at my.py:2"),
    ],
)
def test_a_faulty_file_is_refused(tmp_path, text, reference, message):
    (tmp_path / "my.py").write_text(text)
    with pytest.raises(InputError, match=message):
        Custom(f"{tmp_path}/{reference}", 2, [[-1, 1]]).build("mine")
