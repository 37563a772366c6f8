"""A trained ResNet's predictions: on the sphere, and as a distribution of errors."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from numpy.typing import NDArray

from so_lyap.plots import style

type Array = NDArray[np.float64]

SHOWN = 60  # samples on the sphere


def draw_predictions(
    points: Sequence[Array], errors: Mapping[str, Array], title: str, path: Path
) -> None:
    """`points` are unit vectors: the inputs, the truth and the predictions. Errors are degrees."""
    on_sphere = points[0].shape[1] == 3
    with style.figure(path, 9.4 if on_sphere else 4.8, 4.6) as figure:
        panels = figure.subplots(1, 1 + on_sphere, squeeze=False)[0]
        if on_sphere:
            _draw_sphere(panels[0], *points)
            panels[0].set_title(title)
        for name, degrees in errors.items():
            panels[-1].ecdf(np.maximum(degrees, 1e-12), label=name.replace("_", " "))
        least = min(np.quantile(degrees, 0.01) for degrees in errors.values())
        panels[-1].set(xscale="log", xlabel="test error (degrees)", title="Errors")
        panels[-1].set_xlim(left=max(least, 1e-12) / 2)
        panels[-1].set_ylabel("share of samples with a smaller error")
        panels[-1].legend(loc="upper center", bbox_to_anchor=(0.5, -0.13), ncols=3)


def _draw_sphere(axes: Axes, inputs: Array, truth: Array, predicted: Array) -> None:
    """An orthographic view, with z up, of the side where most inputs are."""
    mean = inputs.mean(0)
    centre = mean if np.linalg.norm(mean) > 0.2 else np.array([1.0, 0.6, 0.5])
    centre = centre / np.linalg.norm(centre)
    east = np.cross([0, 1e-9, 1], centre)
    east /= np.linalg.norm(east)
    view = np.stack([east, np.cross(centre, east), centre], axis=1)
    x, y, guess = inputs @ view, truth @ view, predicted @ view
    front = np.flatnonzero((x[:, 2] > 0) & (y[:, 2] > 0) & (guess[:, 2] > 0))
    rows = front[:: 1 + len(front) // SHOWN]
    seen = np.concatenate([x[rows], y[rows], guess[rows], [[0, 0, 1]]])[:, :2]
    reach = max(1.06 * np.abs(seen).max(), 1e-6)
    _draw_graticule(axes, view, 30 if reach > 0.7 else 10)
    share = np.linspace(0, 1, 12)[:, None]
    arcs = x[rows, None] * (1 - share) + y[rows, None] * share
    arcs /= np.linalg.norm(arcs, axis=-1, keepdims=True)
    axes.add_collection(LineCollection(list(arcs[..., :2]), colors="0.5", linewidths=0.6))
    misses = np.stack([y[rows, :2], guess[rows, :2]], axis=1)
    axes.add_collection(LineCollection(list(misses), colors=style.COLORS[1], linewidths=0.4))
    axes.plot(*x[rows, :2].T, ".", color="0.4", ms=3, label="input")
    axes.plot(*y[rows, :2].T, "o", color=style.COLORS[0], mfc="none", ms=5, label="truth")
    axes.plot(*guess[rows, :2].T, ".", color=style.COLORS[1], ms=4, label="prediction")
    axes.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal")
    axes.axis("off")
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, 0), ncols=3)


def _draw_graticule(axes: Axes, view: Array, spacing: int) -> None:
    around = np.linspace(0, 2 * np.pi, 361)
    marks = np.radians(np.arange(-90, 90, spacing))
    for latitude, longitude in [(around, m) for m in marks] + [(m, around) for m in marks]:
        parts = np.cos(latitude) * np.cos(longitude), np.cos(latitude) * np.sin(longitude)
        line = np.stack(np.broadcast_arrays(*parts, np.sin(latitude)), axis=1) @ view
        axes.plot(*np.where(line[:, 2] >= 0, line[:, :2].T, np.nan), color="0.88", lw=0.5, zorder=0)
    axes.plot(np.cos(around), np.sin(around), color="0.5", lw=0.7)
