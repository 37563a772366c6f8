"""Coverage, time and memory for the named systems, and for systems drawn at random."""

import json
import random
import shutil
from argparse import Namespace
from typing import Any

from benchmarks.shell import markdown, timed

NAMED = [
    *("pendulum_so2", "van_der_pol", "van_der_pol_stiff", "two_machine"),
    *("pendulum_so3", "satellite_so3", "quadrotor_pid", "pendulum_so4"),
]


def named(options: Namespace) -> str:
    return _table({name: [f"system={name}"] for name in options.systems}, options)


def drawn(options: Namespace) -> str:
    return _table({f"random_{k}": _random_system(k) for k in range(10)}, options)


def _random_system(seed: int) -> list[str]:
    """Rigid bodies and pendulums in turn, with mass and time in units of their own."""
    draw = random.Random(seed).uniform
    mass, speed = 10 ** draw(-3, 3), 10 ** draw(-1, 1)
    torque, rate = mass * speed**2, speed * draw(0.7, 1.5)
    keys: dict[str, object] = {"bounds": [[-rate, rate]] * 3}
    if seed % 2:
        keys |= {"moments": [mass * draw(0.5, 0.8), mass * draw(0.2, 0.5)], "mgl": torque}
        keys |= {"kR": torque * draw(2, 4), "u_max": torque * draw(0.5, 0.9)}
    else:
        keys |= {"inertia": [mass * draw(0.7, 1.4) for _ in range(3)]}
        keys |= {"kR": torque * draw(0.5, 2), "u_max": torque * draw(0.2, 0.6)}
    keys["kx"] = mass * speed * draw(1.2, 2.5)
    kind = "pendulum" if seed % 2 else "rigid_body"
    return [f"system={kind}", *(f"system.{key}={value}" for key, value in keys.items())]


def _run(name: str, overrides: list[str], options: Namespace) -> dict[str, Any]:
    folder = options.out / (options.preset or "usual") / name
    record = folder.with_suffix(".json")
    if not record.exists():
        shutil.rmtree(folder, ignore_errors=True)
        preset = [f"preset={options.preset}"] if options.preset else []
        record_text = json.dumps(timed("train", *overrides, *preset, f"out={folder}"))
        record.write_text(record_text)
    result = json.loads((folder / "result.json").read_text())
    provable = "method=paper" not in overrides and "system=pendulum_so4" not in overrides
    if options.verify and provable and result["proved_level"] is None:
        timed("verify", folder, "--time-limit", options.verify)
        result = json.loads((folder / "result.json").read_text())
    return result | dict(zip(("wall", "memory"), json.loads(record.read_text()), strict=True))


def _table(systems: dict[str, list[str]], options: Namespace) -> str:
    rows = []
    for name, overrides in systems.items():
        for method in options.methods:
            runs = [
                _run(f"{name}-{method}-{k}", [*overrides, f"method={method}", f"seed={k}"], options)
                for k in range(options.seeds)
            ]
            shares = (
                ", ".join("–" if run.get(key) is None else f"{run[key]:.1%}" for run in runs)
                for key in ("coverage", "proved_coverage")
            )
            costs = (round(max(run[key] for run in runs)) for key in ("wall", "memory"))
            rows.append([name, method, *shares, *costs])
    return markdown(["system", "method", "tested, by seed", "proved", "seconds", "MB"], rows)
