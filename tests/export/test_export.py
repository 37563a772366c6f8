"""The exported files, compiled or loaded, against the region in Python."""

import functools
import json
import math
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch

from so_lyap import export, lie
from so_lyap.errors import InputError
from so_lyap.graph import Builder, Network, evaluate
from so_lyap.graph.ops import DERIVED, SCALAR
from so_lyap.region import Lyapunov, Region
from so_lyap.systems import Domain, define


def seeded():
    return torch.Generator().manual_seed(0)


def spring(n, rotvec=None, extra=0, **options):
    m = lie.dimension(n)
    target = lie.exp(torch.tensor(rotvec or [0.0] * m, dtype=torch.float64))

    def f(R, x):
        return torch.cat([-lie.vee(target.T.to(R) @ R) - x[:, :m], -x[:, m:]], 1)

    return define("spring", n, f, [[-1, 1.5]] * (m + extra), target_rotvec=rotvec, **options)


def neural(system, chart=False, activation="silu"):
    """A V of the trained form, with a random ensemble, and a level that halves the states."""
    domain, generator = Domain(system, chart), seeded()
    builder = Builder(domain.size)
    a, x = domain.split(builder.inputs)
    attitude = [builder.log(domain.cover.matrix(a))] if chart else domain.cover.error(a)
    e = np.concatenate([*attitude, x])
    shapes = [(2, 8, len(e)), (2, 5, 8), (2, 1, 5)]
    weights = tuple(torch.randn(shape, generator=generator).double() / 4 for shape in shapes)
    (N,) = builder.block(
        "network", e, Network(weights, tuple(w[..., 0] for w in weights), activation)
    )
    region = Region(system, Lyapunov(builder.graph([e @ e * N.apply("exp")]), chart), 1.0)
    return replace(region, level=region.value(*states(system, 500)).median().item())


def states(system, count):
    generator = seeded()
    x = 2.6 * torch.rand(count, system.d, generator=generator, dtype=torch.float64) - 1.05
    return lie.sample_haar(count, system.n, generator), x


def tilt(R, x):
    return torch.acos(R[:, 2, 2].clamp(-1, 1)) - 1.2


def awkward_limits(R, x):
    cancelling = (1e9 + R[:, 0, 1]) - 1e9 - 0.3
    jumping = torch.where(R[:, 0, 2] > 0.4, 1.0, -1e-12)
    flat = torch.relu(lie.log(R).norm(dim=1) - 2) - 1e-20
    return torch.stack([cancelling, jumping, flat], 1)


REGIONS = {
    "planar": lambda: neural(spring(2), activation="tanh"),
    "arc past a half turn": lambda: neural(spring(2, [2.5], angle_limits=[1, 5])),
    "planar chart": lambda: neural(spring(2), chart=True),
    "cone": lambda: neural(spring(3, [0.3, -0.2, 2], extra=1, constraint=tilt)),
    "awkward limits": lambda: neural(spring(3, constraint=awkward_limits)),
    "chart": lambda: neural(spring(3), chart=True),
    "so4": lambda: neural(spring(4)),
    "so4 chart": lambda: neural(spring(4), chart=True),
}


@functools.cache
def example(name):
    return REGIONS[name]()


def straddling(region, R, x):
    """Pairs of states one float apart, inside and outside, on the way from the target to each."""
    system, outside = region.system, ~region.contains(R, x)
    w, x = lie.log(system.target_R.T @ R[outside][:150]), x[outside][:150]
    low, high = x.new_zeros(len(x), 1), x.new_ones(len(x), 1)

    def at(share):
        return system.target_R @ lie.exp(share * w), share * x

    for _ in range(54):
        middle = (low + high) / 2
        inside = region.contains(*at(middle))[:, None]
        low, high = middle.where(inside, low), high.where(inside, middle)
    return at(low * (1 - 1e-3)), at(high)


@pytest.mark.parametrize("name", REGIONS)
def test_it_agrees_with_python_and_never_lets_an_outside_state_in(exported, name):
    region = example(name)
    run, system = exported(region), region.system
    R, x = states(system, 400)
    R[0], x[0] = system.target_R, 0
    R[1:50] = R[1:50].round(decimals=4)
    value, inside = run(R, x)
    allowed = region.sublevels().domain.allows(region.sublevels().domain.encode(R, x))
    torch.testing.assert_close(value[allowed], region.value(R, x)[allowed], rtol=1e-9, atol=1e-20)
    assert inside.tolist() == region.contains(R, x).tolist()
    assert inside[0] and 10 < inside.sum() < 300

    just_inside, just_outside = straddling(region, R, x)
    assert not run(*just_outside)[1].any()
    assert run(*just_inside)[1].all()

    arguments = torch.cat([system.target_R.flatten(), x[0]])
    for bad in (math.nan, math.inf, -math.inf, 1e300, 3):
        spoiled = torch.where(torch.eye(len(arguments)) == 1, bad, arguments)
        R, x = spoiled.split([system.n**2, system.d], 1)
        assert not run(R.unflatten(1, (system.n, -1)), x)[1].any()
    mirror = system.target_R @ torch.tensor([-1.0] + [1] * (system.n - 1)).diag().double()
    R = torch.stack([mirror, 0 * mirror, 1.01 * system.target_R])
    assert not run(R, R.new_zeros(3, system.d))[1].any()


def test_half_turns_are_inside_where_python_says_so(exported):
    region = replace(neural(spring(3)), level=1e3)
    R = lie.exp(math.pi * torch.cat([torch.eye(3), torch.full((1, 3), 3**-0.5)]).double())
    value, inside = exported(region)(R, x := torch.zeros(4, 3).double())
    torch.testing.assert_close(value, region.value(R, x))
    assert inside.all()


def test_every_operation_means_what_it_does_in_torch(exported):
    # The last state picks which operation V is.
    system, names = spring(2, extra=2), sorted(SCALAR.keys() - DERIVED)
    builder = Builder(5)
    *_, a, b, choice = builder.inputs
    V = builder.wrap(0)
    for k, op in enumerate(names):
        result = builder.apply(op, *(a, b, -b)[: SCALAR[op][0]], data=1.5 if op == "pow" else None)
        V = choice.apply("eq", k).apply("where", result, V)
    graph = builder.graph([V])
    samples = torch.tensor([-40, -5, -0.3, -0.0, 0, 1e-9, 1, math.nan], dtype=torch.float64)
    x = torch.cartesian_prod(samples, samples, torch.arange(len(names)).double())
    value, _ = exported(Region(system, Lyapunov(graph), 1))(lie.exp(0 * x[:, :1].nan_to_num()), x)
    expected = evaluate(graph, torch.cat([x[:, :2], x], 1))[:, 0]
    torch.testing.assert_close(value, expected, equal_nan=True, rtol=3e-15, atol=0)


def test_an_empty_region_holds_nothing(exported):
    region = replace(example("planar"), level=0.0)
    assert not exported(region)(torch.eye(2).double()[None], torch.zeros(1, 1).double())[1]


def test_the_proved_region_has_its_own_v_and_level(exported):
    region = example("planar")
    with pytest.raises(InputError, match="verify"):
        exported(region, proved=True)
    region = replace(region, proved_lyapunov=example("planar chart").lyapunov, proved_level=0.8)
    R, x = states(region.system, 200)
    inside = exported(region, proved=True)(R, x)[1]
    assert inside.tolist() == region.contains(R, x, proved=True).tolist()
    assert inside.any() and inside.tolist() != region.contains(R, x).tolist()


def test_headers_carry_their_facts_and_compile_side_by_side(compile_c, tmp_path):
    region = example("arc past a half turn")
    named = replace(region.system, name='é */ #error "??/\n\\')
    export.write(replace(region, system=named), "c", tmp_path / "2 wheels, é.h")
    export.write(example("cone"), "c", tmp_path / "cone.h")
    source = r"""
    #include <stdio.h>
    #include "2 wheels, é.h"
    #include "cone.h"
    #include "cone.h"
    int main(void) {
        const double high[] = CONE_X_HIGH, R[] = {1, 0, 0, 0, 1, 0, 0, 0, 1};
        printf("%.17g %g ", REGION_2_WHEELS_E_LEVEL, REGION_2_WHEELS_E_ANGLE_HIGH);
        printf("%g %d %d", high[3], CONE_PROVED, cone_contains(R, high));
    }
    """
    built = compile_c(source, "-O2")
    assert built.returncode == 0, built.stderr
    printed = subprocess.check_output(tmp_path / "main", text=True)
    assert list(map(float, printed.split())) == [region.level, 5, 1.5, 0, 0]
    assert "without fast math" in compile_c(source, "-ffast-math").stderr


def test_a_model_carries_its_facts(tmp_path):
    export.write(region := example("cone"), "onnx", tmp_path / "cone.onnx")
    facts = {p.key: json.loads(p.value) for p in onnx.load(tmp_path / "cone.onnx").metadata_props}
    assert (facts["level"], facts["guarantee"]) == (region.level, "tested")
    assert facts["bounds"] == [[-1, 1.5]] * 4
    assert "the constraint" in facts["limits"]
    used = {node.op_type for node in onnx.load(tmp_path / "cone.onnx").graph.node}
    assert not used & {"Acos", "Atan"}, "ONNX Runtime has these in float32 only"


def test_the_command_exports_a_trained_run(cli, refusal, tmp_path):
    tiny = "method.steps=20 audit.starts=200 audit.steps=10 audit.samples=200"
    assert cli(f"train system=pendulum_so2 method=quadratic {tiny} out=run").status == 0
    level = json.loads((tmp_path / "run/result.json").read_text())["level"]
    assert "monitor_contains" in cli("export run --format C --out src/monitor.h").out
    assert f"#define MONITOR_LEVEL {level!r}\n" in (tmp_path / "src/monitor.h").read_text()
    assert "verify" in refusal("export run --format onnx --out new/v.onnx --proved")
    assert "is a folder" in refusal("export run --format c --out src")
    assert "run's files" in refusal("export run --format c --out run/lyapunov.json")
    assert "not a run" in refusal("export src --format c --out v.h")


def test_the_manuals_example_compiles(compile_c, tmp_path):
    page = (Path(__file__).parents[2] / "docs/export.md").read_text(encoding="utf-8")
    export.write(example("cone"), "c", tmp_path / "monitor.h")
    built = compile_c(page.partition("```c\n")[2].partition("```")[0], "-c")
    assert built.returncode == 0, built.stderr
