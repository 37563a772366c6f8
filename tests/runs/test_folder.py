import os
import pickle

import pytest

import so_lyap
from so_lyap.errors import InputError
from so_lyap.runs.folder import RunFolder


@pytest.fixture
def folder(tmp_path):
    return RunFolder.create(tmp_path / "run", {"kind": "roa"}, {"result.json": {"format": 1}})


def test_a_failed_write_leaves_the_old_file(folder):
    folder.write("a.json", [1])
    before = sorted(folder.path.iterdir())
    with pytest.raises(OSError, match="full"), folder.writing("a.json") as path:
        path.write_text("[2")
        raise OSError("full")
    assert folder.read("a.json") == [1]
    assert sorted(folder.path.iterdir()) == before


def test_a_folder_is_claimed_once(folder):
    with pytest.raises(InputError, match="already holds files"):
        RunFolder.create(folder.path, {"kind": "roa"}, {})


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("run.json", '{"format": 2}', "newer so-lyap"),
        ("result.json", '{"format": 2}', "newer so-lyap"),
        ("run.json", '{"format": 1', "damaged: run.json"),
        ("result.json", "[]", "damaged: result.json"),
        ("result.json", None, "so-lyap resume"),
        ("run.json", None, "not a run"),
    ],
)
def test_a_run_that_cannot_be_opened_says_why(folder, name, text, message):
    (folder.path / name).unlink()
    if text:
        folder.write(name, text)
    with pytest.raises(InputError, match=message):
        so_lyap.load(folder.path)


def test_reading_never_executes(folder, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    folder.write("weights.pt", pickle.dumps(Trap(), protocol=2))
    folder.write("config.yaml", f"!!python/object/apply:os.mkdir [{tmp_path}/ran]")
    for name in ("weights.pt", "config.yaml"):
        with pytest.raises(InputError, match="damaged"):
            folder.read(name)
    assert not (tmp_path / "ran").exists()
