"""From overrides to a checked recipe: choices, then their files, the preset, and the overrides."""

import copy
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

from so_lyap.errors import InputError
from so_lyap.experiments import catalog, typed
from so_lyap.experiments.limits import check_limits
from so_lyap.experiments.recipe import Recipe
from so_lyap.experiments.registry import KINDS
from so_lyap.experiments.system_file import is_file_choice, read_system_file

GROUPS = {folder.partition("/")[0] for folder in KINDS}
LABELS = ("name", "kind")


@dataclass(frozen=True)
class Config:
    """Plain data that rebuilds a recipe. `family` and `folders` are keys of the registry."""

    family: str
    kind: str
    folders: dict[str, str]
    values: dict[str, Any]

    def recipe(self) -> Recipe:
        cls = _registered(self.family, self.kind)
        ready: dict[str, Any] = {}
        for group, folder in self.folders.items():
            values = self.values[group]
            ready[group] = values and typed.build(
                _registered(folder, values["kind"]), values, f"{group}."
            )
        if "names" in typed.field_types(cls):
            ready["names"] = self.names
        return typed.build(cls, self.values, **ready)

    @property
    def names(self) -> dict[str, str]:
        return {group: self.values[group]["name"] for group in self.folders if self.values[group]}

    def normalised(self, recipe: Recipe) -> Config:
        """The same, with every value in its field's type."""
        fields = typed.plain(recipe)
        fields.pop("names", None)
        return Config(self.family, self.kind, self.folders, _merged(self.values, fields))


def resolve(family: str, settings: dict[str, Any]) -> tuple[Config, dict[str, str]]:
    """The config of one job, and for each of the keys that it has no place for, a message."""
    settings = dict(settings)
    name = catalog.require_choice(family, family, settings.pop(family, "roa"))
    kind, groups = catalog.outline(family, name)
    preset = settings.pop("preset", None)
    check_limits(settings)

    system_name, from_file = None, dict[str, Any]()
    if "system" in groups and is_file_choice(source := settings.get("system", "")):
        system_name, settings["system"], from_file = read_system_file(source)
        check_limits(from_file, "system.")
    chosen = {
        group: catalog.require_choice(group, folder, settings[group])
        if group in settings
        else default
        for group, (folder, default) in groups.items()
    }
    if preset is not None:
        catalog.require_choice("preset", f"preset/{kind}", preset)
    cls = _registered(family, kind)
    chosen = cls.choose(chosen, set(settings))

    selection = [f"+{family}@_global_={name}"]
    for group, (folder, default) in groups.items():
        if chosen[group] != default:
            slot = folder if folder == group else f"{folder}@{group}"
            selection.append(f"{slot}={chosen[group]}" if chosen[group] else f"~{slot}")
    if preset is not None:
        selection.append(f"+preset/{kind}@preset={preset}")
    composed = copy.deepcopy(catalog.compose(*selection))
    budgets = composed.pop("preset", None) or {}
    del composed["kind"]

    common = {key: composed.pop(key) for key in ("seed", "device")}
    values = {family: name, "preset": preset} | common | typed.defaults(cls)
    values.pop("names", None)
    for group, (folder, _) in groups.items():
        own, budget = composed.pop(group, None), budgets.pop(group, {}).get(chosen[group], {})
        values[group] = own and (
            {"name": chosen[group], "kind": own["kind"]}
            | _merged(_merged(typed.defaults(_registered(folder, own["kind"])), own), budget)
        )
    values = _merged(_merged(values, composed), budgets)
    if system_name:
        _apply_file(values["system"], from_file, source)
        values["system"]["name"] = system_name

    config = Config(family, kind, {group: folder for group, (folder, _) in groups.items()}, values)
    unused = {
        key: _no_place(key, config)
        for key, value in settings.items()
        if not (chosen[key] if key in groups else _assign(values, key, value, config))
    }
    check_limits(values)
    values["seed"] = typed.convert("seed", values["seed"], int)
    values["device"] = typed.convert("device", values["device"], str)
    return config, unused


def keys(config: Config) -> list[str]:
    """Every key that an override may set."""

    def walk(values: dict[str, Any], prefix: str) -> list[str]:
        found = []
        for name, value in values.items():
            if not (name in LABELS and prefix[:-1] in config.folders):
                found.append(prefix + name)
                found += walk(value, f"{prefix}{name}.") if isinstance(value, dict) else []
        return found

    return [*walk(config.values, ""), "out"]


def _registered(folder: str, kind: str) -> Any:
    return resolve_name(KINDS[folder][kind])


def _merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    return base | {
        key: _merged(base[key], value)
        if isinstance(value, dict) and isinstance(base.get(key), dict)
        else value
        for key, value in changes.items()
    }


def _apply_file(system: dict[str, Any], settings: dict[str, Any], source: str) -> None:
    known = {key.lower(): key for key in system if key not in LABELS}
    for key, value in settings.items():
        if key not in known:
            raise InputError(
                f"{source} sets {key}, which is not a key of a {system['kind']} system. "
                f"{catalog.nearest(key, [*known.values(), *LABELS])} "
                f"Its keys are: {', '.join(known.values())}."
            )
        system[known[key]] = value


def _assign(values: dict[str, Any], key: str, value: Any, config: Config) -> bool:
    """Sets a key, or an entry of a list such as `system.inertia.2`, if the config has it."""
    path = key.split(".")
    if ".".join(part for part in path if not part.isdecimal()) not in keys(config):
        return False
    place: Any = values
    for depth, part in enumerate(path, 1):
        step: Any = int(part) if isinstance(place, list) and part.isdecimal() else part
        inside = range(len(place)) if isinstance(place, list) else place
        if not isinstance(place, list | dict) or step not in inside:
            return False
        if depth < len(path):
            place = place[step]
    if isinstance(place[step], dict) and value is not None:
        raise InputError(f"{key} has keys of its own. Set one of: {', '.join(place[step])}.")
    place[step] = copy.deepcopy(value)
    return True


def _no_place(key: str, config: Config) -> str:
    group = key.partition(".")[0]
    names = {config.family: config.values[config.family]} | config.names
    if group in GROUPS - config.names.keys() - {config.family}:
        setting = " ".join(f"{group}={name}" for group, name in names.items() if group != "system")
        return f"{key} has no effect with {setting}. Leave it out."
    known = keys(config)
    siblings = [name.partition(".")[2] for name in known if name.startswith(f"{group}.")]
    owner = f"{group}={names[group]}" if group in names else group
    listing = f" The keys of {owner} are: {', '.join(siblings)}." if siblings else ""
    return f"Unknown key {key}. {catalog.nearest(key, known)}{listing}"
