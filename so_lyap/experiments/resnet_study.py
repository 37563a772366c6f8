"""`reproduce resnets`: the paper's comparison, further baselines, sample counts and long runs."""

import csv
import io
import math
import statistics
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import torch

from so_lyap.context import Context
from so_lyap.errors import InputError, WorkError
from so_lyap.experiments.recipe import Recipe, Result
from so_lyap.experiments.resnet_data import LEAST_SAMPLES
from so_lyap.resnet.baselines import Head
from so_lyap.resnet.fitting import Blueprint, Method, measure, score, train
from so_lyap.resnet.marquardt import Marquardt
from so_lyap.resnet.models import (
    ClassicalModel,
    ManifoldModel,
    MlpModel,
    Model,
    NoChangeModel,
    Setting,
)
from so_lyap.resnet.sgd import Sgd
from so_lyap.resnet.spaces import Rotations, Space, Sphere
from so_lyap.resnet.tasks import paper_dataset, true_map
from so_lyap.runs.folder import RunFolder
lazy from so_lyap.plots.resnet_study import draw_panels, draw_repeated, draw_samples

type Row = dict[str, Any]

SPACES: dict[str, Space] = {"sphere": Sphere(3), "SO(3)": Rotations(3)}
# The paper's depths, and of them the pair with like parameter counts at which all models meet.
DEPTHS = {
    "sphere": {"manifold": (1, 2, 4, 8), "classical": (1, 2, 4)},
    "SO(3)": {"manifold": (5, 10, 20), "classical": (1, 2, 4, 8)},
}
LIKE_SIZE = {"sphere": (8, 4), "SO(3)": (10, 2)}
TRAINING, TEST, REPEATED = 500, 4000, 200  # samples
FIGURES = ("parameters", "train_loss", "test_loss", "test_error_degrees", "manifold_error")


class Fit(NamedTuple):
    task: str
    method: str
    model: str
    layers: int
    samples: int
    seed: int


@dataclass
class ResNetStudy(Recipe):
    seeds: int = 3
    steps: int = Marquardt.steps
    epochs: int = Sgd.epochs
    samples: list[int] = field(default_factory=lambda: [30, 100, 2000])
    repeats: int = 30

    objective = "fits"

    def __post_init__(self) -> None:
        if min(self.seeds, self.steps, self.epochs, self.repeats) < 1:
            raise InputError("seeds, steps, epochs and repeats must each be at least 1.")
        if not all(LEAST_SAMPLES <= count <= 1_000_000 for count in self.samples):
            raise InputError(f"Each of samples must be from {LEAST_SAMPLES} to 1,000,000.")

    def run(self, folder: RunFolder, context: Context) -> Result:
        fits = list(self._fits(context.seed))
        done = context.restore("study") or {"fits": [], "repeated": []}
        for index in context.progress("fits", len(fits), len(done["fits"])):
            figures, repeated = self._run_fit(*fits[index], context)
            keys = fits[index][0]._asdict()
            done["fits"].append(keys | figures)
            done["repeated"] += [keys | row for row in repeated]
            context.save("study", done)
        folder.write("resnets.csv", _to_csv(done["fits"]))
        folder.write("repeated.csv", _to_csv(done["repeated"]))
        return {"fits": len(fits)}

    def draw(self, folder: RunFolder, result: Result) -> None:
        rows = folder.read("resnets.csv", _from_csv)
        draw_panels(
            [row for row in rows if row["samples"] == TRAINING], folder.path / "resnets.png"
        )
        ours = [row for row in rows if row["method"] == "default" and _is_like_size(row)]
        draw_samples(ours, folder.path / "samples.png")
        draw_repeated(folder.read("repeated.csv", _from_csv), folder.path / "repeated.png")

    def summary(self, folder: RunFolder, result: Result) -> list[str]:
        groups: dict[tuple[str, str], list[Row]] = {}
        for row in folder.read("resnets.csv", _from_csv):
            if row["samples"] == TRAINING and _is_like_size(row):
                groups.setdefault((row["task"], row["model"]), []).append(row)

        def median(rows: list[Row], method: str, key: str) -> float:
            values = [row[key] for row in rows if row["method"] == method]
            return statistics.median(math.inf if math.isnan(v) else v for v in values)

        lines = [
            f"Test loss (mean error) at like sizes, as the median over {self.seeds} seed(s):",
            f"{'':<23}{'parameters':>10}  {'the paper’s SGD':<21}{'ours':<21}off the manifold",
        ]
        for (task, model), rows in groups.items():
            cells = [
                f"{median(rows, m, 'test_loss'):.1e} ({median(rows, m, 'test_error_degrees'):.2g}°)"
                for m in ("paper", "default")
            ]
            lines.append(
                f"{task:<8}{model:<15}{rows[0]['parameters']:>10.0f}  {cells[0]:<21}{cells[1]:<21}"
                f"{median(rows, 'default', 'manifold_error'):.0e}"
            )
        return lines

    def _fits(self, first_seed: int) -> Iterator[tuple[Fit, Model]]:
        for seed in range(first_seed, first_seed + self.seeds):
            for task, depths in DEPTHS.items():
                layers, classical = LIKE_SIZE[task]
                heads: list[Head] = (
                    ["normalised", "6d", "svd"] if task == "SO(3)" else ["normalised"]
                )
                models: list[tuple[str, int, Model]] = [
                    *(("manifold", M, ManifoldModel(M)) for M in depths["manifold"]),
                    *(("classical", M, ClassicalModel(M)) for M in depths["classical"]),
                    ("projected", classical, ClassicalModel(classical, projected=True)),
                    *((f"mlp_{head}", layers, MlpModel(layers, head)) for head in heads),
                    ("no_change", 0, NoChangeModel()),
                ]
                for name, M, model in models:
                    fit = Fit(task, "default", name, M, TRAINING, seed)
                    yield fit._replace(method="paper"), model
                    yield fit, model
                    if _is_like_size(fit._asdict()) and name in (
                        "manifold",
                        "classical",
                        "projected",
                    ):
                        for count in sorted(set(self.samples) - {TRAINING}):
                            yield fit._replace(samples=count), model

    def _run_fit(self, fit: Fit, model: Model, context: Context) -> tuple[Row, list[Row]]:
        space = SPACES[fit.task]
        context = replace(context, seed=fit.seed, checkpoints=None, quiet=True)
        data = paper_dataset(space, fit.samples, TEST, context)
        method: Method = Sgd(epochs=self.epochs) if fit.method == "paper" else Marquardt(self.steps)
        blueprint = Blueprint(model, Setting(space, paper_task=True))
        try:
            predictor, _ = train(blueprint, method, data, context)
        except WorkError:  # It diverged, which is a finding.
            size = blueprint.build().parameter_count
            return dict.fromkeys(FIGURES, math.nan) | {"parameters": size}, []
        measured, repeated = measure(predictor, data), []
        if fit.method == "default" and fit.samples == TRAINING and _is_like_size(fit._asdict()):
            x = y = data.test.x[:REPEATED]
            for step in range(1, self.repeats + 1):
                x, y = predictor(x, torch.empty(len(x), 0)), true_map(space, y)
                repeated.append({"applications": step} | score(space, x, y))
        return {key: measured[key] for key in FIGURES}, repeated


def _is_like_size(row: Row) -> bool:
    sizes = dict(zip(("manifold", "classical"), LIKE_SIZE[row["task"]], strict=True))
    return row["layers"] == sizes.get(row["model"], row["layers"])


def _to_csv(rows: list[Row]) -> str:
    writer = csv.DictWriter(text := io.StringIO(), list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def _from_csv(content: bytes) -> list[Row]:
    return [
        {
            key: cell if key in ("task", "method", "model") else float(cell)
            for key, cell in row.items()
        }
        for row in csv.DictReader(content.decode().splitlines())
    ]
