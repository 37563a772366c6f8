import csv
import json
from pathlib import Path

import pytest

from so_lyap.experiments.launch import Launcher

pytestmark = pytest.mark.usefixtures("hill")


def table(folder="sweep"):
    return list(csv.DictReader(Path(folder, "summary.csv").read_text().splitlines()))


@pytest.mark.parametrize(
    ("swept", "jobs", "best"),
    [
        ("a=range(0,4) b=3", 4, "Best: a=2, with score 10."),
        ("a=1,2 b=3,5 seed=0,1", 8, "Best: a=2 b=3, with score 10.05, from 10 to 10.1 over 2"),
        ("a=1,2 b=3,5 note=$x$,é", 8, "Best: a=2 b=3 "),
        ("seed=0,1", 2, "from -3 to -2.9 over 2 seeds. Its run is sweep/1"),
    ],
)
def test_a_sweep_names_the_best_setting(cli, swept, jobs, best):
    outcome = cli(f"train experiment=hill {swept} -m out=sweep")
    assert outcome.status == 0
    assert best in outcome.out
    assert [row["status"] for row in table()] == ["done"] * jobs
    assert Path("sweep/summary.png").read_bytes().startswith(b"\x89PNG")


def test_failed_jobs_cost_no_others(cli, hill):
    hill.faults[1, 0] = ZeroDivisionError("a bug")
    outcome = cli("train -m experiment=hill a=-1,1,2 b=3 out=sweep")
    assert outcome.status == 1
    assert [(row["a"], row["status"], row["error"]) for row in table()] == [
        ("-1", "refused", "a is negative."),
        ("1", "failed", "a bug"),
        ("2", "done", ""),
    ]
    assert "Best: a=2" in outcome.out


def test_resume_redoes_no_finished_work(cli, hill):
    hill.faults[2, 1] = KeyboardInterrupt()
    outcome = cli("train -m experiment=hill a=1,2,3 out=sweep")
    assert outcome.status == 130
    assert outcome.err.endswith("so-lyap resume sweep\n")
    assert cli("resume sweep").status == 0
    assert hill.steps_done == [(a, step) for a in (1, 2, 3) for step in range(3)]
    assert [row["score"] for row in table()] == ["0.0", "1.0", "0.0"]


def test_formulas_in_the_table_stay_text(cli):
    cli("train -m experiment=hill note==1+1,@x out=sweep")
    assert [row["note"] for row in table()] == ["'=1+1", "'@x"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("aa=1,2", "Did you mean a?"),
        ("a=-1,-2", "a is negative"),
        ("a=range(0,1e9,1)", "at most 1,000 jobs"),
        ("a=interval(0,1)", "cannot be swept"),
        ("hydra/launcher=ray", "no launcher named ray"),
        ("hydra/launcher=joblib hydra.launcher.njobs=2", "Did you mean hydra.launcher.n_jobs?"),
        ("hydra/launcher=joblib hydra.launcher.n_jobs=many", "not of that key's type"),
    ],
)
def test_a_wrong_sweep_is_refused_whole(refusal, words, message):
    assert message in refusal(f"train -m experiment=hill {words}")


@pytest.mark.parametrize(
    ("launcher", "options", "jobs", "threads"),
    [
        ("joblib", {}, 2, 4),
        ("joblib", {}, 20, 1),
        ("joblib", {"hydra.launcher.n_jobs": 2}, 20, 4),
        ("submitit_local", {}, 4, 2),
        ("submitit_slurm", {"hydra.launcher.cpus_per_task": 3}, 20, 3),
    ],
)
def test_cores_are_divided_between_jobs(monkeypatch, launcher, options, jobs, threads):
    monkeypatch.setenv("OMP_NUM_THREADS", "8")
    assert Launcher({"hydra/launcher": launcher} | options).threads(jobs) == threads


@pytest.mark.parametrize(("launcher", "seeds"), [("joblib", "0,1"), ("submitit_local", "0")])
def test_a_launcher_finishes_the_jobs(cli, launcher, seeds):
    jobs = f"experiment=sphere_resnet model=no_change seed={seeds}"
    outcome = cli(f"train -m {jobs} hydra/launcher={launcher}", "out=é, ${a}")
    assert outcome.status == 0, outcome
    assert [float(row["test_loss"]) for row in table("é, ${a}")] == pytest.approx(
        [0.45] * len(seeds.split(",")), abs=0.03
    )


def test_shell_text_is_never_taken_from_a_stored_sweep(cli, refusal, hill):
    hill.faults[1, 0] = KeyboardInterrupt()
    cli("train -m experiment=hill a=1 out=sweep")
    manifest = json.loads((path := Path("sweep/run.json")).read_text())
    launcher = {"hydra/launcher": "submitit_slurm", "hydra.launcher.setup": ["touch ran"]}
    path.write_text(json.dumps(manifest | {"launcher": launcher}))
    assert "could run commands" in refusal("resume sweep")
    assert cli("resume sweep hydra/launcher=basic").status == 0
