"""The lines that end `verify`: what is proved, and why it is no more."""

import math
from typing import Any

from so_lyap.experiments.roa_summary import percent
from so_lyap.experiments.verify_record import Record

_FUNCTIONS = {
    "tested": "the run's V",
    "quadratic": "the run's quadratic baseline",
    "own": "a small V trained for the proof",
}


def verdict_lines(record: Record) -> list[str]:
    result, details, attempt = record.run.result, record.details, record.attempt
    lines = ["The stored proof was void: the run has changed since it was made."] * record.voided
    if record.best:
        level = record.best[1] * (1 - 5e-6)  # so that printing cannot round it up
        lines += [
            f"Proved: every allowed state with V < {level:.6g} converges within the "
            f"limits, where V is {_FUNCTIONS[details['function']]} ({details['cells']:,} cells).",
            f"Proved coverage: {percent(record.coverage)} of the states that recover; "
            f"the tested region has {percent(result['coverage'])}.",
            f"From rest: proved up to {math.floor(math.degrees(result['proved_rest_angle']))}° "
            "about every axis.",
        ]
    else:
        lines.append("Nothing is proved.")
    stop, obstacle = details.get("stopped_by", "time"), details.get("obstacle")
    if attempt and not (record.best and attempt.ascent.finished):
        found = attempt.ascent.prover.obstacle
        stop, obstacle = record.stop(attempt), found and record.describe(found)
    if stop == "cap" and attempt and attempt.role == "quadratic":
        stop = "short"
    lines.append(_why("interrupt" if record.interrupted else stop, obstacle))
    if record.lowered:
        before, violation = record.lowered
        lines.append(
            f"The tested level is lowered from {before:.6g} to {result['level']:.6g}, for a "
            f"violation inside it: {_where(violation)}."
        )
    return lines


def _why(stop: str, obstacle: Any) -> str:
    match stop:
        case "time" | "interrupt":
            cause = "Time ran out" if stop == "time" else "Interrupted"
            return f"{cause}. Run `so-lyap verify` again to go on from here."
        case "short":
            return "Time ran out. With a minute or more, it trains a V that proves a larger region."
        case "violation":
            return f"It stopped at a violating state: {_where(obstacle)}."
        case "undecided":
            return f"It stopped at a state that it cannot decide: {_where(obstacle)}."
        case "target":
            return (
                "It stopped at the target, next to which V does not decrease, or f or the "
                "constraint has no bounds."
            )
    return "That is the highest level that it was asked to prove."


def _where(obstacle: dict[str, Any]) -> str:
    rotvec, x = (", ".join(f"{v:.8g}" for v in obstacle[key]) for key in ("rotvec", "x"))
    return f"{obstacle['cause']} at rotvec = [{rotvec}], x = [{x}], V = {obstacle['value']:.6g}"
