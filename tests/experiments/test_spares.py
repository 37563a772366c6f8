"""A method's spare V stands in when the audit leaves little of its first."""

import errno
import json
from dataclasses import replace
from pathlib import Path

import pytest

import so_lyap
from so_lyap.experiments import roa
from so_lyap.graph import Builder
from so_lyap.region import Lyapunov
from so_lyap.roa import QuadraticMethod

TRAIN = "train system=pendulum_so2 method=quadratic out=run"


@pytest.fixture(autouse=True)
def spare(tiny, monkeypatch):
    """Makes the real quadratic the spare of a V that is not zero at the target."""
    train, graphs = QuadraticMethod.train, []

    def spoilt(*arguments):
        trained = train(*arguments)
        graphs.append(trained.lyapunov.graph.to_json())
        builder = Builder(trained.lyapunov.graph.inputs)
        first = builder.graph(builder.inline(trained.lyapunov.graph, builder.inputs) + 1)
        return replace(trained, lyapunov=Lyapunov(first), spares=[(trained.lyapunov, 0.9)])

    monkeypatch.setattr(QuadraticMethod, "train", spoilt)
    monkeypatch.setattr(roa, "redraw", lambda *_: None)
    return graphs


def test_the_spare_is_audited_and_stored(cli, spare):
    assert cli(TRAIN).status == 0
    region = so_lyap.load("run")
    assert region.level > 0 and region.lyapunov.graph.to_json() == spare[0]


def test_a_resumed_run_gives_the_spare_its_own_level(cli, monkeypatch):
    def full_disk(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    assert cli(TRAIN.replace("out=run", "out=whole")).status == 0
    with monkeypatch.context() as patch:
        patch.setattr(roa, "digests", full_disk)
        assert cli(TRAIN).status == 1
    Path("run/checkpoints/spares.pt").unlink()
    assert cli("resume run").status == 0
    whole, run = (json.loads(Path(name, "result.json").read_text()) for name in ("whole", "run"))
    assert (run["level"], run["digests"]) == (whole["level"], whole["digests"])
