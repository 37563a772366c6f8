"""`so-lyap resume`: whatever is left of a run or a sweep."""

from argparse import SUPPRESS, ArgumentParser, Namespace
from pathlib import Path

lazy from so_lyap.experiments.jobs import finish
lazy from so_lyap.experiments.sweep import finish_job, finish_sweep
lazy from so_lyap.runs.folder import RunFolder


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", metavar="RUN_OR_SWEEP", help="the folder that `train` made")
    # How a launcher runs one job of a sweep.
    parser.add_argument("--job", action="store_true", help=SUPPRESS)


def run(arguments: Namespace) -> int:
    if arguments.job:
        return 0 if finish_job(Path(arguments.folder), quiet=True) else 1
    folder = RunFolder.open(arguments.folder, finished=False)
    lines, complete = finish_sweep(folder) if folder.kind == "sweep" else (finish(folder), True)
    print(*lines, sep="\n")
    return 0 if complete else 1
