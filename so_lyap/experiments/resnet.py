"""The recipe of `experiment=sphere_resnet` and `experiment=so3_resnet`."""

import math
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import torch
from torch import Tensor

from so_lyap.context import Context
from so_lyap.errors import InputError
from so_lyap.experiments.recipe import Recipe, Result
from so_lyap.experiments.resnet_data import Data, read_dataset, require_room
from so_lyap.resnet.fitting import Blueprint, Method, measure, score, train
from so_lyap.resnet.models import Model, Setting
from so_lyap.resnet.predictor import Encoder
from so_lyap.resnet.samples import Dataset
from so_lyap.resnet.series import constant_velocity
from so_lyap.resnet.spaces import Rotations, Space, Sphere
from so_lyap.resnet.tasks import paper_dataset
from so_lyap.runs import resnet as stored
from so_lyap.runs.folder import MANIFEST, RunFolder
lazy from so_lyap.plots.loss import draw_loss
lazy from so_lyap.plots.report import write_resnet_report
lazy from so_lyap.plots.resnet import draw_predictions

KM_PER_DEGREE = math.radians(6371.0)
DRAWN = 5000  # test samples in a figure


@dataclass
class ResNet(Recipe):
    method: Method
    model: Model
    manifold: Literal["sphere", "rotations"] = "sphere"
    n: int = 3
    data: Data = field(default_factory=Data)

    objective = "validation_loss"
    maximise = False

    def __post_init__(self) -> None:
        if self.n < 2:
            raise InputError(f"n is {self.n}, but must be at least 2.")

    @property
    def space(self) -> Space:
        return Sphere(self.n) if self.manifold == "sphere" else Rotations(self.n)

    def ignored(self) -> dict[str, str]:
        return self.data.ignored()

    def prepare(self) -> dict[str, Any]:
        if self.data.path is None:
            require_room(self.data.train_samples + self.data.test_samples, 2 * self.space.size)
            self._blueprint(None).build()
            return {stored.SOURCE: None}
        dataset, source = read_dataset(self.data.path, self.data, self.space)
        self._blueprint(source).build()
        return {stored.SOURCE: asdict(source), stored.DATA: stored.pack_dataset(dataset)}

    def run(self, folder: RunFolder, context: Context) -> Result:
        source, space = stored.load_source(folder), self.space
        if not source and not folder.has(stored.DATA):
            data = paper_dataset(space, self.data.train_samples, self.data.test_samples, context)
            folder.write(stored.DATA, stored.pack_dataset(data))
        data = stored.load_dataset(folder)
        # Generators shrink with the data's motion, so that weights near 1 suit any horizon.
        some = data.train[: data.fitted : 1 + data.fitted // DRAWN]
        motion = float(space.angle(some.x, some.y).square().mean().sqrt())
        blueprint = self._blueprint(source, min(1.0, 10 * motion))
        predictor, history = train(blueprint, self.method, data, context)
        stored.save_predictor(folder, blueprint, predictor)
        folder.write(stored.HISTORY, history)
        baselines = {}
        for name, predicted in _baselines(predictor.encoder, data, source).items():
            figures = score(space, predicted, data.test.y)
            baselines[name] = {
                "test_loss": figures["loss"],
                "test_error_degrees": figures["error_degrees"],
            }
        return measure(predictor, data) | {"baselines": baselines}

    def draw(self, folder: RunFolder, result: Result) -> None:
        predictor, data = stored.load_predictor(folder), stored.load_dataset(folder)
        source, space = stored.load_source(folder), self.space
        draw_loss(folder.read(stored.HISTORY, dict), folder.path / "loss.png")
        data = Dataset(data.train, data.fitted, data.test[:: 1 + len(data.test) // DRAWN])
        test = data.test
        predicted = space.project(predictor(test.x, test.context))
        rivals = {"model": predicted} | _baselines(predictor.encoder, data, source)
        errors = {name: space.angle(x, test.y).rad2deg().numpy() for name, x in rivals.items()}
        points = [
            (x[..., 0] if space.is_rotation else x).numpy() for x in (test.x, test.y, predicted)
        ]
        title = "Where the body's x axis points" if space.is_rotation else "Held-out samples"
        draw_predictions(points, errors, title, folder.path / "predictions.png")
        write_resnet_report(
            folder,
            result,
            command=folder.read(MANIFEST, lambda manifest: str(manifest["command"])),
            config=(folder.path / "config.yaml").read_text(),
        )

    def summary(self, folder: RunFolder, result: Result) -> list[str]:
        source = stored.load_source(folder)

        def errors(figures: Result) -> str:
            degrees = figures["test_error_degrees"]
            on_earth = source and source.geographic
            distance = f" ({degrees * KM_PER_DEGREE:.4g} km on the Earth)" if on_earth else ""
            return f"test loss {figures['test_loss']:.3g}, mean error {degrees:.3g}°{distance}"

        lines = [
            *(source.notes if source else []),
            f"Model ({result['parameters']:,} parameters): {errors(result)}; "
            f"training loss {result['train_loss']:.3g}.",
            *(
                f"{name.replace('_', ' ').capitalize()}: {errors(figures)}."
                for name, figures in result["baselines"].items()
            ),
            f"Outputs are within {result['manifold_error']:.1g} of the manifold.",
        ]
        if source and source.horizon and not source.lags:
            lines.append("The model sees no motion. Try data.history=4 to give it earlier states.")
        return lines

    def _blueprint(self, source: stored.Source | None, turn: float = 1.0) -> Blueprint:
        if source is None:
            return Blueprint(self.model, Setting(self.space, paper_task=True))
        lags, columns = tuple(source.lags), tuple(source.context)
        features = Encoder(self.space, lags, columns).features
        return Blueprint(self.model, Setting(self.space, features, turn=turn), lags, columns)


def _baselines(encoder: Encoder, data: Dataset, source: stored.Source | None) -> dict[str, Tensor]:
    """Test predictions that need no network. Constant velocity takes its best training lag."""
    if not (source and source.horizon and source.lags):
        return {"no_change": data.test.x}
    space, some = encoder.space, data.train[:: 1 + len(data.train) // (4 * DRAWN)]
    ratios = [source.horizon / lag for lag in source.lags]
    errors = [
        space.angle(constant_velocity(space, some.x, earlier, ratio), some.y).mean()
        for earlier, ratio in zip(encoder.earlier(some.context).unbind(1), ratios, strict=True)
    ]
    best = int(torch.stack(errors).argmin())
    earlier = encoder.earlier(data.test.context)[:, best]
    extrapolated = constant_velocity(space, data.test.x, earlier, ratios[best])
    return {"no_change": data.test.x, "constant_velocity": extrapolated}
