"""Times so-lyap as users run it, and lays out tables."""

import os
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence


def timed(*words: object, threads: int | None = None) -> tuple[float, float]:
    """The wall seconds and the peak megabytes of one command."""
    command = [sys.executable, "-m", "so_lyap", *map(str, words)]
    variables = os.environ | ({"OMP_NUM_THREADS": str(threads)} if threads else {})
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, env=variables) as process:
        _, status, usage = os.wait4(process.pid, 0)
    # `verify` exits with 1 when it proves nothing, which is a result.
    if os.waitstatus_to_exitcode(status) not in (0, int(words[0] == "verify")):
        raise SystemExit(f"failed: {command}")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def markdown(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)
