"""A user's own dynamics, from their Python file."""

import contextlib
import runpy
import sys
from dataclasses import dataclass
from pathlib import Path

from so_lyap.errors import InputError
from so_lyap.graph.tracer import describe, double_precision
from so_lyap.systems.definition import Function, define
from so_lyap.systems.system import System


@dataclass(frozen=True)
class Custom:
    #: "file.py:f", where f(R, x) returns ẋ.
    dynamics: str
    n: int
    bounds: list[list[float]]
    target_rotvec: list[float] | None = None
    target_x: list[float] | None = None
    angle_limits: tuple[float, float] | None = None
    #: "file.py:g", where g(R, x) ≤ 0 must hold for all time.
    constraint: str | None = None

    def build(self, name: str) -> System:
        # What the user's code prints is a log, not a result.
        with contextlib.redirect_stdout(sys.stderr):
            return define(
                name,
                self.n,
                _load("system.dynamics", self.dynamics),
                self.bounds,
                target_rotvec=self.target_rotvec,
                target_x=self.target_x,
                angle_limits=self.angle_limits,
                constraint=_load("system.constraint", self.constraint) if self.constraint else None,
            )


def _load(key: str, reference: str) -> Function:
    file, _, name = reference.rpartition(":")
    if not file or not name.isidentifier():
        raise InputError(f"{key} is {reference!r}. Name a file and a function, as in my.py:f.")
    path = Path(file).expanduser().resolve()
    if not path.is_file():
        raise InputError(f"{key} names {path}, which is not a file. Check the path.")
    sys.path.insert(0, str(path.parent))  # it may import its neighbours, as a script would
    try:
        with double_precision():
            names = runpy.run_path(str(path))
    except (Exception, SystemExit) as error:
        raise InputError(f"{key}: loading {path.name} raised {describe(error)}") from error
    finally:
        sys.path.remove(str(path.parent))
    if not callable(names.get(name)):
        defined = [k for k, v in names.items() if getattr(v, "__module__", "") == "<run_path>"]
        raise InputError(
            f"{key}: {path.name} has no function {name!r}. "
            f"It defines: {', '.join(defined) or 'none'}."
        )
    function: Function = names[name]
    return function
