"""Writes a user's rows back, with further columns, as plain CSV."""

import io
import shutil
import tempfile
from collections.abc import Mapping
from typing import Self, TextIO

import polars as pl
from torch import Tensor

from so_lyap.tables.text import Rows


class CsvOutput:
    """Collects batches on disk, and prints them at the end: a refused table prints nothing."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __enter__(self) -> Self:
        self._spool = tempfile.TemporaryFile()
        self._started = False
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        self._spool.seek(0)
        with io.TextIOWrapper(self._spool, encoding="utf-8", newline="") as text:
            if error is None:
                shutil.copyfileobj(text, self._stream, 1 << 20)

    def write(self, rows: Rows, added: Mapping[str, Tensor | pl.Series]) -> None:
        """Adds a column for each name. NaN becomes an empty cell."""
        if not self._started:
            self._started = True
            header = pl.DataFrame([_header(rows.names, list(added))], orient="row")
            self._append(pl.DataFrame([_as_text(name) for name in header]))
        columns = [
            values.alias(f"added {name}")
            if isinstance(values, pl.Series)
            else pl.Series(f"added {name}", values.detach().cpu().numpy(), nan_to_null=True)
            for name, values in added.items()
        ]
        self._append(pl.DataFrame([*map(_as_text, rows.cells), *columns]))

    def _append(self, frame: pl.DataFrame) -> None:
        self._spool.write(frame.write_csv(include_header=False).encode())


def _header(names: tuple[str, ...], added: list[str]) -> list[str]:
    """An input column that has an added column's name keeps its data, as `name_input`."""
    taken = {name.casefold() for name in added}
    header = []
    for name in names:
        while name.casefold() in taken:
            name += "_input"
        header.append(name)
    return header + added


def _as_text(cells: pl.Series) -> pl.Series:
    """Puts an apostrophe before what a spreadsheet would run as a formula."""
    if not cells.cast(pl.Float64, strict=False).has_nulls():
        return cells
    formula = cells.str.contains(r"^([=@]|[-+].)") & cells.cast(pl.Float64, strict=False).is_null()
    return ("'" + cells).zip_with(formula, cells).replace("", None).alias(cells.name)
