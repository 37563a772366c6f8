"""Slices through a region: V as a heat map, its level set, the true boundary and trajectories."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, LogNorm
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.patheffects import withStroke
from matplotlib.ticker import LogLocator, NullFormatter
from numpy.typing import NDArray

from so_lyap.plots import style

type Grid = NDArray[Any]

_FORBIDDEN = "0.82"
_HEAT = ListedColormap(matplotlib.colormaps["YlGnBu"](np.linspace(0, 0.62, 256)))
_LINES: dict[str, dict[str, Any]] = {
    "tested region": {"color": "#d5380b", "linewidth": 1.8, "linestyle": "-"},
    "proved region": {"color": "#6a1b9a", "linewidth": 1.3, "linestyle": "-"},
    "claimed region, not safe": {"color": "#d5380b", "linewidth": 1.4, "linestyle": ":"},
    "true boundary (simulated)": {"color": "black", "linewidth": 1.0, "linestyle": "--"},
    "recovers": {"color": "#00441b", "linewidth": 0.6, "linestyle": "-"},
    "fails": {"color": "white", "linewidth": 0.7, "linestyle": "-"},
}


@dataclass(frozen=True)
class Slice:
    """A plane of states. Grids have a row for each of `y` and a column for each of `x`."""

    x: Grid
    y: Grid
    labels: tuple[str, str]
    title: str
    #: NaN outside the limits.
    value: Grid
    level: float
    recovers: Grid
    #: For each trajectory, its points (k, 2) and whether it recovers.
    trajectories: Sequence[tuple[Grid, bool]] = ()
    #: Whether the state has more coordinates than these two.
    projected: bool = False
    #: The proved region's V over its level.
    proved: Grid | None = None
    claimed_level: float | None = None


def draw_region(slices: Sequence[Slice], path: Path, caption: str = "") -> None:
    """A panel for each slice of one region, on one colour scale."""
    columns = 2 if len(slices) == 4 else min(len(slices), 3)
    rows = math.ceil(len(slices) / columns)
    width, height = (5.8, 4.0) if len(slices) == 1 else (3.3, 2.9)
    with style.figure(path, columns * width + 0.9, rows * height + 0.8) as figure:
        panels = [figure.add_subplot(rows, columns, k + 1) for k in range(len(slices))]
        norm, drawn = _scale(slices), set[str]()
        for axes, plane in zip(panels, slices, strict=True):
            image = _panel(axes, plane, norm, drawn)
            axes.set_title(textwrap.fill(plane.title, int(14 * width)), parse_math=False)
        _colour_bar(figure, image, panels, slices[0])
        _annotate(figure, slices, drawn, caption)


def draw_comparison(slices: Mapping[str, Slice], path: Path, caption: str = "") -> None:
    """The same plane of several regions, each under its title and with its own colour scale."""
    with style.figure(path, 4.7 * len(slices), 4.4) as figure:
        drawn = set[str]()
        for k, (title, plane) in enumerate(slices.items()):
            axes = figure.add_subplot(1, len(slices), k + 1)
            _colour_bar(figure, _panel(axes, plane, _scale([plane]), drawn), [axes], plane)
            axes.set_title(title, parse_math=False)
        _annotate(figure, list(slices.values()), drawn, caption)


def _scale(slices: Sequence[Slice]) -> LogNorm:
    """Three decades at most, which hold the level if there is one."""
    values = np.concatenate([plane.value[np.isfinite(plane.value)] for plane in slices])
    top = np.quantile(values, 0.98) if values.any() else 1.0
    if level := slices[0].level:
        top = np.clip(top, 1.5 * level, 30 * level)
        return LogNorm(level / 30, top)
    return LogNorm(top / 1000, top)


def _panel(axes: Axes, plane: Slice, norm: LogNorm, drawn: set[str]) -> AxesImage:
    x, y = plane.x, plane.y
    image = axes.imshow(
        np.clip(plane.value, norm.vmin, norm.vmax),
        _HEAT.with_extremes(bad=_FORBIDDEN),
        norm,
        origin="lower",
        aspect="auto",
        interpolation="bilinear",
        extent=(*_edges(x), *_edges(y)),
    )
    for points, recovers in plane.trajectories:
        name = "recovers" if recovers else "fails"
        axes.plot(*points.T, marker="o", ms=2.2, markevery=[0], **_LINES[name])
        drawn.add(name)
    contours = {
        "tested region": (plane.value, plane.level),
        "proved region": (plane.proved, 1),
        "claimed region, not safe": (plane.value, plane.claimed_level),
        "true boundary (simulated)": (_smoothed(plane.recovers), 0.5),
    }
    for name, (grid, level) in contours.items():
        if grid is not None and level and (grid < level).any() and (grid > level).any():
            options: dict[str, Any] = {
                f"{key}s": [setting] for key, setting in _LINES[name].items()
            }
            axes.contour(x, y, grid, [level], zorder=3, **options)
            drawn.add(name)
    if plane.claimed_level and (plane.value < plane.claimed_level).mean() > 0.98:
        note = f"It claims V < {plane.claimed_level:g}:\nover 98% of this plane"
        axes.text(0.03, 0.03, note, transform=axes.transAxes, backgroundcolor="white", size=8)
    axes.grid(False)
    axes.set(xlim=(x[0], x[-1]), ylim=(y[0], y[-1]))
    axes.locator_params(nbins=5)
    axes.ticklabel_format(scilimits=(-3, 4))
    for axis, ticks in ((axes.xaxis, x), (axes.yaxis, y)):
        if np.allclose(ticks[[0, -1]], [-math.pi, math.pi]):
            axis.set_ticks(np.linspace(-math.pi, math.pi, 5), ["−π", "−π/2", "0", "π/2", "π"])
    axes.set_xlabel(plane.labels[0], parse_math=False)
    axes.set_ylabel(plane.labels[1], parse_math=False)
    return image


def _edges(centres: Grid) -> tuple[float, float]:
    half = (centres[1] - centres[0]) / 2
    return centres[0] - half, centres[-1] + half


def _smoothed(grid: Grid) -> Grid:
    """Averaged over the nearest cells, so that a yes-or-no boundary shows no staircase."""
    smooth = np.pad(grid.astype(float), 4, mode="edge")
    for _ in range(8):
        smooth = ((smooth[:-2] + 2 * smooth[1:-1] + smooth[2:]) / 4).T
    return smooth


def _colour_bar(figure: Figure, image: AxesImage, panels: list[Axes], plane: Slice) -> None:
    bar = figure.colorbar(image, ax=panels, label="V", extend="both", aspect=30, pad=0.02)
    bar.ax.yaxis.set_major_locator(LogLocator(subs=(1, 3)))
    bar.ax.yaxis.set(major_formatter="{x:g}", minor_formatter=NullFormatter())
    if plane.level:
        bar.ax.axhline(plane.level, **_LINES["tested region"])


def _annotate(figure: Figure, slices: Sequence[Slice], drawn: set[str], caption: str) -> None:
    suffix = " (projected)" * slices[0].projected
    labels = {name: f"a start that {name}{suffix}" for name in ("recovers", "fails")}
    outline: dict[str, Any] = {"fails": [withStroke(linewidth=4, foreground=_HEAT(1.0))]}
    handles: list[Any] = [
        Line2D([], [], label=labels.get(name, name), path_effects=outline.get(name, []), **line)
        for name, line in _LINES.items()
        if name in drawn
    ]
    if any(np.isnan(plane.value[1:-1, 1:-1]).any() for plane in slices):
        handles.append(Patch(color=_FORBIDDEN, label="outside the limits"))
    width = figure.get_figwidth()
    figure.legend(
        handles=handles,
        loc="outside lower center",
        ncols=int(width / 2.1),
    )
    if caption:
        figure.suptitle(textwrap.fill(caption, int(13 * width)), parse_math=False)
