"""`so-lyap resume`: whatever is left of a run or a sweep."""

from argparse import SUPPRESS, ArgumentParser, Namespace
from pathlib import Path

from so_lyap.errors import InputError
lazy from so_lyap.experiments.jobs import finish
lazy from so_lyap.experiments.launch import take_launcher
lazy from so_lyap.experiments.overrides import parse_overrides
lazy from so_lyap.experiments.sweep import finish_job, finish_sweep
lazy from so_lyap.runs.folder import RunFolder


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", metavar="RUN_OR_SWEEP", help="the folder that `train` made")
    parser.add_argument(
        "overrides",
        nargs="*",
        metavar="KEY=VALUE",
        help="for a sweep, another launcher, such as hydra/launcher=joblib",
    )
    # How a launcher runs one job of a sweep.
    parser.add_argument("--job", action="store_true", help=SUPPRESS)


def run(arguments: Namespace) -> int:
    if arguments.job:
        return 0 if finish_job(Path(arguments.folder), quiet=True) else 1
    folder = RunFolder.open(arguments.folder, finished=False)
    values, sweep = parse_overrides(arguments.overrides), folder.kind == "sweep"
    launching = take_launcher(values) if sweep else {}
    if values:
        raise InputError(f"resume keeps the stored config. Leave out {', '.join(values)}.")
    lines, complete = finish_sweep(folder, launching) if sweep else (finish(folder), True)
    print(*lines, sep="\n")
    return 0 if complete else 1
