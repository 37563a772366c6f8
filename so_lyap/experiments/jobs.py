"""One job from start to end: check it, store what it needs, then work from its folder alone."""

import os
import platform
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

lazy import torch

from so_lyap import __version__
from so_lyap.errors import InputError
from so_lyap.experiments.config import Config
from so_lyap.experiments.recipe import Recipe
from so_lyap.runs.checkpoints import FolderCheckpoints
from so_lyap.runs.folder import FORMAT, MANIFEST, PARTIAL, RESULT, RunFolder, new_path
lazy from so_lyap.context import Context, keep_freed_memory

CONFIG = "config.yaml"
FOLLOW_UP = "follow-up-pending"


@dataclass(frozen=True)
class Job:
    """A checked config, with the files that its work needs."""

    config: Config
    files: dict[str, Any]

    @classmethod
    def prepare(cls, config: Config, recipe: Recipe) -> Job:
        pick_device(config.values["device"])
        return cls(config.normalised(recipe), recipe.prepare())

    @property
    def label(self) -> str:
        name = self.config.names.get("system") or self.config.values[self.config.family]
        return "".join(letter if letter.isalnum() else "_" for letter in name)[:40]

    def store(self, path: Path, command: Sequence[str], threads: int | None = None) -> RunFolder:
        manifest = {
            "kind": self.config.kind,
            "family": self.config.family,
            "folders": self.config.folders,
            "command": shlex.join(command),
            "versions": versions(),
            # Sums are split between threads, so their number is part of what fixes the result.
            "threads": threads or torch.get_num_threads(),
        }
        return RunFolder.create(path, manifest, {CONFIG: self.config.values} | self.files)


def versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("torch", "numpy", "numba", "hydra-core")}
    return {"so-lyap": __version__, "python": platform.python_version()} | libraries


def pick_device(name: str) -> str:
    if name == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    present = ["cpu", *(["cuda", *gpus] if gpus else [])]
    if name not in present:
        raise InputError(f"device={name} is not here. Use one of: auto, {', '.join(present)}.")
    return name


@contextmanager
def claiming(out: Path | None, label: str) -> Iterator[Path]:
    """The path for a new run: `out`, or else a new folder under outputs/."""
    try:
        yield out or new_path(label)
    except (PermissionError, NotADirectoryError, FileExistsError, FileNotFoundError) as error:
        raise InputError(
            f"Cannot write to {out or 'outputs'}: {error.strerror}. Name another folder with out=."
        ) from None


def stored_recipe(folder: RunFolder) -> tuple[Recipe, dict[str, Any]]:
    """The recipe that a folder's config describes, and that config."""
    place = folder.read(MANIFEST, lambda data: (data["family"], data["kind"], data["folders"]))
    return folder.read(CONFIG, lambda values: (Config(*place, values).recipe(), values))


def finish(folder: RunFolder, *, quiet: bool = False, wait: bool = False) -> list[str]:
    """Does whatever is left of a stored job, and returns its closing lines."""
    recipe, values = stored_recipe(folder)
    checkpoints = FolderCheckpoints(folder)
    torch.set_num_threads(folder.read(MANIFEST, lambda manifest: max(1, int(manifest["threads"]))))
    device = pick_device(values["device"])
    keep_freed_memory()
    with resumable(folder):
        with folder.locked(wait=wait):
            for leftover in folder.path.glob(f"{PARTIAL}*"):
                leftover.unlink()
            if not folder.has(RESULT):
                result = recipe.run(folder, Context(values["seed"], device, checkpoints, quiet))
                result = {"format": FORMAT} | result | {"seconds": round(checkpoints.seconds, 1)}
                recipe.draw(folder, result)
                folder.write(FOLLOW_UP, "")
                folder.write(RESULT, result | {"seconds": round(checkpoints.seconds, 1)})
            checkpoints.clear()
        if folder.has(FOLLOW_UP):
            recipe.follow_up(folder, Context(values["seed"], device, quiet=quiet))
            (folder.path / FOLLOW_UP).unlink(missing_ok=True)
    return [*recipe.summary(folder, folder.read(RESULT, dict)), f"Files: {folder.path}"]


def is_finished(folder: RunFolder) -> bool:
    return folder.has(RESULT) and not folder.has(FOLLOW_UP)


@contextmanager
def resumable(folder: RunFolder) -> Iterator[None]:
    """Adds the way to go on to an interruption or a failure of the machine."""
    try:
        yield
    except (KeyboardInterrupt, OSError, MemoryError) as error:
        error.__notes__ = [f"To finish: so-lyap resume {shlex.quote(os.fspath(folder.path))}"]
        raise
