"""Limits of size, checked before torch is imported, so that a refusal is quick and small."""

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
    "method.members": 16,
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


def check_limits(values: dict[str, Any], prefix: str = "") -> None:
    for name, value in values.items():
        key = prefix + name
        if isinstance(value, dict):
            check_limits(value, f"{key}.")
            continue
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
