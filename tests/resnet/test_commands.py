"""The ResNet experiments as a user meets them."""

import csv
import io
import json
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

import so_lyap
from so_lyap.errors import InputError
from so_lyap.experiments import resnet_study
from so_lyap.experiments.resnet import ResNet

STORMS = Path(__file__).parents[3] / "shared/data/storms.csv"


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr(ResNet, "draw", lambda *_: None)


def train(cli, overrides, *words):
    outcome = cli(f"train out=run {overrides}", *words)
    assert outcome.status == 0, outcome.err
    return json.loads(Path("run/result.json").read_text())


def save(name, header, *blocks):
    np.savetxt(name, np.column_stack(blocks), delimiter=",", header=header, comments="")


def predictions(outcome, names):
    assert outcome.status == 0, outcome.err
    rows = csv.DictReader(io.StringIO(outcome.out))
    return np.array([[float(row[f"{name}_next"] or "nan") for name in names] for row in rows])


def test_a_run_holds_its_figures_and_a_model_that_predicts(cli):
    result = train(cli, "experiment=sphere_resnet preset=quick data.test_samples=200")
    assert result["parameters"] == 80
    assert result["test_loss"] < 1e-3 < result["baselines"]["no_change"]["test_loss"]
    assert result["manifold_error"] < 1e-12
    assert all(
        Path("run", name).exists() for name in ("loss.png", "predictions.png", "report.html")
    )

    model, test = so_lyap.load("run"), torch.load("run/data.pt")["test"]
    loss = (model.predict(test["x"]) - test["y"]).square().sum(-1).mean()
    assert float(loss) == pytest.approx(result["test_loss"])
    for points in (test["x"][0], test["x"][:0], test["x"][:6].view(2, 3, 3).float()):
        assert model.predict(points).shape == points.shape
        assert model.predict(points).dtype == points.dtype
    with pytest.raises(InputError, match="Entry 1 of points is not a unit vector"):
        model.predict([[1.0, 0, 0], [2.0, 0, 0]])
    with pytest.raises(InputError, match="no context"):
        model.predict(test["x"], context=test["x"])

    Path("places.csv").write_text("Latitude;Longitude\n0;90\n")
    latitude, longitude = np.radians(
        predictions(cli("predict run places.csv"), ["Latitude", "Longitude"])[0]
    )
    x, y, z = model.predict(torch.tensor([0.0, 1, 0]).double()).tolist()
    assert (latitude, longitude) == pytest.approx((np.arcsin(z), np.arctan2(y, x)))


@pytest.mark.parametrize("method", ["method.steps=3", "method=paper method.epochs=3"])
@pytest.mark.parametrize(
    "model", ["classical", "projected", "mlp_normalised", "mlp_6d", "mlp_svd", "manifold n=4"]
)
def test_each_method_trains_each_model_and_it_loads_again(cli, no_figures, model, method):
    sizes = "model.layers=2 data.train_samples=30 data.test_samples=20"
    result = train(cli, f"experiment=so3_resnet model={model} {method} {sizes}")
    assert (result["manifold_error"] < 1e-12) == (model != "classical")
    test = torch.load("run/data.pt")["test"]
    loss = (so_lyap.load("run").predict(test["x"]) - test["y"]).square().sum((1, 2)).mean()
    assert float(loss) == pytest.approx(result["test_loss"])


def test_pairs_with_a_context_column(cli, no_figures):
    before, rate = Rotation.random(200, rng=0), np.random.default_rng(0).uniform(-1, 1, 200)
    after = before * Rotation.from_rotvec(np.outer(rate, [0.3, 0, 0]))
    header = "q1,q2,q3,q4,rate,q1_next,q2_next,q3_next,q4_next"
    save("pairs.csv", header, before.as_quat(), rate, after.as_quat())
    options = "data.path=pairs.csv data.context=rate data.quaternion_order=xyzw"
    result = train(cli, f"experiment=so3_resnet model.layers=3 method.steps=30 {options}")
    assert result["test_error_degrees"] < 0.1
    Path("pairs.csv").rename("moved.csv")
    quaternions = predictions(cli("predict run moved.csv"), ["q1", "q2", "q3", "q4"])
    assert (Rotation.from_quat(quaternions) * after.inv()).magnitude().max() < 0.01


def test_a_series_with_sign_flips_and_a_gap_is_learned_from_its_history(cli, no_figures):
    steps = np.r_[0:300, 400:700]

    def swing(t):
        return Rotation.from_rotvec(np.outer(np.sin(t), [0.5, 0.2, 0]))

    signs = np.random.default_rng(0).choice([-1, 1], (len(steps), 1))
    nanoseconds = 1.4e18 + steps * 1e8
    save("log.csv", "#timestamp,qx,qy,qz,qw", nanoseconds, signs * swing(steps / 10).as_quat())
    options = "data.path=log.csv data.horizon=0.5 data.history=[0.2,0.4] data.test_from=55"
    result = train(cli, f"experiment=so3_resnet model.layers=3 method.steps=30 {options}")
    rival = result["baselines"]["constant_velocity"]["test_error_degrees"]
    assert result["test_error_degrees"] < rival / 20

    quaternions = predictions(cli("predict run log.csv"), ["qx", "qy", "qz", "qw"])
    known = ~np.isnan(quaternions[:, 0])
    assert steps[~known].tolist() == [0, 1, 2, 3, 400, 401, 402, 403]
    misses = Rotation.from_quat(quaternions[known]) * swing(steps[known] / 10 + 0.5).inv()
    assert misses.magnitude().max() < 0.01

    model = so_lyap.load("run")
    now, *earlier, later = torch.from_numpy(swing(np.array([3, 2.8, 2.6, 3.5])).as_matrix())
    assert model.lags == (0.2, 0.4)
    torch.testing.assert_close(model.predict(now, torch.stack(earlier)), later, atol=0.01, rtol=0)
    with pytest.raises(InputError, match=r"the state 0\.2 s earlier"):
        model.predict(now)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("data.path=absent.csv", "Cannot read absent.csv"),
        ("data.path=log.csv", "data.horizon"),
        ("data.path=log.csv data.horizon=0.1", "1 s apart"),
        ("data.path=log.csv data.horizon=45", "Too few samples"),
        ("data.path=log.csv data.horizon=1 data.test_from=500", "0 to test"),
        ("data.path=log.csv data.horizon=1 data.track=flight", "no column 'flight'"),
        ("data.horizon=1", "no data.path"),
        ("data.train_samples=3", "Too few samples"),
        ("model=mlp_6d", "model=mlp_normalised"),
        ("model.layers=0", "at least 1"),
        ("model.generators=[[1,0]]", "3 numbers"),
        ("n=10 model.layers=1000", "limit"),
    ],
)
def test_bad_input_is_refused_before_any_training(refusal, overrides, message):
    times = np.arange(50.0)
    save("log.csv", "time,lat,lon", times, times, times)
    assert message in refusal(f"train experiment=sphere_resnet {overrides}")


@pytest.mark.skipif(not STORMS.exists(), reason="the storm tracks are not here")
def test_storm_tracks_beat_constant_velocity(cli, no_figures):
    options = "data.horizon=86400 data.track=[name,year] data.history=2 data.test_from=2012"
    result = train(cli, f"experiment=sphere_resnet preset=quick {options}", f"data.path={STORMS}")
    rivals = [figures["test_error_degrees"] for figures in result["baselines"].values()]
    assert len(rivals) == 2
    assert result["test_error_degrees"] < 0.9 * min(rivals)


def test_reproduce_writes_its_tables_and_figures(cli, monkeypatch):
    depths = {"manifold": (1, 2), "classical": (1,)}
    monkeypatch.setattr(resnet_study, "DEPTHS", {"sphere": depths, "SO(3)": depths})
    monkeypatch.setattr(resnet_study, "LIKE_SIZE", {"sphere": (2, 1), "SO(3)": (2, 1)})
    monkeypatch.setattr(resnet_study, "TRAINING", 40)
    monkeypatch.setattr(resnet_study, "TEST", 20)
    outcome = cli("reproduce resnets seeds=1 steps=2 epochs=3 samples=[20] repeats=2 out=study")
    assert outcome.status == 0, outcome.err
    rows = list(csv.DictReader(Path("study/resnets.csv").read_text().splitlines()))
    sizes = {(row["task"], row["parameters"]) for row in rows if row["model"] == "manifold"}
    assert sizes == {("sphere", "10"), ("sphere", "20"), ("SO(3)", "33"), ("SO(3)", "66")}
    assert {(row["method"], row["samples"]) for row in rows} == {
        ("paper", "40"),
        ("default", "40"),
        ("default", "20"),
    }
    assert all(Path(f"study/{name}.png").exists() for name in ("resnets", "samples", "repeated"))
