"""Tables of states (R, x): an attitude, body rates and any extra states."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from so_lyap.errors import InputError
from so_lyap.tables.columns import describe_missing, find_named, find_set, parse_name
from so_lyap.tables.points import find_points, name_bare_columns
from so_lyap.tables.text import Rows, Table, open_table
from so_lyap.tables.units import Conventions, unit_size


@dataclass(frozen=True)
class States:
    """A batch of rows, with their states in float64 and SI units."""

    rows: Rows
    R: Tensor
    x: Tensor


class StateTable:
    """Yields a table's states batch by batch, once. `description` says how it is read."""

    def __init__(
        self, table: Table, n: int, d: int, conventions: Conventions, state_names: Sequence[str]
    ) -> None:
        name_bare_columns(table, n, True, d, conventions)
        m = n * (n - 1) // 2
        self._table = table
        self._attitude = find_points(table, n, True, conventions)
        rates = _find_rates(table, m, state_names)
        extras = [_find_extra(table, k, state_names) for k in range(m, d)]
        names = [table.names[i] for i in rates]
        stated = [conventions.unit("rate", name, parse_name(name).unit) for name in names]
        known = set(filter(None, stated))
        units = [unit or (min(known) if len(known) == 1 else "rad/s") for unit in stated]
        self._columns = [*rates, *extras]
        sizes = [unit_size("rate", unit) for unit in units] + [1.0] * len(extras)
        self._scale = torch.tensor(sizes, dtype=torch.float64)
        parts = [
            self._attitude.describe(table.names),
            f"body rates = {', '.join(names)} in {', '.join(dict.fromkeys(units))}",
        ]
        if extras:
            parts.append(f"extra states = {', '.join(table.names[i] for i in extras)}")
        self.description = f"{table.source} ({table.layout}) is read as: {'; '.join(parts)}."

    def __iter__(self) -> Iterator[States]:
        for rows in self._table:
            yield States(rows, self._attitude.read(rows), rows.numbers(self._columns) * self._scale)


@contextmanager
def open_states(
    source: str | Path | Sequence[str],
    n: int,
    d: int,
    conventions: Conventions | None = None,
    state_names: Sequence[str] = (),
) -> Iterator[StateTable]:
    """Opens a file, standard input for "-", or one state given as a list of `name=value`.

    `state_names` are further names for the d entries of x.
    """
    with open_table(source) as table:
        yield StateTable(table, n, d, conventions or Conventions(), state_names)


def _find_rates(table: Table, m: int, state_names: Sequence[str]) -> Sequence[int]:
    numbers = [str(k + 1) for k in range(m)]
    wanted: list[tuple[str, Sequence[str]]] = [("rate", numbers), ("state", numbers)]
    spellings = [[f"x{number}" for number in numbers]]
    if m == 3:
        mavlink = ("mavlink", ["roll", "pitch", "yaw"])
        wanted = [("rate", "xyz"), *wanted, mavlink, ("aircraft", "pqr")]
        spellings.insert(0, ["wx", "wy", "wz"])
    if m == 1:
        wanted += [("rate", "z"), ("rate", "x"), ("rate", "y"), ("speed", [""])]
        spellings.insert(0, ["wz"])
    if found := find_set(table.names, wanted):
        return found.indices
    own = [i for name in state_names[:m] if (i := find_named(table.names, name)) is not None]
    if len(own) < m:
        missing = describe_missing(table.names, spellings)
        raise InputError(f"{table.source} holds no body rates: {missing}")
    return own


def _find_extra(table: Table, k: int, state_names: Sequence[str]) -> int:
    choices = list(dict.fromkeys([f"x{k + 1}", *state_names[k : k + 1]]))
    for name in choices:
        if (index := find_named(table.names, name)) is not None:
            return index
    raise InputError(
        f"{table.source} has no column {' or '.join(choices)}. The system has states beyond its "
        "body rates, and each needs a column."
    )
