"""`so-lyap completion`: the shell code that turns on Tab, and what Tab then offers."""

import glob
import os
from argparse import Action, ArgumentParser, Namespace
from collections.abc import Callable, Iterable

lazy import argcomplete

from so_lyap.errors import InputError
lazy from so_lyap.experiments import catalog, config
lazy from so_lyap.experiments.overrides import combinations, parse_overrides


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("shell", choices=["bash", "zsh", "fish"])
    parser.epilog = 'Put this in ~/.bashrc: eval "$(so-lyap completion bash)"'


def run(arguments: Namespace) -> None:
    print(argcomplete.shellcode(["so-lyap"], shell=arguments.shell))


def offer(action: Action, words: Callable[..., Iterable[str]]) -> None:
    """`words` takes what has been typed of this argument, and the arguments before it."""
    vars(action)["completer"] = lambda prefix, parsed_args, **_: list(words(prefix, parsed_args))


def add_overrides(parser: ArgumentParser, examples: str) -> None:
    offer(parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help=examples), _words)


def _words(prefix: str, earlier: Namespace) -> list[str]:
    plus = "+" * prefix.startswith("+")
    key, equals, text = prefix.removeprefix(plus).partition("=")
    groups: dict[str, list[str]] = {}
    for folder in catalog.folders():
        groups.setdefault(folder.partition("/")[0], []).extend(catalog.choices(folder))
    del groups["reproduction"]
    if equals:
        paths = [path + "/" * os.path.isdir(path) for path in glob.glob(f"{glob.escape(text)}*")]
        names = groups.get(key, []) + (paths if key == "system" or key not in groups else [])
        return [f"{plus}{key}={name}" for name in names]
    names = [*groups, "seed", "device", "out"]
    if "." in key:
        # Only a dotted key is worth the wait for torch, which the components import.
        try:
            settings = combinations(parse_overrides(earlier.overrides or [], sweep=True))[0]
            names = config.keys(config.resolve("experiment", settings)[0])
        except InputError:
            return []
    return [f"{plus}{name}=" for name in names]
