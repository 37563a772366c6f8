import shlex
from dataclasses import dataclass

import pytest

from so_lyap.cli.main import main
from so_lyap.experiments import catalog

TINY = {
    "method": {
        "default": {"steps": 20, "examples": 1000, "forecast": 0.05, "trials": 1},
        "quadratic": {"steps": 40},
    },
    "audit": {"starts": 500, "steps": 10, "samples": 300},
}


@dataclass
class Outcome:
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs a so-lyap command line in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(line, *words):
        capsys.readouterr()
        status = main([*shlex.split(line), *map(str, words)])
        return Outcome(status, *capsys.readouterr())

    return run


@pytest.fixture
def refusal(cli, tmp_path):
    """The message of a command line that must be refused, and must leave nothing behind."""

    def run(line, *words):
        before = set(tmp_path.rglob("*"))
        outcome = cli(line, *words)
        assert (outcome.status, outcome.out) == (2, ""), outcome
        assert {path for path in tmp_path.rglob("*") if "__pycache__" not in path.parts} <= before
        return outcome.err

    return run


@pytest.fixture
def tiny(monkeypatch):
    """Replaces the budget of every region-of-attraction run by the least that exercises it."""
    compose = catalog.compose

    def shrunk(*overrides):
        config = compose(*overrides)
        extra = {"roa": {"baseline": {"steps": 10}}, "lyapunov": {"paper": {"steps": 20}}}
        kind = config["kind"]
        return config | {"preset": TINY | extra[kind]} if kind in extra else config

    monkeypatch.setattr(catalog, "compose", shrunk)
