"""`so-lyap train`: one experiment, or a sweep."""

from argparse import ArgumentParser, Namespace

lazy import yaml

from so_lyap.cli.completion import add_overrides
lazy from so_lyap.experiments.overrides import combinations, parse_overrides
lazy from so_lyap.experiments.single import checked, run_single
lazy from so_lyap.experiments.sweep import run_sweep


def add_arguments(parser: ArgumentParser) -> None:
    add_overrides(parser, "such as system=pendulum_so3 system.kR=2 preset=quick seed=1 out=DIR")
    parser.add_argument(
        "-m", "--multirun", action="store_true", help="sweep, as in system.kR=1,2,4 seed=0,1"
    )
    parser.add_argument(
        "-c", "--cfg", choices=["job"], help="print every key with its value, and run nothing"
    )
    parser.epilog = "`so-lyap list` names the systems, experiments, methods, models and presets."


def run(arguments: Namespace) -> int:
    values = parse_overrides(arguments.overrides, sweep=arguments.multirun)
    complete = True
    if arguments.cfg:
        first = combinations(values)[0]
        own = {key: first[key] for key in first if key != "out" and not key.startswith("hydra")}
        config, recipe = checked("experiment", own)
        shown = config.normalised(recipe).values
        text = yaml.safe_dump(shown, sort_keys=False, allow_unicode=True, default_flow_style=None)
        lines = text.splitlines()
    elif arguments.multirun:
        lines, complete = run_sweep(values, arguments.command_line)
    else:
        lines = run_single("experiment", values, arguments.command_line)
    print(*lines, sep="\n")
    return 0 if complete else 1
