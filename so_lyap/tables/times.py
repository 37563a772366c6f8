"""A table's clock: numbers in some unit, written dates, or columns for year, month and day."""

from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import product

import polars as pl
import torch
from torch import Tensor

from so_lyap.errors import InputError
from so_lyap.tables.columns import find_named, parse_name
from so_lyap.tables.text import Rows
from so_lyap.tables.units import Conventions, unit_size

_USUAL = ("timestamp", "time_stamp", "time", "t", "stamp", "datetime", "date_time", "iso_time")
_CALENDAR = ("year", "month", "day", "hour", "minute", "second")
# 01/02/2024 has two readings, so it is not among these.
_DAYS = ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d %b %Y", "%d-%b-%Y")
_HOURS = (" %H:%M:%S%.f", "", " %H:%M:%S%.f%#z", " %H:%M")


def find_time(names: Sequence[str]) -> list[int]:
    """The columns that hold the time under a usual name; none if there are no such."""
    calendar = [find_named(names, name) for name in _CALENDAR] + [None]
    if len(parts := calendar[: calendar.index(None)]) >= 3:
        return [index for index in parts if index is not None]
    for choice in [("date", "time"), *((name,) for name in _USUAL), ("date",)]:
        found = [index for name in choice if (index := find_named(names, name)) is not None]
        if len(found) == len(choice):
            return found
    return []


class Clock:
    """Reads times as seconds. The first row settles whether they are numbers, and in what unit."""

    def __init__(self, columns: Sequence[int], conventions: Conventions) -> None:
        self.columns, self._conventions = columns, conventions
        self.unit: str | None = None  # "dates" for calendar times, counted from 1970 in UTC

    def read(self, rows: Rows) -> Tensor:
        if not len(rows):
            return torch.empty(0, dtype=torch.float64)
        self.unit = self.unit or self._find_unit(rows)
        if self.unit != "dates":
            return rows.numbers(self.columns)[:, 0] * unit_size("time", self.unit)
        if len(self.columns) < 3:
            text = rows.cells[:, list(self.columns)].select(pl.concat_str(pl.all(), separator=" "))
            return self._dates(text.to_series(), rows)
        parts = rows.numbers(self.columns)
        days = pl.DataFrame(parts[:, :3].long().numpy(), orient="row")
        midnight = self._dates(
            days.select(pl.concat_str(pl.all(), separator="-")).to_series(), rows
        )
        sizes = parts.new_tensor([3600, 60, 1])[: len(self.columns) - 3]
        clock = parts[:, 3:6] @ sizes
        rows.require(clock <= 86_401, "the time of day is over 24 hours", self.columns)
        return midnight + clock

    def moment(self, value: float | str, first: float) -> float:
        """A time that the user typed, in seconds on this clock, which starts at `first`."""
        try:
            if self.unit != "dates" and not isinstance(value, str):
                seconds = value * unit_size("time", self.unit or "s")
                return seconds if seconds >= first else first + value
            text = str(value).removesuffix(".0")
            when = datetime.fromisoformat(f"{text}-01-01" if len(text) == 4 else text)
        except ValueError:
            raise InputError(
                f"{value!r} is no time. Give a year such as 2012, or a date such as 2012-06-30."
            ) from None
        return when.replace(tzinfo=when.tzinfo or UTC).timestamp()

    def _find_unit(self, rows: Rows) -> str:
        first = rows.cells.to_series(self.columns[0]).head(1).cast(pl.Float64, strict=False)[0]
        if len(self.columns) > 1 or first is None:
            return "dates"
        name = rows.names[self.columns[0]]
        # No log lasts 3,000 years, so larger numbers count from 1970 in a smaller unit.
        sizes = [("ns", 1e17), ("us", 1e14), ("ms", 1e11)]
        evident = next((unit for unit, least in sizes if first > least), "s")
        return self._conventions.unit("time", name, parse_name(name).unit) or evident

    def _dates(self, text: pl.Series, rows: Rows) -> Tensor:
        moments = pl.repeat(None, len(text), dtype=pl.Int64, eager=True)
        plain = text.str.replace(r"(\d)T(\d)", "$1 $2")
        for day, hour in product(_DAYS, _HOURS):
            if moments.has_nulls():
                parsed = plain.str.to_datetime(day + hour, time_unit="us", strict=False)
                moments = moments.fill_null(parsed.dt.epoch("us"))
        good = moments.is_not_null() & plain.str.contains(r"^\d{4}|^\d+\W\w+\W\d{4}")
        problem = "the time is no number, and no date written as 2024-01-31 13:45:00"
        rows.require(torch.from_numpy(good.to_numpy(writable=True)), problem, self.columns)
        return torch.from_numpy(moments.to_numpy(writable=True)).double() / 1e6
