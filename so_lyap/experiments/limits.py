"""Limits of size, checked before torch is imported, so that a refusal is quick and small."""

import os
from typing import Any

from so_lyap.errors import InputError
from so_lyap.experiments.typed import as_number

# The largest value of a key, or of each entry if it is a list.
MOST = {
    "system.n": 10,
    "n": 10,
    "model.layers": 1000,
    "data.train_samples": 3_000_000,
    "data.test_samples": 3_000_000,
    "model.widths": 1024,
    "widths": 1024,
    "dexp.terms": 50,
    "method.steps": 10_000_000,
    "method.batch": 65_536,
    "method.examples": 2_000_000,
    "method.trials": 100,
    "paper.batch": 65_536,
    "audit.starts": 10_000_000,
    "audit.samples": 1_000_000,
}
# The most entries in a list.
LONGEST = {
    "model.widths": 8,
    "widths": 8,
    "system.bounds": 64,
}
# The most bytes in the file that a key names.
LARGEST_FILE = {"data.path": 2 * 10**9}


def check_limits(values: dict[str, Any], prefix: str = "") -> None:
    for name, value in values.items():
        key = prefix + name
        if isinstance(value, dict):
            check_limits(value, f"{key}.")
            continue
        if key in LARGEST_FILE and _size(str(value)) > LARGEST_FILE[key]:
            raise InputError(
                f"{value} is past the limit of {LARGEST_FILE[key] / 1e9:g} GB. Thin or split it."
            )
        entries = value if isinstance(value, list) else [value]
        if len(entries) > LONGEST.get(key, len(entries)):
            raise InputError(
                f"{key} has {len(entries):,} entries, and the limit is {LONGEST[key]}. Use fewer."
            )
        for entry in entries if key in MOST else ():
            try:
                too_large = as_number(entry) > MOST[key]
            except ValueError:
                continue  # Not a number: its type's check will say so.
            if too_large:
                raise InputError(f"{key}={entry} is past the limit. Use at most {MOST[key]:,}.")


def _size(path: str) -> int:
    return os.path.getsize(path) if os.path.isfile(path) else 0
