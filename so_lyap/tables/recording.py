"""Tables of points on a manifold, with their next points, times, tracks and other columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl
import torch
from torch import Tensor

from so_lyap.errors import InputError
from so_lyap.tables.columns import find_named
from so_lyap.tables.points import find_points, name_bare_columns
from so_lyap.tables.text import Table, open_table
from so_lyap.tables.times import Clock, find_time
from so_lyap.tables.units import Conventions

MAX_BYTES = 2 * 10**9
MAX_ROWS = 3_000_000


@dataclass(frozen=True)
class Request:
    """What to read. With `timed`, a time is needed; `time` and `track` default to usual names."""

    n: int
    rotation: bool
    paired: bool = False
    timed: bool = False
    time: Sequence[str] = ()
    track: Sequence[str] = ()
    context: Sequence[str] = ()


class PointTable:
    """The columns of an open table that answer a request."""

    def __init__(self, table: Table, request: Request, conventions: Conventions) -> None:
        n, rotation = request.n, request.rotation
        name_bare_columns(table, n, rotation, 0, conventions)
        self.table = table
        self.points = find_points(table, n, rotation, conventions)
        self.later = None
        if request.paired:
            try:
                self.later = find_points(table, n, rotation, conventions, later=True)
            except InputError as error:
                raise InputError(f"{error} For a time series, set data.horizon.") from None
        self.context = self._named(request.context, "context")
        self.track = self._named(request.track, "track") or [
            i for name in ("track", "track_id") if (i := find_named(table.names, name)) is not None
        ]
        time = self._named(request.time, "time")
        if request.timed and not (time := time or find_time(table.names)):
            raise InputError(
                f"{table.source} has no column called time, t or timestamp. Name the one that "
                f"holds the time with data.time. Its columns are: {', '.join(table.names)}."
            )
        self.clock = Clock(time, conventions) if time else None

    def describe(self) -> str:
        """How the table is read. The time's unit is known once a row has been."""
        names = self.table.names
        parts = [self.points.describe(names)]
        if self.later:
            parts.append(f"next {self.later.describe(names)}")
        if self.clock:
            parts.append(f"time = {', '.join(names[i] for i in self.clock.columns)}")
            parts[-1] += f" in {self.clock.unit}".replace("in dates", "as dates")
        for role, columns in (("track", self.track), ("context", self.context)):
            if columns:
                parts.append(f"{role} = {', '.join(names[i] for i in columns)}")
        return f"{self.table.source} ({self.table.layout}) is read as: {'; '.join(parts)}."

    def _named(self, wanted: Sequence[str], role: str) -> list[int]:
        names, found = self.table.names, []
        for name in wanted:
            if (index := find_named(names, name)) is None:
                raise InputError(
                    f"{self.table.source} has no column {name!r}, which data.{role} names. "
                    f"Its columns are: {', '.join(names)}."
                )
            found.append(index)
        return found


@dataclass(frozen=True)
class Recording:
    """A whole table, row by row. What was not asked for is empty."""

    columns: PointTable
    points: Tensor
    later: Tensor
    context: Tensor
    times: Tensor
    tracks: Tensor  # numbered by first appearance


def read_recording(path: str | Path, request: Request, conventions: Conventions) -> Recording:
    too_large = f"{path} is over the limit of {MAX_ROWS:,} rows and 2 GB. Thin or split it."
    if Path(path).is_file() and Path(path).stat().st_size > MAX_BYTES:
        raise InputError(too_large)
    batches, labels = [], []
    with open_table(path) as table:
        columns = PointTable(table, request, conventions)
        for rows in table:
            if rows.first + len(rows) > MAX_ROWS:
                raise InputError(too_large)
            points = columns.points.read(rows)
            later = columns.later.read(rows) if columns.later else points[:0]
            times = columns.clock.read(rows) if columns.clock else points.new_empty(0)
            batches.append((points, later, rows.numbers(columns.context), times))
            if columns.track:
                cells = rows.cells[:, columns.track]
                label = pl.concat_str(pl.all(), separator="\x1f")
                labels.append(cells.select(label=label.str.normalize("NFKC").str.to_lowercase()))
    points, later, context, times = map(torch.cat, zip(*batches, strict=True))
    tracks = torch.zeros(len(points), dtype=torch.long)
    if labels:
        first_row = pl.col("index").min().over("label")
        numbers = pl.concat(labels).with_row_index().select(first_row.rank("dense")).to_series()
        tracks = torch.from_numpy(numbers.cast(pl.Int64).to_numpy(writable=True)) - 1
    return Recording(columns, points, later, context, times, tracks)
