"""Measures the figures of docs/benchmarks.md, and prints them as Markdown tables.

    python scripts/benchmark.py [SECTION ...] [--seeds 3] [--preset quick] [--verify SECONDS]

Runs are kept under outputs/benchmark, so a second call measures only what is missing. Run nothing
else on the machine meanwhile. All sections together take several hours on two cores.
"""

import argparse
import os
import platform
from pathlib import Path

from benchmarks import regions
lazy from benchmarks import commands, lie, steps


def main() -> None:
    sections = {
        "named": regions.named,
        "random": regions.drawn,
        "lie": lambda _: lie.table(),
        "steps": lambda _: steps.table(),
        "commands": lambda _: commands.table(),
    }
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sections", nargs="*", choices=sections, help="all by default")
    parser.add_argument("--systems", nargs="+", default=regions.NAMED)
    parser.add_argument("--methods", nargs="+", default=["default", "paper", "quadratic"])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--preset", choices=["quick", "thorough"])
    parser.add_argument("--verify", type=int, default=0, help="seconds to prove each run for")
    parser.add_argument("--untimed", action="store_true", help="give seed 0 one core too")
    parser.add_argument("--out", type=Path, default=Path("outputs/benchmark"))
    options = parser.parse_args()
    print(f"{os.process_cpu_count()} cores, {platform.machine()}, {platform.system()}")
    for name in options.sections or sections:
        print(f"\n## {name}\n\n{sections[name](options)}", flush=True)


if __name__ == "__main__":
    main()
