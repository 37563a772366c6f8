"""Coverage, time and memory for the named systems, and for systems drawn at random."""

import json
import os
import random
import shutil
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.shell import markdown, timed

NAMED = [
    *("pendulum_so2", "van_der_pol", "van_der_pol_stiff", "two_machine"),
    *("pendulum_so3", "satellite_so3", "quadrotor_pid", "pendulum_so4"),
]


def named(options: Namespace) -> str:
    return _table({name: [f"system={name}"] for name in options.systems}, options)


def drawn(options: Namespace) -> str:
    return _table({f"random_{k}": _random_system(k) for k in range(10)}, options, medians=True)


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


def _train(folder: Path, overrides: list[str], threads: int | None = None) -> list[object]:
    """The seconds and the megabytes that it took, now or earlier. A lone thread is not timed."""
    record = folder.with_suffix(".json")
    if not record.exists():
        shutil.rmtree(folder, ignore_errors=True)
        seconds, peak = timed("train", *overrides, f"out={folder}", threads=threads)
        record.write_text(json.dumps(["–" if threads else round(seconds), round(peak)]))
    return json.loads(record.read_text())


def _result(folder: Path) -> dict[str, Any]:
    return json.loads((folder / "result.json").read_text())


def _table(systems: dict[str, list[str]], options: Namespace, medians: bool = False) -> str:
    """Seed 0 runs alone, and is timed and proved. The other seeds then get a core each."""
    root = options.out / (options.preset or "usual")
    preset = [f"preset={options.preset}"] if options.preset else []
    jobs = {
        (name, method): [
            (root / f"{name}-{method}-{k}", [*overrides, *preset, f"method={method}", f"seed={k}"])
            for k in range(options.seeds)
        ]
        for name, overrides in systems.items()
        for method in options.methods
    }
    for (name, method), [(folder, overrides), *_] in () if options.untimed else jobs.items():
        _train(folder, overrides)
        provable = method != "paper" and name != "pendulum_so4"
        if options.verify and provable and _result(folder)["proved_level"] is None:
            timed("verify", folder, "--time-limit", options.verify)
    with ThreadPoolExecutor(os.process_cpu_count()) as pool:
        list(pool.map(lambda job: _train(*job, threads=1), [*runs for runs in jobs.values()]))

    rows = []
    for label, runs in jobs.items():
        tested = ", ".join(f"{_result(folder)['coverage']:.1%}" for folder, _ in runs)
        proved = _result(runs[0][0]).get("proved_coverage")
        costs = _train(*runs[0])
        rows.append([*label, tested, "–" if proved is None else f"{proved:.1%}", *costs])
    for method in options.methods if medians else ():
        seeds = zip(*(jobs[name, method] for name in systems), strict=True)
        middle = [median(_result(folder)["coverage"] for folder, _ in runs) for runs in seeds]
        rows.append(["median", method, ", ".join(f"{share:.1%}" for share in middle), *"–––"])
    return markdown(["system", "method", "tested, by seed", "proved", "seconds", "MB"], rows)
