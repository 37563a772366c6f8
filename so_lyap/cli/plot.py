"""`so-lyap plot`: a run's figures and report, drawn again from what it stores."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from so_lyap.errors import InputError
lazy from so_lyap.experiments import typed
lazy from so_lyap.experiments.jobs import stored_recipe
lazy from so_lyap.experiments.roa import draw_slices, redraw
lazy from so_lyap.experiments.sweep import resummarise
lazy from so_lyap.runs.folder import RESULT, RunFolder
lazy from so_lyap.runs.roa import RoaRun

FORMATS = (".png", ".pdf", ".svg")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="the folder of a run or a sweep")
    parser.add_argument(
        "--slice",
        action="append",
        default=[],
        metavar="A,B",
        help="two coordinates to draw, such as rx,wx; repeat it for more panels",
    )
    parser.add_argument(
        "--at",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="another coordinate's value, such as wz=0.3; by default each is at the target",
    )
    parser.add_argument(
        "--out", type=Path, metavar="FILE", help="draw the slices to a .png, .pdf or .svg instead"
    )


def run(arguments: Namespace) -> None:
    pairs = (word.partition("=") for word in arguments.at)
    at = {name: typed.convert(f"--at {name}", value or "empty", float) for name, _, value in pairs}
    out = arguments.out
    if out and not (out.suffix.lower() in FORMATS and out.parent.is_dir()):
        raise InputError(f"--out {out} must be a {', '.join(FORMATS)} file in an existing folder.")
    sliced = arguments.slice or at or out
    folder = RunFolder.open(arguments.run, "roa" if sliced else None, finished=False)
    if folder.kind != "sweep":
        folder = RunFolder.open(arguments.run)
    if out:
        draw_slices(RoaRun(folder), out, arguments.slice, at)
        print(out)
        return
    with folder.locked():
        if folder.kind == "sweep":
            resummarise(folder)
        elif folder.kind == "roa":
            redraw(folder, None, arguments.slice, at)
        else:
            stored_recipe(folder)[0].draw(folder, folder.read(RESULT, dict))
    print(*sorted([*folder.path.glob("*.png"), *folder.path.glob("*.html")]), sep="\n")
