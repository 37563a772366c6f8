"""`so_lyap.load`: a finished run's folder in, the thing it learned out."""

import os
from pkgutil import resolve_name
from typing import Any

from so_lyap.errors import InputError
from so_lyap.runs.folder import RunFolder

# For each kind of run, a function of its RunFolder.
LOADERS = {
    "resnet": "so_lyap.runs.resnet:load_predictor",
    "roa": "so_lyap.runs.roa:load_region",
}


def load(path: str | os.PathLike[str]) -> Any:
    """The `Region` of a region-of-attraction run, or the trained model of a ResNet run."""
    folder = RunFolder.open(path)
    if folder.kind not in LOADERS:
        raise InputError(
            f"{path} is a {folder.kind} folder, which holds no single region or model. "
            "Load one of the run folders inside it."
        )
    return resolve_name(LOADERS[folder.kind])(folder)
