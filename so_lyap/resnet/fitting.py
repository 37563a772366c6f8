"""The part of fitting that all optimisers share: the network's start, checkpoints, and scores."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from so_lyap.context import Context
from so_lyap.errors import InputError
from so_lyap.resnet.derivatives import FlatNet, flatten
from so_lyap.resnet.models import Model, Setting
from so_lyap.resnet.predictor import Encoder, Predictor
from so_lyap.resnet.samples import Dataset, Samples
from so_lyap.resnet.spaces import Space

MAX_PARAMETERS = 50_000
CHECKPOINT_SECONDS = 5.0

type History = dict[str, list[float]]


class Method(ABC):
    @abstractmethod
    def fit(
        self, net: FlatNet, train: Samples, fitted: int, context: Context
    ) -> tuple[Tensor, History]:
        """The parameters and the losses by step. Samples from `fitted` on may validate."""


def resumed_steps(label: str, steps: int, state: dict[str, Any], context: Context) -> Iterator[int]:
    """The steps still to do. `state` must hold all that a step takes from the ones before it."""
    state |= context.restore("fit") or {"done": 0}
    for name, value in state.items():
        state[name] = value.to(context.device) if isinstance(value, Tensor) else value
    saved = time.monotonic()
    for step in context.progress(label, steps, state["done"]):
        yield step
        if time.monotonic() - saved >= CHECKPOINT_SECONDS:
            context.save("fit", state | {"done": step + 1})
            saved = time.monotonic()


@dataclass(frozen=True)
class Blueprint:
    """All that fixes a predictor but its weights."""

    model: Model
    setting: Setting
    lags: tuple[float, ...] = ()
    columns: tuple[str, ...] = ()

    def build(self, seed: int = 0) -> Predictor:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            net = self.model.build(self.setting).double()
        predictor = Predictor(net, Encoder(self.setting.space, self.lags, self.columns))
        if (count := predictor.parameter_count) > MAX_PARAMETERS:
            raise InputError(
                f"The model has {count:,} parameters, and the limit is {MAX_PARAMETERS:,}. "
                "Lower model.layers."
            )
        return predictor.requires_grad_(False)


def train(
    blueprint: Blueprint, method: Method, data: Dataset, context: Context
) -> tuple[Predictor, History]:
    predictor = blueprint.build(context.generator("weights").initial_seed())
    predictor.encoder.calibrate(data.train[: data.fitted])
    if not predictor.parameter_count:
        return predictor, {"step": []}
    samples = predictor.encoder.encode(data.train).to(context.device)
    net = flatten(predictor.net.to(context.device).requires_grad_())
    theta, history = method.fit(net, samples, data.fitted, context)
    net.theta.copy_(theta)
    return predictor.cpu().requires_grad_(False), history


def score(space: Space, predicted: Tensor, true: Tensor) -> dict[str, float]:
    """The loss, the mean angle to the truth, and the greatest distance from the manifold."""
    squares = angles = defect = 0.0
    for x, y in zip(predicted.split(65_536), true.split(65_536), strict=True):
        squares += float((x - y).square().sum())
        angles += float(space.angle(space.project(x), y).sum())
        defect = max(defect, float(space.defect(x).max()))
    return {
        "loss": squares / len(true),
        "error_degrees": math.degrees(angles / len(true)),
        "manifold_error": defect,
    }


def measure(predictor: Predictor, data: Dataset) -> dict[str, Any]:
    """The figures of a result."""
    train, validation, test = (
        score(predictor.space, predictor(samples.x, samples.context), samples.y)
        for samples in (data.train[: data.fitted], data.train[data.fitted :], data.test)
    )
    return {
        "parameters": predictor.parameter_count,
        "train_loss": train["loss"],
        "validation_loss": validation["loss"],
        "test_loss": test["loss"],
        "test_error_degrees": test["error_degrees"],
        "manifold_error": test["manifold_error"],
    }
