"""The modes of dExp⁻¹ side by side: error and time, against the angle and against n."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from so_lyap.plots import style


def draw_dexp(rows: Sequence[Mapping[str, Any]], path: Path) -> None:
    """Each row has an `n`, an `angle`, a `mode`, its `error` and its `microseconds`."""
    sizes = sorted({row["n"] for row in rows})
    n, angle = min(sizes, key=lambda size: abs(size - 4)), max(row["angle"] for row in rows)
    columns = (
        ("angle", "largest angle (rad)", f"SO({n})", [r for r in rows if r["n"] == n]),
        ("n", "n", f"largest angle {angle:.3g} rad", [r for r in rows if r["angle"] == angle]),
    )
    measures = {"error": "mean relative error", "microseconds": "µs a rotation"}
    with style.figure(path, 8, 5.6) as figure:
        panels = figure.subplots(2, 2, sharex="col", sharey="row")
        for (top, bottom), (key, label, title, chosen) in zip(panels.T, columns, strict=True):
            for axes, measure in zip((top, bottom), measures, strict=True):
                for k, mode in enumerate(dict.fromkeys(row["mode"] for row in rows)):
                    curve = [row for row in chosen if row["mode"] == mode]
                    values = [max(row[measure], 1e-17) for row in curve]
                    axes.semilogy([r[key] for r in curve], values, marker="os^D"[k % 4], label=mode)
            top.set_title(title)
            bottom.set_xlabel(label)
        for axes, label in zip(panels[:, 0], measures.values(), strict=True):
            axes.set_ylabel(label)
        panels[1, 1].set_xticks(sizes)
        figure.legend(handles=panels[0, 0].lines, loc="outside lower center", ncols=4)
        figure.suptitle("Three ways to compute dExp⁻¹, in float64")
