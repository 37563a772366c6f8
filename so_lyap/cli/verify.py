"""`so-lyap verify`: a proof of as large a region as the time allows."""

import math
import os
from argparse import ArgumentParser, Namespace

from so_lyap.errors import InputError
lazy from so_lyap.context import Context
lazy from so_lyap.experiments.jobs import CONFIG, pick_device
lazy from so_lyap.experiments.verify import verify
lazy from so_lyap.experiments.verify_summary import verdict_lines
lazy from so_lyap.runs.folder import RunFolder


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a region-of-attraction run with n = 2 or 3")
    parser.add_argument(
        "--time-limit", type=float, metavar="SECONDS", help="for this call; ten minutes by default"
    )
    parser.add_argument(
        "--device", default="auto", help="auto (a GPU if there is one), cpu, cuda or cuda:N"
    )
    parser.epilog = (
        "Ctrl-C keeps the best level proved so far, and a later call goes on from there."
    )


def run(arguments: Namespace) -> int:
    seconds = arguments.time_limit
    if seconds is not None and not 0 < seconds < math.inf:
        raise InputError(f"--time-limit is {seconds:g}. Give a positive number of seconds.")
    folder = RunFolder.open(arguments.run, "roa")
    seed = folder.read(CONFIG, lambda config: int(config["seed"]))
    context = Context(seed, pick_device(arguments.device))
    with folder.locked():
        record = verify(folder, context, seconds, os.process_cpu_count() or 1)
    print(*verdict_lines(record), f"Files: {folder.path}", sep="\n")
    return 0 if record.best else 1
