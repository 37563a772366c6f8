"""A sweep's scores: a line for one swept key, a heat map for two, and bars for any other number."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import fmean

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from so_lyap.plots import style

type Setting = tuple[str, ...]
type Scores = dict[Setting, list[float]]

MOST_RANKED = 30
MOST_LABELLED_CELLS = 80
ACCENT = "#d55e00"


def draw_sweep(
    path: Path, keys: Sequence[str], scores: Scores, objective: str, best: Setting, *, loss: bool
) -> None:
    """`scores` has a value for each seed. A loss is best when low, and has a logarithmic scale."""
    scale = "log" if loss and all(min(values) > 0 for values in scores.values()) else "linear"
    seeds = max(map(len, scores.values()))
    label = f"{objective} (mean and range of {seeds} seeds)" if seeds > 1 else objective
    with style.figure(path, 6.4, 4.4) as figure:
        axes = figure.subplots()
        if len(keys) == 1:
            _line(axes, scores, best)
            axes.set(xlabel=keys[0], ylabel=label, yscale=scale)
        elif len(keys) == 2:
            _heat_map(axes, scores, best, label, scale)
            axes.set(xlabel=keys[0], ylabel=keys[1])
        else:
            _ranking(axes, scores, loss)
            axes.set(xlabel=label, ylabel=", ".join(keys), xscale=scale)
        setting = " ".join(f"{key}={value}" for key, value in zip(keys, best, strict=True))
        axes.set_title(f"Best: {setting}" if keys else "Each seed", parse_math=False, wrap=True)


def _numbers(labels: Iterable[str]) -> dict[str, float] | None:
    try:
        return {label: float(label) for label in labels}
    except ValueError:
        return None


def _ordered(labels: Iterable[str]) -> list[str]:
    distinct = list(dict.fromkeys(labels))
    numbers = _numbers(distinct)
    return sorted(numbers, key=numbers.__getitem__) if numbers else distinct


def _line(axes: Axes, scores: Scores, best: Setting) -> None:
    labels = _ordered(label for (label,) in scores)
    numbers = _numbers(labels)
    places = list(numbers.values() if numbers else range(len(labels)))
    samples = [scores[label,] for label in labels]
    axes.plot(places, [fmean(values) for values in samples], "o-" if numbers else "o")
    axes.vlines(places, [min(each) for each in samples], [max(each) for each in samples], "0.5")
    axes.plot(places[labels.index(best[0])], fmean(scores[best]), "o", ms=12, mfc="none", c=ACCENT)
    if not numbers:
        axes.set_xticks(places, labels, parse_math=False, rotation=20, ha="right")
    elif places[0] > 0 and places[-1] / places[0] > 30:
        axes.set_xscale("log")


def _heat_map(axes: Axes, scores: Scores, best: Setting, label: str, scale: str) -> None:
    columns, rows = (_ordered(labels) for labels in zip(*scores, strict=True))
    means = np.array([[fmean(scores.get((x, y), [math.nan])) for x in columns] for y in rows])
    image = axes.imshow(means, origin="lower", aspect="auto", norm=scale, cmap="viridis")
    axes.figure.colorbar(image, label=label)
    axes.grid(False)
    axes.set_xticks(range(len(columns)), columns, parse_math=False)
    axes.set_yticks(range(len(rows)), rows, parse_math=False)
    corner = (columns.index(best[0]) - 0.5, rows.index(best[1]) - 0.5)
    axes.add_patch(Rectangle(corner, 1, 1, fill=False, lw=2.5, ec=ACCENT, clip_on=False, zorder=5))
    if means.size > MOST_LABELLED_CELLS:
        return
    for (row, column), mean in np.ndenumerate(means):
        values = scores.get((columns[column], rows[row]), [])
        spread = f"\n{min(values):.3g} to {max(values):.3g}" if len(values) > 1 else ""
        text = f"{mean:.3g}{spread}" if values else "no result"
        colour = "white" if values and np.asarray(image.norm(mean)) < 0.6 else "black"
        size = min(9, 48 / len(columns))
        axes.text(column, row, text, ha="center", va="center", color=colour, fontsize=size)


def _ranking(axes: Axes, scores: Scores, loss: bool) -> None:
    ranked = sorted(scores, key=lambda setting: fmean(scores[setting]), reverse=not loss)
    shown = ranked[:MOST_RANKED]
    for place, setting in enumerate(shown):
        axes.barh(place, fmean(scores[setting]), 0.6, color="0.8" if place else ACCENT)
        axes.plot(scores[setting], [place] * len(scores[setting]), "k.")
    axes.set_yticks(range(len(shown)), [", ".join(each) for each in shown], parse_math=False)
    axes.invert_yaxis()
