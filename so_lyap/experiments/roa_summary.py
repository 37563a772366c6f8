"""The few plain lines that say what a region-of-attraction run found."""

import decimal
import math

from so_lyap.runs.roa import RoaRun


def closing_lines(run: RoaRun) -> list[str]:
    result, lines = run.result, []
    if proved_level := run.region.proved_level:
        share = result.get("proved_coverage")
        size = "" if share is None else f", with coverage {percent(share)}"
        lines.append(f"Guarantee: proved, where the proof's V < {_at_most(proved_level)}{size}.")
    # Not the stored word, which outlives a proof that has become void.
    guarantee = "tested" if result["level"] else "none"
    opening = "The tested region:" if proved_level else f"Guarantee: {guarantee}."
    if result["level"]:
        low, high = map(percent, result["coverage_interval"])
        degrees = _at_most(math.degrees(result["rest_angle"]), 3)
        lines += [
            f"{opening} No violation was found in V < {_at_most(result['level'])}, by gradient "
            "search or by simulation.",
            f"Coverage: {percent(result['coverage'])} of the states that recover (95% interval "
            f"{low} to {high}), which are {percent(result['true_fraction'])} of those allowed.",
            f"From rest: it recovers from up to {degrees}° about every axis.",
        ]
    else:
        lines.append(f"{opening} The region is empty: {result['why_empty']}.")
    if run.baseline:
        lines.append(f"Baseline: the best quadratic covers {percent(run.baseline[1]['coverage'])}.")
    if result.get("claimed_level"):
        lines.append(
            f"The method itself claims V < {result['claimed_level']:g}. "
            "Only the audited level is offered as safe."
        )
    return lines


def percent(share: float) -> str:
    return f"{100 * share:.2g}%" if share < 0.01 else f"{share:.1%}"


def _at_most(value: float, digits: int = 4) -> str:
    """A promise is rounded down."""
    return f"{float(decimal.Context(digits, decimal.ROUND_FLOOR).create_decimal(str(value))):g}"
