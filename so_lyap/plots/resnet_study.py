"""The figures of `reproduce resnets`. A line is the median over seeds, and a band their range."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from so_lyap.plots import style

type Rows = Sequence[Mapping[str, Any]]

_TASKS = ("sphere", "SO(3)")
_MODELS = {
    "manifold": ("manifold", style.COLORS[1], "o"),
    "classical": ("classical", style.COLORS[0], "s"),
    "projected": ("classical, projected", style.COLORS[5], "D"),
    "mlp_normalised": ("MLP, normalised", style.COLORS[2], "^"),
    "mlp_6d": ("MLP, 6D", style.COLORS[3], "v"),
    "mlp_svd": ("MLP, SVD", style.COLORS[4], "P"),
    "no_change": ("no change", "0.5", ""),
}


def draw_panels(rows: Rows, path: Path) -> None:
    with style.figure(path, 9, 7.6) as figure:
        panels = figure.subplots(2, 2, sharey="row")
        for task, pair in zip(_TASKS, panels, strict=True):
            for axes, key, name in zip(
                pair, ("train_loss", "test_loss"), ("training", "test"), strict=True
            ):
                for method in ("default", "paper"):
                    chosen = [r for r in rows if (r["task"], r["method"]) == (task, method)]
                    _draw_models(axes, chosen, "parameters", key, dashed=method == "paper")
                axes.set(xlabel="parameters", ylabel=f"{name} loss", title=f"{task}: {name} loss")
        figure.suptitle("Dashed and hollow: the paper's SGD. Solid: ours (Levenberg–Marquardt).")
        _add_legend(figure)


def draw_samples(rows: Rows, path: Path) -> None:
    with style.figure(path, 9, 4) as figure:
        for task, axes in zip(_TASKS, figure.subplots(1, 2), strict=True):
            _draw_models(axes, [r for r in rows if r["task"] == task], "samples", "test_loss")
            axes.set(xlabel="training samples", ylabel="test loss", title=f"{task}, at like sizes")
        _add_legend(figure)


def draw_repeated(rows: Rows, path: Path) -> None:
    labels = {"error_degrees": "mean error (degrees)", "manifold_error": "distance from manifold"}
    with style.figure(path, 9, 6.6) as figure:
        for task, pair in zip(_TASKS, figure.subplots(2, 2), strict=True):
            for axes, (key, label) in zip(pair, labels.items(), strict=True):
                chosen = [r for r in rows if r["task"] == task and r["model"] != "no_change"]
                _draw_models(axes, chosen, "applications", key)
                axes.set(xlabel="applications of the map", ylabel=label, title=task)
        _add_legend(figure)


def _draw_models(axes: Axes, rows: Rows, x: str, y: str, dashed: bool = False) -> None:
    for model, (label, color, marker) in _MODELS.items():
        own = [row for row in rows if row["model"] == model and row[y] > 0]
        places = sorted({row[x] for row in own})
        if not own:
            continue
        low, middle, high = np.transpose(
            [np.quantile([row[y] for row in own if row[x] == at], [0, 0.5, 1]) for at in places]
        )
        if model == "no_change":
            axes.axhline(middle[0], color=color, ls=":", label=label)
            continue
        look: dict[str, Any] = {"ls": "--", "mfc": "white"} if dashed else {"label": label}
        axes.plot(places, middle, color=color, marker=marker * (len(places) < 12) or None, **look)
        if len(places) > 1:
            axes.fill_between(places, low, high, color=color, alpha=0.15, lw=0)
        else:
            axes.vlines(places, low, high, color=color, lw=0.8)
    axes.set(xscale="log", yscale="log")
    axes.xaxis.set(
        major_locator=LogLocator(subs=(1, 2, 5)),
        major_formatter=StrMethodFormatter("{x:.0f}"),
        minor_formatter=NullFormatter(),
    )


def _add_legend(figure: Figure) -> None:
    entries = {
        label: handle
        for axes in figure.axes
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.legend(entries.values(), entries.keys(), loc="outside lower center", ncols=4)
