"""A further audit of a finished run. It can lower the run's level, and never raises it."""

from dataclasses import asdict
from typing import Any

from so_lyap.context import Context, keep_freed_memory
from so_lyap.errors import InputError
from so_lyap.experiments import typed
from so_lyap.experiments.catalog import nearest
from so_lyap.experiments.jobs import CONFIG
from so_lyap.experiments.limits import check_limits
from so_lyap.experiments.roa import audited, redraw
from so_lyap.experiments.roa_summary import closing_lines
from so_lyap.roa import Effort
from so_lyap.runs.folder import RunFolder
from so_lyap.runs.roa import RoaRun

LOG = "evaluations.json"


def evaluate(folder: RunFolder, settings: dict[str, Any], factor: float) -> list[str]:
    """`settings` may hold `seed` and `audit.*`; `factor` scales the run's own effort."""
    keep_freed_memory()
    with folder.locked():
        run = RoaRun(folder)
        earlier = folder.read(LOG, list) if folder.has(LOG) else []
        seed, effort = _plan(folder, settings, factor, len(earlier))
        found = audited(run.system, run.lyapunov, effort, Context(seed))
        before, after = run.result["level"], found["level"]
        violation = found["violation"]
        refuted = bool(violation) and violation["value"] < before
        # Two audits that reach the same violation differ in the last digits.
        lower = refuted or after < 0.99 * before
        if lower:
            kept = ("guarantee", "proved_level") if run.result["proved_level"] else ()
            folder.update_result(**{key: found[key] for key in found if key not in kept})
        folder.write(LOG, [*earlier, {"seed": seed, "audit": asdict(effort), "found": found}])
        if lower:
            redraw(folder)
    if not lower:
        verdict = f"found nothing against the level {before:.6g}, which stands."
    elif refuted:
        where = ", ".join(f"{key} = {_short(violation[key])}" for key in ("rotvec", "x"))
        verdict = f"found a violation inside the region: {violation['cause']} at {where}."
    else:
        verdict = "found too little margin at that level."
    lowered = f" The level is lowered from {before:.6g} to {after:.6g}." * lower
    opening = f"An audit with seed {seed} and {effort.starts:,} starts"
    return [f"{opening} {verdict}{lowered}", *closing_lines(RoaRun(folder))]


def _plan(
    folder: RunFolder, settings: dict[str, Any], factor: float, earlier: int
) -> tuple[int, Effort]:
    seed, own = folder.read(CONFIG, lambda config: (int(config["seed"]), dict(config["audit"])))
    own = typed.defaults(Effort) | own
    own |= {key: max(1, round(own[key] * factor)) for key in ("starts", "samples")}
    known = ["seed", *(f"audit.{key}" for key in own)]
    for key, value in settings.items():
        if key not in known:
            raise InputError(f"evaluate takes {', '.join(known)}, not {key}. {nearest(key, known)}")
        if key != "seed":
            own[key.removeprefix("audit.")] = value
    check_limits(own, "audit.")
    seed = typed.convert("seed", settings.get("seed", seed + 1 + earlier), int)
    return seed, typed.build(Effort, own, "audit.")


def _short(values: list[float]) -> str:
    return f"[{', '.join(f'{value:.6g}' for value in values)}]"
