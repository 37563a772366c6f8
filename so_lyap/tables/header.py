"""Finds a table's header and separator among its first lines."""

import csv
import re
from bisect import bisect
from collections.abc import Sequence
from dataclasses import dataclass

from so_lyap.tables.columns import is_state
from so_lyap.tables.units import is_unit

SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}
COMMENT = "#%"

_NUMBER = re.compile(r"[-+−]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|inf)", re.IGNORECASE)


@dataclass(frozen=True)
class Header:
    names: tuple[str, ...]
    separator: str
    lines: int  # how many lines come before the data
    named: bool = True


def find_header(lines: Sequence[str]) -> Header | None:
    """The line that names the most state columns and is as wide as the data below it."""
    best, best_rank = None, (False, 0, False)
    for separator in SEPARATORS:
        rows = [_split(line.lstrip(COMMENT), separator) for line in lines]
        data = [
            index
            for index, row in enumerate(rows)
            if not lines[index].startswith(tuple(COMMENT)) and any(map(_NUMBER.fullmatch, row))
        ]
        for index, row in enumerate(rows):
            if 2 * sum(bool(_NUMBER.fullmatch(cell)) for cell in row) > len(row):
                continue
            names = _trimmed(_join_units(row) if separator == " " else row)
            nearest = [rows[i] for i in data[bisect(data, index) :][:5]] or [names]
            fitting = [r for r in nearest if len(_trimmed(r)) <= len(row) and len(names) <= len(r)]
            fits, below = bool(fitting), (fitting or nearest)[0]
            score = sum(map(is_state, names)) if len(names) > 1 else 0
            # Failing any known name, the widest header still shows the user what was read.
            rank = (fits and score > 0, score * 10_000 + len(names) * (not score), fits)
            if names and (score or fits) and rank > best_rank:
                if not score and lines[index].startswith(tuple(COMMENT)):
                    continue
                # Columns with data but no name, such as a data frame's index, are kept.
                names += [""] * (min(len(_trimmed(below)), len(row)) - len(names))
                best, best_rank = Header(tuple(names), separator, index + 1), rank
    if not best_rank[0] and (bare := _without_header(lines)):
        return bare
    return _with_units(best, lines) if best else None


def _split(line: str, separator: str) -> list[str]:
    if separator == " ":
        line = line.strip().replace("\t", " ")
    cells = next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _trimmed(cells: list[str]) -> list[str]:
    last = max((index for index, cell in enumerate(cells) if cell), default=-1)
    return cells[: last + 1]


def _join_units(words: list[str]) -> list[str]:
    return re.findall(r"[^\s\[(]+(?:\s*[\[(][^\])]*[\])]\S*)?", " ".join(words))


def _without_header(lines: Sequence[str]) -> Header | None:
    """A table whose first line, comments apart, is all numbers."""
    for index, line in enumerate(lines):
        if line.strip() and not line.startswith(tuple(COMMENT)):
            for separator in ";\t,| ":
                cells = _trimmed(_split(line, separator))
                if len(cells) > 1 and all(map(_NUMBER.fullmatch, cells)):
                    names = tuple(f"column_{k + 1}" for k in range(len(cells)))
                    return Header(names, separator, index, named=False)
            break
    return None


def _with_units(header: Header, lines: Sequence[str]) -> Header:
    """Moves a row of units below the header into the names."""
    below = _split(lines[header.lines], header.separator) if header.lines < len(lines) else []
    units = [cell.strip("[]()") for cell in below] + [""] * len(header.names)
    # A quaternion's unit is often written as 1, and no unit as a dash.
    states = [unit for name, unit in zip(header.names, units, strict=False) if is_state(name)]
    telling = any(map(is_unit, states if "1" in below else units)) or set(states) == {"-"}
    if not telling or any(map(_NUMBER.fullmatch, set(below) - {"1"})):
        return header
    names = tuple(
        f"{name} [{unit}]" if unit not in ("", "-", "1") else name
        for name, unit in zip(header.names, units, strict=False)
    )
    return Header(names, header.separator, header.lines + 1)
