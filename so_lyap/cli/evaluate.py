"""`so-lyap evaluate`: another audit of a finished run."""

from argparse import ArgumentParser, Namespace

from so_lyap.errors import InputError
lazy from so_lyap.experiments.evaluate import evaluate
lazy from so_lyap.experiments.limits import check_limits
lazy from so_lyap.experiments.overrides import parse_overrides
lazy from so_lyap.runs.folder import RunFolder

MOST_EFFORT = 100


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a region-of-attraction run")
    parser.add_argument(
        "overrides", nargs="*", metavar="KEY=VALUE", help="seed, or keys such as audit.starts"
    )
    parser.add_argument("--seed", type=int, help="by default a new one each time")
    parser.add_argument(
        "--effort", type=float, default=1, metavar="FACTOR", help="times the run's own effort"
    )
    parser.epilog = "A violation that it finds lowers the stored level. Nothing raises that level."


def run(arguments: Namespace) -> None:
    if not 0 < arguments.effort <= MOST_EFFORT:
        raise InputError(
            f"--effort is {arguments.effort:g}. Give a factor above 0, up to {MOST_EFFORT}."
        )
    settings = {key: value for key, [value] in parse_overrides(arguments.overrides).items()}
    if arguments.seed is not None:
        settings["seed"] = arguments.seed
    check_limits(settings)
    folder = RunFolder.open(arguments.run, "roa")
    print(*evaluate(folder, settings, arguments.effort), sep="\n")
