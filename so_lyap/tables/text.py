"""Streams a delimited text file as batches of cells, each row with its line number."""

import csv
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from io import StringIO
from itertools import chain
from pathlib import Path
from typing import NoReturn, TextIO

import polars as pl
import torch
from torch import Tensor

from so_lyap.errors import InputError
from so_lyap.tables.header import COMMENT, SEPARATORS, find_header

MAX_LINE = 1_000_000  # characters
MAX_COLUMNS = 5_000
HEADER_WITHIN = 300  # lines
_BLOCK = 1 << 22  # characters read at a time

_SUMMARIES = ("total", "totals", "total:", "grand total", "sum")
_COMMA_NUMBER = r"^[-+−]?\d*,\d+([eE][-+]?\d+)?$"
_THOUSANDS = r"^[-+−]?[1-9]\d{0,2}[.,]\d{3}$"


@dataclass(frozen=True)
class Rows:
    """A batch of rows as text. `cells` has a column for each of `names`, by position."""

    source: str
    names: tuple[str, ...]
    cells: pl.DataFrame
    lines: pl.Series
    first: int  # how many rows came before
    doubtful: pl.DataFrame | None = None  # cells such as 1.234 in a file with decimal commas

    def __len__(self) -> int:
        return len(self.lines)

    def refuse(self, row: int, problem: str) -> NoReturn:
        raise InputError(
            f"{self.source}, row {self.first + row + 1} (line {self.lines[row]}): {problem}"
        )

    def require(self, good: Tensor, problem: str, shown: Sequence[int]) -> None:
        """Refuses the first row that is not `good`, showing its cells in the columns `shown`."""
        if not good.all():
            row = int((~good).nonzero()[0, 0])
            cells = ", ".join(f"{self.names[i]}={self.cells[row, i][:40]}" for i in shown[:9])
            self.refuse(row, f"{problem} ({cells}).")

    def numbers(self, columns: Sequence[int]) -> Tensor:
        """The columns as finite float64 numbers, shape (rows, columns)."""
        values = torch.empty(len(self), len(columns), dtype=torch.float64)
        for place, index in enumerate(columns):
            text = self.cells.to_series(index)
            parsed = text.cast(pl.Float64, strict=False)
            if parsed.has_nulls():
                parsed = text.str.replace_all("−", "-").cast(pl.Float64, strict=False)
            if self.doubtful is not None and len(bad := self.doubtful.to_series(index).arg_true()):
                self.refuse(
                    bad[0],
                    f"column {self.names[index]!r} holds {text[bad[0]]!r}, though the table has "
                    "decimal commas. Use one decimal mark, and no thousands marks.",
                )
            values[:, place] = torch.from_numpy(parsed.to_numpy(writable=True))
            if not (finite := values[:, place].isfinite()).all():
                row = int((~finite).nonzero()[0, 0])
                found = f"holds {text[row][:40]!r}" if text[row] else "is empty"
                self.refuse(
                    row,
                    f"column {self.names[index]!r} {found}, where a finite number such as -1234.5 "
                    "is needed. Correct or remove the row.",
                )
        return values


class Table:
    """An open table, which can be iterated once."""

    def __init__(self, stream: TextIO, source: str) -> None:
        self.source = source
        self._stream = stream
        head: list[str] = []
        while len(head) < HEADER_WITHIN and sum(map(len, head)) < MAX_LINE:
            if not (line := self._read(0)):
                break
            head.append(line)
        header = find_header(head)
        if header is None:
            raise InputError(f"{source} holds no table. It needs a header line, then rows.")
        if len(header.names) > MAX_COLUMNS:
            raise InputError(f"{source} has over {MAX_COLUMNS:,} columns. Remove unused ones.")
        self.names, self.separator, self.named = header.names, header.separator, header.named
        self._pending = "".join(head[header.lines :])
        self._line = header.lines + 1

    @property
    def layout(self) -> str:
        return f"separated by {SEPARATORS[self.separator]}" + ("" if self.named else ", no header")

    def __iter__(self) -> Iterator[Rows]:
        """At least one batch, which is empty if the table is."""
        count, block = 0, self._pending + self._read(_BLOCK)
        while True:
            rows = self._rows(self._split(block), count)
            yield rows
            count += len(rows)
            if not (block := self._read(_BLOCK)):
                return

    def _read(self, size: int) -> str:
        """About `size` characters, up to the end of a line."""
        try:
            block, rest = self._stream.read(size), self._stream.readline(MAX_LINE)
        except UnicodeDecodeError:
            raise InputError(f"{self.source} is not UTF-8 text. Save it as CSV in UTF-8.") from None
        if len(rest) == MAX_LINE:
            raise InputError(f"{self.source} has a line of over {MAX_LINE:,} characters.")
        return block + rest

    def _split(self, block: str) -> pl.DataFrame:
        lines = block.removesuffix("\n").split("\n")
        if '"' in block:
            numbers, cells = self._split_quoted(lines)
        else:
            text = pl.Series(lines)
            if self.separator == " ":
                cells = text.str.extract_all(r"\S+")
            else:
                cells = text.str.split(self.separator)
            numbers = pl.int_range(self._line, self._line + len(lines), eager=True)
            self._line += len(lines)
        return pl.DataFrame({"line": numbers, "cells": cells})

    def _split_quoted(self, lines: list[str]) -> tuple[pl.Series, pl.Series]:
        if self.separator == " ":
            lines = [line.strip().replace("\t", " ") for line in lines]
        # A quoted cell may hold line breaks, and so reach past the block.
        reader = csv.reader(
            chain((line + "\n" for line in lines), iter(lambda: self._read(0), "")),
            delimiter=self.separator,
            skipinitialspace=True,
            strict=True,
        )
        numbers, rows = [], []
        while reader.line_num < len(lines):
            numbers.append(self._line + reader.line_num)
            try:
                rows.append("\x1f".join(next(reader)))
            except csv.Error as error:
                raise InputError(
                    f"{self.source}, line {numbers[-1]}: a quotation mark is unmatched ({error})."
                ) from None
        self._line += reader.line_num
        return pl.Series(numbers), pl.Series(rows).str.split("\x1f")

    def _rows(self, frame: pl.DataFrame, first: int) -> Rows:
        width, cells = len(self.names), pl.col("cells")
        frame = frame.select(
            "line",
            *(
                cells.list.get(i, null_on_oob=True).str.strip_chars().fill_null("").alias(str(i))
                for i in range(width)
            ),
            count=cells.list.len(),
            surplus=cells.list.slice(width).list.join("").str.strip_chars() != "",
        )
        columns = [str(i) for i in range(width)]
        ragged = pl.col("surplus") | (pl.col("count") < width)
        blank = pl.all_horizontal(pl.col(columns) == "") & ~pl.col("surplus")
        # In a full row of a CSV file, a leading # is the user's own text.
        comment = pl.col("0").str.contains(f"^[{COMMENT}]") & (ragged | (self.separator == " "))
        frame = frame.filter(~blank & ~comment)
        text, doubtful = _with_decimal_points(frame.select(columns), self.separator)
        rows = Rows(self.source, self.names, text, frame["line"], first, doubtful)
        if len(bad := frame.select(ragged).to_series().arg_true()):
            rows.refuse(
                bad[0],
                f"there are {frame['count'][bad[0]]} cells, {self.layout}, where {width} are "
                "expected. Correct or remove the row.",
            )
        for column in text if len(rows) > 1 else ():
            if column[-1].lower() in _SUMMARIES and column[-1] != column[-2]:
                rows.refuse(
                    len(rows) - 1, f"{column[-1]!r} marks a summary of the rows. Remove it."
                )
        return rows


def _with_decimal_points(
    cells: pl.DataFrame, separator: str
) -> tuple[pl.DataFrame, pl.DataFrame | None]:
    """Rewrites 0,5 as 0.5. What could be a thousands mark stays text, and is no number."""
    candidates = [c for c in cells if c.str.contains(",", literal=True).any()]
    commas = [c.str.contains(_COMMA_NUMBER) for c in candidates]
    certain = any(
        (comma & ~c.str.contains(_THOUSANDS)).any()
        for c, comma in zip(candidates, commas, strict=True)
    )
    if not certain and (
        separator == ","
        or not any(comma.any() for comma in commas)
        or any(c.str.contains(r"^[-+]?\d*\.\d+$").any() for c in cells)
    ):
        return cells, None
    cell = pl.all()
    swapped = (
        pl.when(cell.str.contains(_COMMA_NUMBER))
        .then(cell.str.replace(",", ".", literal=True))
        .otherwise(cell)
    )
    return cells.select(swapped), cells.select(cell.str.contains(r"^[-+−]?[1-9]\d{0,2}\.\d{3}$"))


@contextmanager
def open_table(source: str | Path | Sequence[str]) -> Iterator[Table]:
    """Opens a file, standard input for "-", or one row given as a list of `name=value`."""
    if not isinstance(source, str | Path):
        yield Table(_typed_row(source), "The command line")
        return
    stdin = str(source) == "-"
    try:
        file = sys.stdin.fileno() if stdin else Path(source).expanduser()
        stream = open(file, encoding="utf-8-sig", closefd=not stdin)  # noqa: SIM115
    except OSError as error:
        raise InputError(f"Cannot read {source}: {error.strerror}.") from None
    with stream:
        yield Table(stream, "Standard input" if stdin else str(source))


def _typed_row(pairs: Sequence[str]) -> TextIO:
    parts = [pair.partition("=") for pair in pairs]
    for name, equals, _ in parts:
        if not name or not equals:
            raise InputError(f"{name!r} is not name=value. Write a state as qw=1 qx=0 and so on.")
    stream = StringIO()
    writer = csv.writer(stream, delimiter=";", lineterminator="\n")
    writer.writerows([[name for name, _, _ in parts], [value for _, _, value in parts]])
    stream.seek(0)
    return stream
