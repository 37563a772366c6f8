import errno
import json
from pathlib import Path

import pytest
import torch
import yaml

from so_lyap.runs.folder import RunFolder

pytestmark = pytest.mark.usefixtures("hill")


def result(folder):
    return json.loads(Path(folder, "result.json").read_text())


def test_a_run_stores_its_config_and_result(cli):
    outcome = cli("train +experiment=hill a=2 ++b=1 weights.1=5 note=007 out=run")
    assert (outcome.status, outcome.out) == (0, "score 6.0\nFiles: run\n")
    config = yaml.safe_load(Path("run/config.yaml").read_text())
    assert (config["a"], config["weights"], config["note"]) == (2, [1, 5], "007")
    assert result("run")["format"] == 1
    assert not Path("run/checkpoints").exists()


@pytest.mark.parametrize("name", ["a b", "é,ü=1", "x(1)", "[a]", "${seed}", "null", "1e3", "it's"])
def test_out_is_taken_literally(cli, name):
    assert cli("train experiment=hill", f"out={name}").status == 0
    assert result(name)["score"] == -3


def test_runs_in_the_same_second_get_their_own_folders(cli):
    for _ in range(3):
        cli("train experiment=hill")
    assert len(list(Path("outputs").glob("*/result.json"))) == 3


def test_an_out_with_files_is_refused(refusal):
    Path("run").mkdir()
    Path("run/notes.txt").touch()
    assert "already holds files" in refusal("train experiment=hill out=run")
    assert "is a file" in refusal("train experiment=hill out=run/notes.txt")
    assert "Cannot write" in refusal("train experiment=hill out=run/notes.txt/below")


def test_a_refusal_by_the_recipe_makes_no_folder(refusal):
    assert "a is negative" in refusal("train experiment=hill a=-1")
    assert "device=tpu" in refusal("train experiment=hill device=tpu")


def test_failed_work_gives_status_1_and_no_result(cli):
    outcome = cli("train experiment=hill b=-1 out=run")
    assert (outcome.status, outcome.err) == (1, "so-lyap: It diverged.\n")
    assert not Path("run/result.json").exists()


@pytest.mark.parametrize(
    ("fault", "status"), [(KeyboardInterrupt(), 130), (OSError(errno.ENOSPC, "No space"), 1)]
)
def test_resume_goes_on_from_the_checkpoint(cli, hill, fault, status):
    hill.faults[1, 2] = fault
    outcome = cli("train experiment=hill a=1 'out=my run'")
    assert outcome.status == status
    assert "so-lyap resume 'my run'" in outcome.err
    assert cli("resume 'my run'").out == cli("resume 'my run'").out == "score 0.0\nFiles: my run\n"
    assert hill.steps_done == [(1, 0), (1, 1), (1, 2)]


def test_resume_uses_the_stored_thread_count_and_survives_a_damaged_checkpoint(cli, hill):
    threads = torch.get_num_threads()
    hill.faults[0, 1] = KeyboardInterrupt()
    cli("train experiment=hill out=run")
    Path("run/checkpoints/hill.pt").write_bytes(b"torn")
    torch.set_num_threads(threads + 1)
    assert cli("resume run").status == 0
    assert result("run")["threads"] == threads


def test_a_folder_in_use_is_refused(cli, hill):
    hill.faults[0, 1] = KeyboardInterrupt()
    cli("train experiment=hill out=run")
    with RunFolder("run").locked():
        outcome = cli("resume run")
    assert outcome.status == 2
    assert "Another so-lyap" in outcome.err
