"""The `data` keys, and the way from a user's table to training and test samples."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Literal

import torch
from torch import Tensor

from so_lyap.errors import InputError
from so_lyap.resnet.samples import Dataset, Samples
from so_lyap.resnet.series import Timeline, history_lags, split
from so_lyap.resnet.spaces import Space
from so_lyap.runs.resnet import Source
lazy from so_lyap.tables import Conventions
lazy from so_lyap.tables.recording import Recording, Request, read_recording

LEAST_SAMPLES = 20
MOST_HISTORY = 64
MOST_NUMBERS = 60_000_000  # in all samples together
HELD_OUT = 0.2  # the share for testing, and of the rest for validation

type Names = list[str] | str | None


@dataclass(frozen=True)
class Data:
    train_samples: int = 500
    test_samples: int = 4000
    path: Path | None = None
    horizon: float | None = None
    history: int | list[float] = 0
    context: Names = None
    time: Names = None
    track: Names = None
    test_from: float | str | None = None
    quaternion_order: Literal["wxyz", "xyzw"] | None = None
    angle_unit: str | None = None
    time_unit: str | None = None
    world_to_body: bool = False

    def __post_init__(self) -> None:
        if self.train_samples < LEAST_SAMPLES or self.test_samples < 1:
            raise InputError(
                f"Too few samples: data.train_samples must be at least {LEAST_SAMPLES}, and "
                "data.test_samples at least 1."
            )
        if self.horizon is not None and self.horizon <= 0:
            raise InputError(f"data.horizon is {self.horizon:g}: give a positive time in seconds.")
        history = self.history
        count, lags = (history, []) if isinstance(history, int) else (len(history), history)
        if not 0 <= count <= MOST_HISTORY or any(lag <= 0 for lag in lags):
            raise InputError(
                f"data.history must be a number of earlier states up to {MOST_HISTORY}, or a list "
                "of their positive lags in seconds."
            )

    def ignored(self) -> dict[str, str]:
        sizes = ["train_samples", "test_samples"]
        if self.path is None:
            keys = [field.name for field in fields(self) if field.name not in [*sizes, "path"]]
            return {f"data.{key}": "no data.path is set" for key in keys}
        reasons = {f"data.{key}": "the samples come from data.path" for key in sizes}
        if self.horizon is None:
            reasons["data.history"] = "without data.horizon the table holds pairs, not a series"
        return reasons


def require_room(samples: int, numbers_each: int) -> None:
    if samples * numbers_each > MOST_NUMBERS:
        raise InputError(
            f"{samples:,} samples of {numbers_each} numbers each pass the limit of "
            f"{MOST_NUMBERS:,} numbers. Use fewer samples, or less history and context."
        )


def read_dataset(path: Path, data: Data, space: Space) -> tuple[Dataset, Source]:
    options = {
        key: getattr(data, key)
        for key in ("quaternion_order", "angle_unit", "time_unit", "world_to_body")
    }
    time, track, context = map(_names, (data.time, data.track, data.context))
    paired = data.horizon is None
    timed = not paired or data.test_from is not None
    request = Request(space.n, space.is_rotation, paired, timed, time, track, context)
    recording = read_recording(path, request, Conventions(**options, prefix="data."))
    count, columns = len(recording.points), recording.columns
    _require_enough(count, f"{path} has {count} rows")
    notes = [columns.describe()]
    lags, gap = list[float](), 0.0
    if data.horizon is None:
        require_room(count, 2 * space.size + len(context))
        samples = Samples(recording.points, recording.later, recording.context)
        usable = torch.ones(count, dtype=torch.bool)
    else:
        timeline = Timeline(space, recording.points, recording.times, recording.tracks)
        lags, gap = _plan(data, data.horizon, timeline)
        require_room(count, (2 + len(lags)) * space.size + len(context))
        later, usable = timeline.at(data.horizon, gap)
        past, known = timeline.history(lags, gap)
        samples = Samples(recording.points, later, torch.cat([past, recording.context], dim=1))
        usable &= known
        found = int(usable.sum())
        reach = f"a state {data.horizon:g} s later" + " and their history" * bool(lags)
        _require_enough(
            found,
            f"{found} of the {count:,} rows of {path}, which are {timeline.step:g} s apart, have "
            f"{reach} in their track",
            "Check data.horizon, which is in seconds, and data.time_unit.",
        )
        notes.append(f"{found:,} of {count:,} rows, {timeline.step:g} s apart, have {reach}.")
        if timeline.repeats:
            notes[-1] += f" Left out for repeating a time: {timeline.repeats:,}."
    dataset, note = _divide(samples, usable.nonzero()[:, 0], recording, data)
    names = columns.table.names
    return dataset, Source(
        notes=[*notes, note],
        point_names=[names[i] for i in columns.points.indices],
        geographic=columns.points.form == "geographic",
        conventions=options,
        time=time,
        track=track,
        context=context,
        horizon=data.horizon,
        lags=lags,
        longest_gap=gap,
    )


def _names(names: Names) -> list[str]:
    return [name.strip() for name in names.split(",")] if isinstance(names, str) else names or []


def _require_enough(count: int, fact: str, fix: str = "Give more data.") -> None:
    if count < LEAST_SAMPLES:
        raise InputError(f"Too few samples: {fact}, and {LEAST_SAMPLES} are needed. {fix}")


def _plan(data: Data, horizon: float, timeline: Timeline) -> tuple[list[float], float]:
    """The lags of the earlier states, and the longest gap that is interpolated across."""
    if horizon < 0.9 * timeline.step:
        raise InputError(
            f"data.horizon is {horizon:g} s, but the rows are {timeline.step:g} s apart. Give the "
            "horizon in seconds, and check the time's unit (data.time_unit)."
        )
    gap = max(2.5 * timeline.step, horizon / 10)
    if isinstance(data.history, int):
        return history_lags(data.history, horizon, timeline.step), gap
    if min(data.history, default=horizon) < 0.9 * timeline.step:
        raise InputError(f"data.history has a lag below the {timeline.step:g} s between rows.")
    return sorted(set(data.history)), gap


def _divide(
    samples: Samples, rows: Tensor, recording: Recording, data: Data
) -> tuple[Dataset, str]:
    clock, horizon = recording.columns.clock, data.horizon or 0
    times = recording.times if clock else torch.arange(len(samples), dtype=torch.float64)
    start = None
    if clock and data.test_from is not None:
        start = clock.moment(data.test_from, float(times.min()))
    earlier, later, by_track = split(times[rows], recording.tracks[rows], horizon, HELD_OUT, start)
    rows, test = rows[earlier], rows[later]
    fitted = validation = rows[:0]
    if len(rows):
        earlier, later, _ = split(times[rows], recording.tracks[rows], horizon, HELD_OUT)
        fitted, validation = rows[earlier], rows[later]
    sizes = f"{len(fitted):,} to fit, {len(validation):,} to validate, {len(test):,} to test"
    if len(fitted) < LEAST_SAMPLES // 2 or not len(validation) or not len(test):
        fix = "Give more data." if start is None else "Set data.test_from within the table's times."
        raise InputError(f"Too few samples: the split leaves {sizes}. {fix}")
    how = "the last tracks" if by_track else "the latest times" if clock else "the last rows"
    if clock and start is not None:
        how = f"from {str(data.test_from).removesuffix('.0')} on"
        if clock.unit != "dates":
            how = f"from {start - float(times.min()):g} s after the first row on"
    dataset = Dataset(samples[torch.cat([fitted, validation])], len(fitted), samples[test])
    return dataset, f"Samples: {sizes} ({how})."
