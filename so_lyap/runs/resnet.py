"""What a ResNet run stores: its samples, and its network as a description with weights."""

from dataclasses import asdict, dataclass
from typing import Any

from so_lyap.resnet.fitting import Blueprint
from so_lyap.resnet.models import MODELS, Setting
from so_lyap.resnet.predictor import Predictor
from so_lyap.resnet.samples import Dataset, Samples
from so_lyap.resnet.spaces import Rotations, Sphere
from so_lyap.runs.folder import RunFolder

SOURCE = "source.json"
DATA = "data.pt"
MODEL = "model.json"
WEIGHTS = "weights.pt"
HISTORY = "history.json"


@dataclass(frozen=True)
class Source:
    """How the user's table was read and turned into samples."""

    notes: list[str]
    point_names: list[str]
    geographic: bool
    conventions: dict[str, Any]
    time: list[str]
    track: list[str]
    context: list[str]
    horizon: float | None
    lags: list[float]
    longest_gap: float


def pack_dataset(data: Dataset) -> dict[str, Any]:
    return {"train": vars(data.train), "fitted": data.fitted, "test": vars(data.test)}


def load_dataset(folder: RunFolder) -> Dataset:
    return folder.read(
        DATA,
        lambda data: Dataset(Samples(**data["train"]), data["fitted"], Samples(**data["test"])),
    )


def load_source(folder: RunFolder) -> Source | None:
    """None for the paper's tasks."""
    return folder.read(SOURCE, lambda source: source and Source(**source))


def save_predictor(folder: RunFolder, blueprint: Blueprint, predictor: Predictor) -> None:
    setting = blueprint.setting
    description = {
        "kind": blueprint.model.kind,
        "model": asdict(blueprint.model),
        "n": setting.space.n,
        "rotation": setting.space.is_rotation,
        "features": setting.features,
        "paper_task": setting.paper_task,
        "lags": blueprint.lags,
        "columns": blueprint.columns,
    }
    folder.write(MODEL, description)
    folder.write(WEIGHTS, dict(predictor.state_dict()))


def load_predictor(folder: RunFolder) -> Predictor:
    def build(stored: dict[str, Any]) -> Predictor:
        space = (Rotations if stored["rotation"] else Sphere)(stored["n"])
        setting = Setting(space, stored["features"], stored["paper_task"])
        model = MODELS[stored["kind"]](**stored["model"])
        return Blueprint(model, setting, tuple(stored["lags"]), tuple(stored["columns"])).build()

    predictor = folder.read(MODEL, build)
    folder.read(WEIGHTS, predictor.load_state_dict)
    return predictor
