"""`so-lyap reproduce`: a paper's figure, or one of our own tables."""

from argparse import ArgumentParser, Namespace

from so_lyap.cli.completion import add_overrides, offer
from so_lyap.experiments.registry import KINDS
lazy from so_lyap.experiments.overrides import parse_overrides
lazy from so_lyap.experiments.single import run_single


def add_arguments(parser: ArgumentParser) -> None:
    names = KINDS["reproduction"]
    offer(parser.add_argument("name", metavar="NAME", help=", ".join(names)), lambda *_: names)
    add_overrides(parser, "such as preset=quick seed=1 out=DIR")


def run(arguments: Namespace) -> None:
    values = parse_overrides(arguments.overrides) | {"reproduction": [arguments.name]}
    print(*run_single("reproduction", values, arguments.command_line), sep="\n")
