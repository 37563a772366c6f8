"""`so-lyap export`: a run's region as a C header or an ONNX model."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from so_lyap.errors import InputError
lazy from so_lyap import export
lazy from so_lyap.export.c_header import prefix
lazy from so_lyap.runs.folder import MANIFEST, RunFolder
lazy from so_lyap.runs.roa import RoaRun


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", metavar="RUN", help="the folder that `train` made")
    parser.add_argument(
        "--format",
        required=True,
        type=str.lower,
        choices=("c", "onnx"),
        help="a C99 header, or an ONNX model",
    )
    parser.add_argument("--out", required=True, type=Path, metavar="FILE", help="the file to write")
    parser.add_argument(
        "--proved", action="store_true", help="the proved region in place of the tested one"
    )


def run(arguments: Namespace) -> None:
    region = RoaRun(RunFolder.open(arguments.folder, kind="roa")).region
    path = arguments.out.expanduser()
    if path.is_dir():
        raise InputError(f"--out {path} is a folder. Name a file, such as {path / 'region.h'}.")
    if path.exists() and (path.parent / MANIFEST).exists() and path.suffix not in (".h", ".onnx"):
        raise InputError(f"--out {path} would replace one of a run's files. Name another file.")
    region.sublevels(arguments.proved)  # Refuses an unproved run before any folder is made.
    path.parent.mkdir(parents=True, exist_ok=True)
    monitor = export.write(region, arguments.format, path, arguments.proved)
    if monitor.level:
        print(f"Wrote the {monitor.guarantee} region, V < {monitor.level:.6g}, to {path}")
    else:
        print(f"Wrote {path}. The region is empty, so it calls every state outside.")
    if arguments.format == "c":
        print(f"Call {prefix(path.stem)}_contains(R, x) or {prefix(path.stem)}_value(R, x).")
    else:
        print("It maps R and x, in float64, to `value` and `inside`.")
