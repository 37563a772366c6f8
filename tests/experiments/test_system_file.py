from pathlib import Path

import pytest

from so_lyap.experiments.single import checked

CLEAN = "inertia: [1.0e-5, 2.0e-5, 3.0e-5]\nkR: 10\nsaturation: clip\n"


def system(path, **overrides):
    return checked("experiment", {"system": str(path)} | overrides)[1].system


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace(": ", ":\N{NO-BREAK SPACE}").encode(),
        CLEAN.upper().encode(),
        b"---\nsystem:\n  inertia: [1e-5, 2e-5, '3e-5']\n  kR: 010\n  saturation: clip\n---\n",
    ],
)
def test_a_file_as_people_save_it_reads_like_the_clean_one(tmp_path, content):
    (path := tmp_path / "mon é, 1.yml").write_bytes(content)
    body = system(path)
    assert (body.inertia, body.kR, body.saturation) == ([1e-5, 2e-5, 3e-5], 10, "clip")


def test_a_file_wins_over_a_built_in_name_and_loses_to_overrides(tmp_path):
    (path := tmp_path / "pendulum_so3.yaml").write_text("kind: pendulum_so2\nkR: 9\nkx: 9\n")
    body = system(path, **{"system.kx": 1})
    assert (body.n, body.kR, body.kx) == (2, 9, 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("kR: 1\nkR: 2", "line 2 sets kR a second time"),
        ("kR: 1\nkr: 2", "twice"),
        ("inertai: [1, 1, 1]", "Did you mean inertia?"),
        ("kR: 0,5", "Decimals take a point"),
        ("kR:\n\t- 1", "not tabs"),
        ("kind: rigid", "Did you mean rigid_body?"),
        ("", "no `key: value` lines"),
        ("kR: &a [*a]", "nested too deeply"),
        ("_target_: os.system", "not a key"),
        ("dynamics: a.py:f\nn: 500", "past the limit"),
    ],
)
def test_a_wrong_file_is_refused(refusal, text, message):
    Path("my.yaml").write_text(text)
    assert message in refusal("train system=my.yaml")


@pytest.mark.parametrize("example", ["custom", "cubesat", "quadrotor", "telescope"])
def test_new_writes_a_system_that_builds_from_any_folder(cli, refusal, example):
    name = 'dé jà/vu, "1" #2'
    assert cli(f"new --example {example}", name).status == 0
    built = system(f"{name}.yaml").build("mine")
    assert (built.n, built.d, bool(built.constraint)) == (3, 3, example == "telescope")
    assert "exists already" in refusal("new", name)
