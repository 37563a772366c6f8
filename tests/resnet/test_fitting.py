import copy

import pytest
import torch

from so_lyap.context import Context
from so_lyap.errors import WorkError
from so_lyap.resnet import Rotations, Sphere, fitting, marquardt
from so_lyap.resnet.fitting import Blueprint, measure, train
from so_lyap.resnet.marquardt import Marquardt
from so_lyap.resnet.models import ClassicalModel, ManifoldModel, Setting
from so_lyap.resnet.sgd import Sgd
from so_lyap.resnet.tasks import paper_dataset

QUIET = Context(quiet=True)
S2 = Sphere(3)


def fit(method, model=None, space=S2, samples=500, context=QUIET):
    data = paper_dataset(space, samples, 300, context)
    blueprint = Blueprint(model or ManifoldModel(), Setting(space, paper_task=True))
    predictor, history = train(blueprint, method, data, context)
    return predictor, history, data


def loss_of(*arguments, **options):
    predictor, _, data = fit(*arguments, **options)
    return measure(predictor, data)["test_loss"]


def test_the_default_method_solves_the_sphere_task():
    assert loss_of(Marquardt()) < 1e-6


def test_it_fits_more_parameters_than_residuals():
    predictor, history, _ = fit(Marquardt(15), space=Rotations(3), samples=40)
    assert predictor.parameter_count > 3 * 40
    assert history["training loss"][14] < 1e-4


def test_it_fits_with_curvature_from_a_draw_and_growing_stages(monkeypatch):
    monkeypatch.setattr(marquardt, "FIRST_STAGE", 200)
    monkeypatch.setattr(marquardt, "CURVATURE_SAMPLES", 150)
    assert loss_of(Marquardt(60), samples=4000) < 1e-5


def test_it_returns_the_best_validated_parameters():
    predictor, history, data = fit(Marquardt(30), samples=20)
    best = min(history["validation loss"])
    assert measure(predictor, data)["validation_loss"] == pytest.approx(best)


@pytest.mark.parametrize("model", [ManifoldModel(4), ClassicalModel(4)])
def test_the_papers_method_is_torchs_sgd_on_the_papers_loss(model):
    method = Sgd(epochs=12, decay_at=(3, 7), penalty=1e-2)
    predictor, _, data = fit(method, model, samples=50)
    seed = QUIET.generator("weights").initial_seed()
    net = Blueprint(model, Setting(S2, paper_task=True)).build(seed).net.requires_grad_()
    optimiser = torch.optim.SGD(net.parameters(), lr=10, momentum=0.9)
    schedule = torch.optim.lr_scheduler.MultiStepLR(optimiser, [3, 7], 0.8)
    for _ in range(12):
        penalty = 1e-2 / 4 / 2 * sum(parameter.square().sum() for parameter in net.parameters())
        optimiser.zero_grad()
        (torch.nn.functional.mse_loss(net(data.train.x), data.train.y) + penalty).backward()
        optimiser.step()
        schedule.step()
    torch.testing.assert_close(predictor.net.state_dict(), net.state_dict())


def test_a_diverged_training_is_an_error():
    with pytest.raises(WorkError, match="diverged"):
        fit(Sgd(rate=1e6, epochs=50), ClassicalModel())


class Snapshots:
    def __init__(self, start=None):
        self.start, self.saved = start, []

    def load(self, name):
        return self.start

    def save(self, name, state):
        self.saved.append(copy.deepcopy(state))


@pytest.mark.parametrize("method", [Marquardt(12), Sgd(epochs=14, batch=20)])
def test_a_resumed_fit_ends_where_the_whole_one_does(method, monkeypatch):
    monkeypatch.setattr(fitting, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(marquardt, "CURVATURE_SAMPLES", 45)
    store = Snapshots()
    whole, history, _ = fit(method, samples=60, context=Context(checkpoints=store, quiet=True))
    assert len(store.saved) == 14
    for done, snapshot in list(enumerate(store.saved, 1))[::4]:
        rest = Snapshots(snapshot)
        again, curves, _ = fit(method, samples=60, context=Context(checkpoints=rest, quiet=True))
        torch.testing.assert_close(again.state_dict(), whole.state_dict(), atol=0, rtol=0)
        assert (curves, len(rest.saved)) == (history, 14 - done)
