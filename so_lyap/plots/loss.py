"""Training curves."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from so_lyap.plots import style


def draw_loss(
    history: Mapping[str, Sequence[float]], path: Path, switch_step: int | None = None
) -> None:
    """Each series of `history` against its "step", on a logarithmic scale where that can be."""
    curves = {name: np.array(values, float) for name, values in history.items() if name != "step"}
    logarithmic = all(not (values < 0).any() for values in curves.values()) and any(
        (np.isfinite(values) & (values > 0)).any() for values in curves.values()
    )
    with style.figure(path, 6.4, 3.6) as figure:
        axes = figure.subplots()
        for name, values in curves.items():
            shown = np.where(values > 0, values, np.nan) if logarithmic else values
            axes.plot(history["step"], shown, ".-", ms=2, lw=1, label=name.replace("_", " "))
        if switch_step is not None:
            axes.axvline(switch_step, color="0.3", ls="--", lw=1, label="dExp⁻¹: series → block")
        axes.set(xlabel="training step", ylabel="loss", yscale="log" if logarithmic else "linear")
        if curves:
            figure.legend(loc="outside right upper")
