"""`so-lyap new`: a copy of a worked example, under the user's own name."""

import json
import re
import shlex
from argparse import ArgumentParser, Namespace
from importlib.resources import files
from pathlib import Path

from so_lyap.errors import InputError

SUFFIXES = (".yaml", ".py")


def add_arguments(parser: ArgumentParser) -> None:
    names = (file.name for file in files("so_lyap.examples").iterdir())
    parser.add_argument("name", metavar="NAME", help="writes NAME.yaml, and NAME.py if it has code")
    parser.add_argument(
        "--example",
        choices=sorted(name.removesuffix(".yaml") for name in names if name.endswith(".yaml")),
        default="custom",
        help="what to start from (default: custom, a commented f)",
    )


def run(arguments: Namespace) -> None:
    stem = Path(re.sub(r"\.(ya?ml|py)$", "", arguments.name)).expanduser()
    if stem.name in ("", ".."):
        raise InputError(f"'{arguments.name}' is not a name. Try: so-lyap new my_vehicle")
    sources = {
        stem.with_name(stem.name + suffix): source
        for suffix in SUFFIXES
        if (source := files("so_lyap.examples") / f"{arguments.example}{suffix}").is_file()
    }
    for path in sources:
        if path.exists():
            raise InputError(f"{path} exists already. Choose another name, or remove it.")
    # A JSON string is a YAML string too, whatever the name holds.
    opening = json.dumps(f"{stem.name}.py:", ensure_ascii=False).removesuffix('"')
    stem.parent.mkdir(parents=True, exist_ok=True)
    for path, source in sources.items():
        text = source.read_text(encoding="utf-8").replace(f'"{arguments.example}.py:', opening)
        path.write_text(text, encoding="utf-8")
    print(f"Wrote {' and '.join(map(str, sources))}. Edit as you like, then run:")
    print(shlex.join(["so-lyap", "train", f"system={stem}.yaml"]))
