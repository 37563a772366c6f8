"""`key=value` words, in Hydra's grammar wherever that can read them."""

import itertools
import math
import os
from collections.abc import Sequence
from typing import Any

lazy from hydra.core.override_parser.overrides_parser import OverridesParser
lazy from hydra.errors import HydraException

from so_lyap.errors import InputError
from so_lyap.experiments.yaml_text import read_yaml

MOST_JOBS = 1000
ALIASES = {"hydra.run.dir": "out", "hydra.sweep.dir": "out"}


def parse_overrides(words: Sequence[str], *, sweep: bool = False) -> dict[str, list[Any]]:
    """Each key's values: one, or in a sweep several. A later word replaces an earlier one."""
    values = {}
    for word in words:
        key, equals, text = word.partition("=")
        key = key.lstrip("+").strip()
        if not (equals and key):
            raise InputError(
                f"'{word}' is not an override. Write key=value, as in system=pendulum_so3, and "
                "put quotes around one that has spaces."
            )
        key = ALIASES.get(key, key)
        values[key] = _values(key, text, sweep)
    if math.prod(map(len, values.values())) > MOST_JOBS:
        raise InputError(f"A sweep has at most {MOST_JOBS:,} jobs. Sweep fewer values.")
    return values


def combinations(values: dict[str, list[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(values, row, strict=True)) for row in itertools.product(*values.values())]


def _values(key: str, text: str, sweep: bool) -> list[Any]:
    quoted = text.startswith(("'", '"'))
    if not quoted and (key == "out" or _names_a_file(text)):
        return [text]
    try:
        override = OverridesParser.create().parse_override(f"key={text}")
    except HydraException:
        # Hydra's grammar has no place for non-ASCII letters, or for `=` inside a value.
        if text.startswith("["):
            try:
                return [read_yaml(text)]
            except InputError:
                raise InputError(f"{key}={text} is not a list. Write it as [a,b,c].") from None
        return list(text.split(",")) if sweep else [text]
    if not override.is_sweep_override():
        value = override.value()
        # A name such as 007 must stay as typed; a key of a numeric type converts it later.
        return [text if type(value) in (int, float) and str(value) != text else value]
    if not sweep:
        return [text]
    if not (override.is_range_sweep() or override.is_choice_sweep()):
        raise InputError(f"{key}={text} cannot be swept. List the values, or use range(a,b,step).")
    items = list(itertools.islice(override.sweep_string_iterator(), MOST_JOBS + 1))
    if not items:
        raise InputError(f"{key}={text} holds no values. Give it at least one.")
    return [OverridesParser.create().parse_override(f"key={item}").value() for item in items]


def _names_a_file(text: str) -> bool:
    """Whether this is a path, or a `path:function`, whose commas therefore separate nothing."""
    paths = (text, text.rpartition(":")[0])
    return "." in text and any(os.path.isfile(os.path.expanduser(path)) for path in paths)
