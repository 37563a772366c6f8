"""The dispatcher. It imports only the command that was asked for, so `--help` is instant."""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

lazy import argcomplete

from so_lyap import __version__
from so_lyap.errors import InputError, WorkError

# Each is a module of this package with `add_arguments(parser)` and `run(arguments)`, which returns
# an exit status or None.
COMMANDS = {
    "train": "run one experiment; with -m, a sweep",
    "reproduce": "rebuild a figure or table",
    "list": "list systems, experiments, methods, models and presets",
    "plot": "draw a run's figures again, with other slices if asked",
    "evaluate": "audit a run again, with a new seed or more effort",
    "verify": "prove as large a region as the time allows",
    "query": "say of each state whether it is inside a run's region",
    "predict": "apply a trained ResNet to a table",
    "export": "write a run's region as a C header or an ONNX model",
    "resume": "finish an interrupted run or sweep",
    "new": "write a commented, runnable system of your own",
    "completion": "print the shell code that turns on Tab completion",
}


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")


def top_parser(*, whole: bool = False) -> Parser:
    parser = Parser(
        prog="so-lyap",
        description="Learn, test and prove regions of attraction on SO(n), and train ResNets that "
        "stay on the sphere or SO(3).",
        epilog="Start with: so-lyap train +system=pendulum_so3",
    )
    parser.add_argument("--version", action="version", version=f"so-lyap {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        parents = [command_parser(name)] if whole else []
        commands.add_parser(name, help=summary, add_help=False, parents=parents)
    return parser


def command_parser(name: str) -> Parser:
    summary = COMMANDS[name]
    parser = Parser(prog=f"so-lyap {name}", description=f"{summary[0].upper()}{summary[1:]}.")
    module = import_module(f"so_lyap.cli.{name}")
    module.add_arguments(parser)
    parser.set_defaults(handler=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    if "_ARGCOMPLETE" in os.environ:
        argcomplete.autocomplete(top_parser(whole=True), always_complete_options=False)
    words = list(sys.argv[1:] if argv is None else argv) or ["--help"]
    try:
        name = top_parser().parse_args(words[:1]).command
        arguments = command_parser(name).parse_intermixed_args(words[1:])
        arguments.command_line = ["so-lyap", *words]
        return arguments.handler(arguments) or 0
    except InputError as error:
        return fail(error, 2)
    except BrokenPipeError:
        # The reader, such as `head`, has seen enough. Python would flush the rest at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (WorkError, OSError, MemoryError, ImportError) as error:
        return fail(error, 1)
    except KeyboardInterrupt as error:
        return fail(error, 130)


def fail(error: BaseException, status: int) -> int:
    plain = {KeyboardInterrupt: "Interrupted.", MemoryError: "Out of memory."}
    notes = getattr(error, "__notes__", [])
    print(f"so-lyap: {plain.get(type(error), error)}", *notes, sep="\n", file=sys.stderr)
    return status
