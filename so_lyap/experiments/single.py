"""`train` without -m, and `reproduce`: refuse what is wrong, and only then make a folder."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from so_lyap.errors import InputError
from so_lyap.experiments.config import Config, resolve
from so_lyap.experiments.jobs import Job, claiming, finish
from so_lyap.experiments.recipe import Recipe
from so_lyap.runs.folder import require_empty


def take_out(values: dict[str, list[Any]]) -> Path | None:
    """Removes `out` from parsed overrides, and checks that a run can go there."""
    if "out" not in values:
        return None
    [text, *others] = values.pop("out")
    if others or text == "":
        raise InputError("out must name one folder. Leave it out to get a new one under outputs/.")
    require_empty(path := Path(text).expanduser())
    return path


def ignored_keys(recipe: Recipe, given: Iterable[str]) -> dict[str, str]:
    return {
        key: f"{key} has no effect: {reason}. Leave it out."
        for ignored, reason in recipe.ignored().items()
        for key in given
        if key == ignored or key.startswith(f"{ignored}.")
    }


def checked(family: str, settings: dict[str, Any]) -> tuple[Config, Recipe]:
    for key in settings:
        if key.startswith("hydra"):
            raise InputError(f"{key} has no effect on a single run. Add -m, or leave it out.")
    config, unused = resolve(family, settings)
    for message in unused.values():
        raise InputError(message)
    recipe = config.recipe()
    for message in ignored_keys(recipe, settings).values():
        raise InputError(message)
    return config, recipe


def run_single(family: str, values: dict[str, list[Any]], command: Sequence[str]) -> list[str]:
    out = take_out(values)
    job = Job.prepare(*checked(family, {key: value for key, [value] in values.items()}))
    with claiming(out, job.label) as path:
        folder = job.store(path, command)
    return finish(folder)
