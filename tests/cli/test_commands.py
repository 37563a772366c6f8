"""The commands that work on a finished run, here of a damped pendulum."""

import csv
import json
import math
import shutil
from pathlib import Path

import pytest
import torch
from matplotlib.figure import Figure
from scipy.integrate import solve_ivp

import so_lyap
from so_lyap import lie
from so_lyap.cli.main import main
from so_lyap.experiments import roa

DYNAMICS = "def f(R, x):\n    return -R[:, 1, :1] - x\n"
WORDS = [
    *("train", "system=custom", "system.n=2", "system.bounds=[[-2,2]]", "method=quadratic"),
    *("method.steps=60", "audit.starts=1000", "audit.steps=20", "audit.samples=500"),
]


@pytest.fixture(scope="module", autouse=True)
def blank_figures():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(roa, "draw_slices", lambda run, path, *_: Figure().savefig(path))
        yield


@pytest.fixture(scope="module")
def trained(tmp_path_factory, blank_figures):
    folder = tmp_path_factory.mktemp("trained")
    (folder / "my.py").write_text(DYNAMICS)
    assert main([*WORDS, f"system.dynamics={folder}/my.py:f", f"out={folder}/run"]) == 0
    (folder / "my.py").unlink()
    return folder / "run"


@pytest.fixture
def run(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "run")


def result(run):
    return json.loads((run / "result.json").read_text())


def change_result(run, **changes):
    (run / "result.json").write_text(json.dumps(result(run) | changes))


def state(angle, rate):
    angle, rate = (torch.tensor([value], dtype=torch.float64) for value in (angle, rate))
    return lie.exp(angle), rate


def test_query_agrees_with_python_and_keeps_the_users_columns(cli, run):
    states = [(0.0, 0.0), (0.3, -0.2), (3.1, 0.0), (0.0, 2.5)]
    Path("log.csv").write_text("note,angle,wz\n" + "".join(f"é,{a},{w}\n" for a, w in states))
    rows = list(csv.DictReader(cli("query run log.csv").out.splitlines()))
    region = so_lyap.load(run)
    assert [float(row["value"]) for row in rows] == pytest.approx(
        [region.value(*state(*each)).item() for each in states]
    )
    assert [(row["note"], row["inside"], row["guarantee"]) for row in rows] == [
        *[("é", "true", "tested")] * 2,
        *[("é", "false", "none")] * 2,
    ]


def test_simulate_finds_the_time_of_entry(cli, run):
    change_result(run, level=result(run)["level"] / 10)
    region = so_lyap.load(run)
    [[expected]] = solve_ivp(
        lambda _, y: [y[1], -math.sin(y[0]) - y[1]],
        (0, 30),
        [3, 0],
        events=lambda _, y: region.value(*state(*y)).item() - region.level,
        rtol=1e-6,
    ).t_events
    [row] = csv.DictReader(cli("query run angle=3 wz=0 --simulate").out.splitlines())
    assert (row["inside"], row["enters"]) == ("false", "true")
    assert float(row["entry_time"]) == pytest.approx(expected, abs=0.02)
    [row] = csv.DictReader(cli("query run angle=0,wz=3 --simulate").out.splitlines())
    assert (row["enters"], row["entry_time"]) == ("false", "")


@pytest.mark.parametrize("factor", [0.5, 3])
def test_evaluate_lowers_a_wrong_level_and_never_raises_one(cli, run, factor):
    level = result(run)["level"]
    change_result(run, level=level * factor)
    outcome = cli("evaluate run")
    assert ("violation inside the region" in outcome.out) == (factor > 1)
    assert so_lyap.load(run).level == pytest.approx(level * min(factor, 1), rel=0.05)


def test_resume_needs_no_python_file_and_gives_the_same_result(cli, run):
    expected = result(run)
    for name in ("result.json", "lyapunov.json"):
        (run / name).unlink()
    assert cli("resume run").status == 0
    assert result(run) | {"seconds": 0} == expected | {"seconds": 0}


def test_a_changed_v_is_never_paired_with_the_old_level(refusal, run):
    stored = json.loads((run / "lyapunov.json").read_text())
    (run / "lyapunov.json").write_text(json.dumps(stored | {"cut": not stored["cut"]}))
    assert "changed since the audit" in refusal("query run angle=0 wz=0")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("query run a.csv b.csv", "neither one file nor one state"),
        ("query run angle=0 wz=0 --proved", "so-lyap verify"),
        ("evaluate run sed=1", "Did you mean seed?"),
        ("evaluate run --effort 0", "--effort"),
        ("plot run --at x1", "--at x1 must be a finite number"),
        ("plot run --out figure.doc", ".pdf"),
        ("resume run seed=1", "keeps the stored config"),
    ],
)
def test_wrong_arguments_are_refused(refusal, run, line, message):
    assert message in refusal(line)
