"""Applies a run's ResNet to a user's table."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TextIO

import torch
from torch import Tensor

from so_lyap.errors import InputError
from so_lyap.resnet.predictor import Predictor
from so_lyap.resnet.series import Timeline
from so_lyap.runs.folder import RunFolder
from so_lyap.runs.resnet import Source, load_predictor, load_source
from so_lyap.tables import Conventions, CsvOutput
from so_lyap.tables.recording import PointTable, Request, read_recording
from so_lyap.tables.text import open_table


def predict_table(run: str, path: str, given: Conventions, out: TextIO, log: TextIO) -> None:
    """Prints the table with the state's columns again, as predicted, and `_next` in their names."""
    folder = RunFolder.open(run, "resnet")
    predictor, source = load_predictor(folder), load_source(folder)
    space = predictor.space
    request = Request(space.n, space.is_rotation, context=predictor.columns)
    if predictor.lags and (path == "-" or Path(path).is_fifo()):
        raise InputError("This model needs earlier states, so give it a file and not a pipe.")
    with open_table(path) as table, CsvOutput(out) as output:
        conventions = _inherit(given, source, table.names)
        columns = PointTable(table, request, conventions)
        past = known = None
        if source and source.lags:
            timed = replace(request, timed=True, time=source.time, track=source.track)
            past, known = _read_history(path, timed, conventions, predictor, source, log)
        else:
            print(columns.describe(), file=log)
        for rows in table:
            context, span = rows.numbers(columns.context), slice(rows.first, rows.first + len(rows))
            if past is not None:
                context = torch.cat([past[span], context], dim=1)
            predicted = predictor(columns.points.read(rows), context)
            # Angles and quaternions can hold only points of the manifold.
            if not predictor.net.on_manifold and columns.points.form not in ("vector", "matrix"):
                predicted = space.project(predicted)
            values = columns.points.write(predicted, rows)
            if known is not None:
                values[~known[span]] = torch.nan
            in_order = sorted(zip(columns.points.indices, values.T, strict=True))
            output.write(rows, {f"{table.names[i]}_next": column for i, column in in_order})


def _inherit(given: Conventions, source: Source | None, names: Sequence[str]) -> Conventions:
    """A table with the training table's state columns is by default read as that was."""
    if source is None or not set(source.point_names) <= set(names):
        return given
    options = {key: getattr(given, key) or value for key, value in source.conventions.items()}
    return replace(given, **options)


def _read_history(
    path: str,
    request: Request,
    conventions: Conventions,
    predictor: Predictor,
    source: Source,
    log: TextIO,
) -> tuple[Tensor, Tensor]:
    recording = read_recording(path, request, conventions)
    timeline = Timeline(predictor.space, recording.points, recording.times, recording.tracks)
    past, known = timeline.history(source.lags, source.longest_gap)
    needed = f"{max(source.lags):g} s of earlier states in their track"
    if not known.any():
        raise InputError(f"No rows of {path} have the {needed} that this model needs.")
    print(recording.columns.describe(), file=log)
    if lacking := int((~known).sum()):
        print(f"{lacking:,} rows lack {needed}, and get empty cells.", file=log)
    return past, known
