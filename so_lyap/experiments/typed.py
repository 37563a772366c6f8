"""Plain config data into dataclasses, checked against their annotations, and back.

OmegaConf's own typed configs take neither `Literal` nor a union with a list, and let NaN through.
"""

import dataclasses
import math
import typing
from collections.abc import Sequence
from pathlib import Path
from types import NoneType
from typing import Any, Literal, TypeAliasType, Union, get_args, get_origin

from so_lyap.errors import InputError

REQUIRED = "???"
TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
NOUNS = {bool: "true or false", int: "a whole number", float: "a finite number", NoneType: "null"}


def field_types(cls: type) -> dict[str, Any]:
    hints = typing.get_type_hints(cls)
    return {field.name: hints[field.name] for field in dataclasses.fields(cls) if field.init}


def defaults(cls: type) -> dict[str, Any]:
    """Every key of a dataclass, with its default as plain data."""
    types, values = field_types(cls), dict[str, Any]()
    for field in dataclasses.fields(cls):
        if not field.init:
            continue
        if field.default is not dataclasses.MISSING:
            values[field.name] = plain(field.default)
        elif field.default_factory is not dataclasses.MISSING:
            values[field.name] = plain(field.default_factory())
        else:
            nested = dataclasses.is_dataclass(types[field.name])
            values[field.name] = defaults(types[field.name]) if nested else REQUIRED
    return values


def plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value) if field.init]
        return {name: plain(getattr(value, name)) for name in names}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return str(value) if isinstance(value, Path) else value


def build(cls: type, values: dict[str, Any], prefix: str = "", /, **ready: Any) -> Any:
    """An instance of `cls`. Fields in `ready` are taken as they are."""
    return cls(
        **ready,
        **{
            name: convert(prefix + name, values[name], hint)
            for name, hint in field_types(cls).items()
            if name in values and name not in ready
        },
    )


def convert(key: str, value: Any, hint: Any) -> Any:
    if value == REQUIRED:
        raise InputError(f"{key} is missing, and has no default. Give it as {_describe(hint)}.")
    try:
        return _convert(key, value, hint)
    except InputError:
        raise
    except TypeError, ValueError, KeyError, OverflowError:
        commas = isinstance(value, str) and "," in value
        advice = " Decimals take a point, a list takes brackets, and a sweep needs -m." * commas
        raise InputError(f"{key} must be {_describe(hint)}, not {show(value)}.{advice}") from None


def show(value: Any) -> str:
    """A value as it is written in an override."""
    if isinstance(value, list | tuple):
        return f"[{','.join(map(show, value))}]"
    return {None: "null", True: "true", False: "false"}[value] if _is_flag(value) else str(value)


def _is_flag(value: Any) -> bool:
    return value is None or isinstance(value, bool)


def _convert(key: str, value: Any, hint: Any) -> Any:
    origin, arguments = get_origin(hint) or hint, get_args(hint)
    if isinstance(hint, TypeAliasType):
        return _convert(key, value, hint.__value__)
    if origin is Union:
        for option in arguments:
            try:
                return _convert(key, value, option)
            except InputError:
                raise
            except TypeError, ValueError, KeyError:
                continue
    elif origin is Literal:
        return {show(option).casefold(): option for option in arguments}[show(value).casefold()]
    elif hint is Any or (hint is NoneType and value is None):
        return value
    elif dataclasses.is_dataclass(hint) and isinstance(value, dict):
        return build(typing.cast(type, hint), value, f"{key}.")
    elif origin in (list, tuple, Sequence) and isinstance(value, list):
        fixed = origin is tuple and Ellipsis not in arguments
        hints = arguments if fixed else arguments[:1] * len(value)
        items = [_convert(key, item, each) for item, each in zip(value, hints, strict=True)]
        return items if origin is list else tuple(items)
    elif hint is bool:
        return TRUTH[show(value).casefold()]
    elif _is_flag(value) or isinstance(value, list | dict):
        pass
    elif hint in (str, Path):
        return hint(str(value))
    elif hint in (int, float):
        number = as_number(value)
        if math.isfinite(number) and (hint is float or number == int(number)):
            return hint(number)
    raise TypeError(key)


def as_number(value: Any) -> float:
    """Reads text too, with a typographic minus; whole numbers stay exact."""
    text = str(value).replace("−", "-")
    return int(text) if text.isdecimal() else float(text)


def _describe(hint: Any) -> str:
    origin, arguments = get_origin(hint) or hint, get_args(hint)
    if isinstance(hint, TypeAliasType):
        return _describe(hint.__value__)
    if origin is Union:
        return ", or ".join(map(_describe, arguments))
    if origin is Literal:
        return f"one of {', '.join(map(show, arguments))}"
    if origin in (list, tuple, Sequence):
        count = f" of {len(arguments)}" if origin is tuple and Ellipsis not in arguments else ""
        return f"a list{count} (each {_describe(arguments[0])})"
    if dataclasses.is_dataclass(hint):
        return f"given by its keys ({', '.join(field_types(typing.cast(type, hint)))})"
    return NOUNS.get(hint, "text")
