"""The few plain lines that say what a region-of-attraction run found."""

import math

from so_lyap.runs.roa import RoaRun


def closing_lines(run: RoaRun) -> list[str]:
    result, proved_level = run.result, run.region.proved_level
    if not result["level"]:
        lines = [f"Guarantee: none. The region is empty: {result['why_empty']}."]
    else:
        low, high = result["coverage_interval"]
        lines = [
            f"Guarantee: tested. No violation was found in V < {result['level']:.4g}, by gradient "
            "search or by simulation.",
            f"Coverage: {result['coverage']:.1%} of the states that recover (95% interval "
            f"{low:.1%} to {high:.1%}); those are {result['true_fraction']:.1%} of all allowed.",
            # Rounded down, since this is a promise.
            f"From rest: it recovers from up to {_floor(math.degrees(result['rest_angle'])):g}° "
            "about every axis.",
        ]
    if proved_level:
        lines.insert(0, f"Guarantee: proved for the proved region, at level {proved_level:.4g}.")
        lines[1] = lines[1].replace("Guarantee: ", "Beyond it: ")
    if run.baseline:
        lines.append(f"Baseline: the best quadratic covers {run.baseline[1]['coverage']:.1%}.")
    if result.get("claimed_level"):
        lines.append(
            f"The method itself claims V < {result['claimed_level']:g}. "
            "Only the audited level is offered as safe."
        )
    return lines


def _floor(value: float) -> float:
    unit = 0.1 if value >= 1 or not value else 10 ** (math.floor(math.log10(value)) - 1)
    return math.floor(value / unit) * unit
