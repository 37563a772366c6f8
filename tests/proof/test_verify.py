"""`so-lyap verify` on real run folders."""

import json
import shutil
from pathlib import Path

import pytest
import torch

import so_lyap
from so_lyap import lie
from so_lyap.cli.main import main
from so_lyap.experiments import verify, verify_record
from so_lyap.graph import Graph
from so_lyap.proof import Prover
from so_lyap.roa import provable
from so_lyap.runs.folder import RunFolder
from so_lyap.runs.roa import digests
from so_lyap.systems import Domain, Simulator, define

TINY = "audit.starts=2000 audit.steps=20 audit.samples=1000"


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    """Figures take most of the time, so only one test draws them."""
    drawn = verify_record.redraw
    monkeypatch.setattr(verify_record, "redraw", lambda folder: None)
    monkeypatch.setattr(verify_record, "_SAMPLES", 2000)
    monkeypatch.setattr(verify, "DEFAULT_SECONDS", 120)
    monkeypatch.setattr(provable, "EXAMPLES", 2000)
    monkeypatch.setattr(provable, "STEPS", (150, 150))
    return drawn


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    path = tmp_path_factory.mktemp("runs") / "run"
    words = f"train system=pendulum_so2 method=quadratic method.steps=100 {TINY}".split()
    assert main([*words, f"out={path}"]) == 0
    return path


@pytest.fixture
def run(trained, cli):
    return Path(shutil.copytree(trained, "run"))


def read(path):
    return json.loads(path.read_text())


def edit(path, change):
    content = read(path)
    change(content)
    path.write_text(json.dumps(content))


def accept_changes(run):
    """As if the changed files had been audited, so that only the proof can object."""
    RunFolder(run).update_result(digests=digests(RunFolder(run)))


def as_default_method(run):
    config = run / "config.yaml"
    config.write_text(config.read_text().replace("kind: quadratic", "kind: default"))


def proved_states_converge(run):
    region = so_lyap.load(run)
    domain = Domain(region.system)
    z = domain.sample(4000, torch.Generator().manual_seed(1))
    inside = region.contains(*domain.decode(z), proved=True)
    return inside.any() and Simulator(domain).run(z[inside]).converged.all()


def test_a_quadratic_is_proved_up_to_its_tested_level(cli, run, quick, monkeypatch):
    monkeypatch.setattr(verify_record, "redraw", quick)
    before = {name: (run / name).read_bytes() for name in ("roa.png", "report.html")}
    outcome = cli("verify run")
    result, region = read(run / "result.json"), so_lyap.load(run)
    assert outcome.status == 0 and outcome.out.startswith("Proved")
    assert result["guarantee"] == "proved"
    assert result["proved_level"] == region.proved_level == result["level"]
    assert result["proved_coverage"] == pytest.approx(result["coverage"], abs=0.06)
    assert proved_states_converge(run)
    assert all((run / name).read_bytes() != old for name, old in before.items())


def nudge(graph):
    node = next(node for node in graph["nodes"] if node[0] == "const")
    node[2] *= 1 + 2**-52


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("lyapunov.json", lambda V: nudge(V["graph"])),
        ("system.json", lambda system: nudge(system["dynamics"])),
        ("system.json", lambda system: system.update(bounds=[[-1, 1.001]])),
        ("system.json", lambda system: system.update(angle_limits=[-3, 3])),
        ("proof.json", lambda proof: proof.update(level=proof["level"] * 1.01)),
        ("proof.json", lambda proof: proof.clear()),
    ],
)
def test_any_change_voids_the_proof(cli, run, name, change):
    cli("verify run")
    edit(run / name, change)
    accept_changes(run)
    region = so_lyap.load(run)
    assert region.proved_level is None
    assert not region.contains(torch.eye(2), torch.zeros(1), proved=True)
    assert "void" in cli("verify run").out and so_lyap.load(run).proved_level


def plant_equilibrium(run, angle):
    system = so_lyap.load(run).system

    def f(R, x):
        distance = (lie.log(R) - angle) ** 2 + x**2
        pull = R[:, 1, :1] + 0.6 * torch.tanh((-3 * R[:, 1, :1] - 2 * x) / 0.6)
        return pull * (1 - 1.5 * torch.exp(-distance / 1e-8))

    dynamics = define("planted", 2, f, system.bounds).dynamics
    edit(run / "system.json", lambda stored: stored.update(dynamics=dynamics.to_json()))
    accept_changes(run)
    state = lie.exp(torch.tensor([angle], dtype=torch.float64)), torch.zeros(1)
    assert so_lyap.load(run).contains(*state)
    return state


@pytest.mark.parametrize("own", [False, True])
def test_a_violation_lowers_the_tested_level_too(cli, run, own, monkeypatch):
    state, before = plant_equilibrium(run, 0.1), read(run / "result.json")
    if own:  # the prover meets the fault with another V than the tested one
        as_default_method(run)
    outcome = cli("verify run")
    assert "violating state" in outcome.out and "tested level is lowered" in outcome.out
    region, after = so_lyap.load(run), read(run / "result.json")
    assert not region.contains(*state) and not region.contains(*state, proved=True)
    assert 0 < after["coverage"] < before["coverage"]
    assert after["violation"]["rotvec"] == pytest.approx([0.1], abs=1e-3)


def test_a_small_v_is_stored_beside_the_tested_one(cli, run):
    as_default_method(run)
    assert cli("verify run").status == 0
    result, [stored] = read(run / "result.json"), run.glob("proved_lyapunov_*.json")
    assert result["proved_coverage"] > result["coverage"] and proved_states_converge(run)
    assert so_lyap.load(run).proved_lyapunov.graph.to_json() == read(stored)["graph"]

    def change_a_weight(V):
        network = next(data for op, _, data in V["graph"]["nodes"] if op == "network")
        network["weights"][0][0][0][0] += 1e-12
        Graph.from_json(V["graph"])

    edit(stored, change_a_weight)
    assert so_lyap.load(run).proved_level is None


def test_ctrl_c_keeps_the_work_and_a_later_call_goes_on(cli, run, monkeypatch):
    step, cells = Prover.step, []

    def step_once(prover, *arguments):
        cells.append(prover.cells)
        step(prover, *arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(Prover, "step", step_once)
    first = cli("verify run")
    assert first.status == 1 and "Nothing is proved" in first.out and "Interrupted" in first.out
    assert read(run / "result.json")["guarantee"] == "tested"
    assert any(cli("verify run").status == 0 for _ in range(30))
    assert cells == sorted(set(cells))


def test_damaged_progress_costs_no_proof(cli, run):
    cli("verify run")
    level = so_lyap.load(run).proved_level
    (run / "proof_progress.pt").write_bytes(b"damaged")
    assert cli("verify run --time-limit 1e-9").status == 0
    assert so_lyap.load(run).proved_level == level


def test_time_can_run_out(cli, run):
    outcome = cli("verify run --time-limit 1e-9")
    assert outcome.status == 1 and "Time ran out" in outcome.out


def test_train_can_verify(cli):
    outcome = cli(
        f"train system=two_machine method=quadratic method.steps=50 {TINY} verify=true out=run"
    )
    assert outcome.status == 0 and so_lyap.load("run").proved_level


def test_refusals(refusal, run):
    assert "positive" in refusal("verify run --time-limit nan")
    assert "n = 4" in refusal("train system=pendulum_so4 verify=true")
    assert "method=paper" in refusal("train system=pendulum_so2 method=paper verify=true")
