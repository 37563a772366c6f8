"""The choices in `conf/`: their names, their descriptions, and their composition by Hydra."""

import difflib
from collections.abc import Iterable
from functools import cache
from importlib.resources import files
from typing import Any, cast

lazy import hydra
lazy import yaml
lazy from hydra.core.config_store import ConfigStore
lazy from omegaconf import OmegaConf

from so_lyap.errors import InputError
from so_lyap.experiments.registry import KINDS

PACKAGE = "so_lyap.conf"


def nearest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the most similar of `known`; `lrr` finds `method.lr` too."""

    def likeness(name: str) -> float:
        forms = (name.casefold(), name.casefold().rpartition(".")[2])
        return max(difflib.SequenceMatcher(None, word.casefold(), form).ratio() for form in forms)

    best = max(known, key=likeness, default=None)
    return f"Did you mean {best}?" if best else ""


@cache
def _texts(folder: str) -> dict[str, str]:
    directory = files(PACKAGE) / folder
    return {
        file.name.removesuffix(".yaml"): file.read_text(encoding="utf-8")
        for file in sorted(directory.iterdir() if directory.is_dir() else [], key=str)
        if file.name.endswith(".yaml")
    }


@cache
def _used_kinds(folder: str) -> set[str]:
    texts = _texts(folder)
    return {*texts, *((yaml.safe_load(text) or {}).get("kind", "") for text in texts.values())}


def _bare_kinds(folder: str) -> list[str]:
    """Registered classes that no YAML file mentions. Each is a choice with its own defaults."""
    return [kind for kind in KINDS.get(folder, {}) if kind not in _used_kinds(folder)]


def choices(folder: str) -> dict[str, str]:
    """Each choice in a folder of `conf/`, with the comment that opens its file."""
    described = {
        name: text.partition("\n")[0].removeprefix("#").strip() if text.startswith("#") else ""
        for name, text in _texts(folder).items()
    }
    return described | dict.fromkeys(_bare_kinds(folder), "")


def require_choice(group: str, folder: str, name: object) -> str:
    known = choices(folder)
    if not isinstance(name, str) or name not in known:
        listing = f"The choices are: {', '.join(known)}." if known else "There are none here."
        raise InputError(f"There is no {group} named {name}. {nearest(str(name), known)} {listing}")
    return name


@cache
def outline(family: str, name: str) -> tuple[str, dict[str, tuple[str, str | None]]]:
    """An experiment's kind, and for each of its groups the folder and the default choice."""
    if name not in _texts(family):
        return name, {}
    content = yaml.safe_load(_texts(family)[name])
    groups = {}
    for entry in content.get("defaults", []):
        for key, default in entry.items() if isinstance(entry, dict) else ():
            folder, _, group = key.lstrip("/").partition("@")
            groups[group or folder] = (folder, default)
    return content["kind"], groups


@cache
def compose(*overrides: str) -> dict[str, Any]:
    """Hydra's composition of group choices, as plain data that callers must not change."""
    for folder in KINDS:
        for kind in _bare_kinds(folder):
            ConfigStore.instance().store(group=folder, name=kind, node={"kind": kind})
    with hydra.initialize_config_module(PACKAGE, version_base="1.3"):
        config = hydra.compose("config", list(overrides))
    return cast(dict[str, Any], OmegaConf.to_container(config, resolve=True))


def folders() -> dict[str, list[str]]:
    """Each folder of choices, with the experiments that use it."""
    users: dict[str, list[str]] = {"experiment": []}
    for name in choices("experiment"):
        kind, groups = outline("experiment", name)
        for folder in [*(folder for folder, _ in groups.values()), f"preset/{kind}"]:
            users.setdefault(folder, []).append(name)
    return users | {"reproduction": []}
