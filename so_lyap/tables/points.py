"""The ways a table writes a rotation or a direction: finding, reading and writing each."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import roma
import torch
from torch import Tensor
from torch.linalg import vector_norm

from so_lyap.errors import InputError
from so_lyap.tables.columns import describe_missing, find_set, parse_name
from so_lyap.tables.text import Rows, Table
from so_lyap.tables.units import Conventions, unit_size

# Entries rounded to two decimals stay within this distance of a unit vector or a rotation.
TOLERANCE = 0.02

_TITLES = {
    "quaternion": "Hamilton quaternion x, y, z, w",
    "matrix": "rotation matrix, row by row",
    "rotvec": "rotation vector",
    "euler": "yaw, pitch, roll about the moving z, y, x",
    "angle": "angle",
    "vector": "unit vector",
    "geographic": "latitude, longitude",
}
_DEFAULT_UNIT = {"rotvec": "rad", "angle": "rad", "geographic": "deg", "euler": None}


@dataclass(frozen=True)
class PointColumns:
    """The columns that hold one point of a sphere or a rotation group."""

    form: str
    indices: tuple[int, ...]
    conventions: Conventions
    units: tuple[str, ...] = ()
    unit_assumed: bool = False

    @property
    def is_rotation(self) -> bool:
        return self.form not in ("vector", "geographic")

    def describe(self, names: Sequence[str]) -> str:
        text = f"{_TITLES[self.form]} = {', '.join(names[i] for i in self.indices)}"
        if self.units:
            text += f" in {', '.join(dict.fromkeys(self.units))}"
        if self.is_rotation:
            text += ", world to body" if self.conventions.world_to_body else ", body to world"
        return text

    def read(self, rows: Rows) -> Tensor:
        """Points exactly on the manifold, in float64: (rows, n) or (rows, n, n)."""
        points = self._to_points(rows.numbers(self.indices) * self._scale(), rows)
        return points.mT if self.is_rotation and self.conventions.world_to_body else points

    def write(self, points: Tensor, rows: Rows) -> Tensor:
        """The inverse of `read`. Where there is a choice, it stays near the values in `rows`."""
        near = rows.numbers(self.indices) * self._scale()
        if self.is_rotation and self.conventions.world_to_body:
            points = points.mT
        match self.form:
            case "quaternion":
                values = roma.rotmat_to_unitquat(points)
                values = torch.where((values * near).sum(-1, keepdim=True) < 0, -values, values)
            case "rotvec":
                values = roma.rotmat_to_rotvec(points)
            case "euler":
                values = roma.rotmat_to_euler("ZYX", points)
            case "angle":
                values = torch.atan2(points[:, 1, :1], points[:, 0, :1])
            case "geographic":
                x, y, z = points.unbind(-1)
                longitude = torch.atan2(y, x)
                longitude = torch.where(near[:, 1] > math.pi, longitude % math.tau, longitude)
                values = torch.stack([torch.atan2(z, torch.hypot(x, y)), longitude], -1)
            case _:
                values = points.flatten(1)
        return values / self._scale()

    def _scale(self) -> Tensor:
        sizes = [unit_size("angle", unit) for unit in self.units]
        return torch.tensor(sizes or [1.0], dtype=torch.float64)

    def _to_points(self, values: Tensor, rows: Rows) -> Tensor:
        if self.unit_assumed and self.is_rotation:
            option = self.conventions.option("angle_unit")
            problem = f"this is over a full turn in radians; say rad or deg with {option}"
            rows.require(values.abs().amax(-1) <= math.tau + TOLERANCE, problem, self.indices)
        match self.form:
            case "quaternion" | "vector":
                length = vector_norm(values, dim=-1)
                problem = f"the {self.form} is not of length 1; correct or normalise it"
                rows.require((length - 1).abs() <= TOLERANCE, problem, self.indices)
                unit = values / length[:, None]
                return roma.unitquat_to_rotmat(unit) if self.is_rotation else unit
            case "rotvec":
                return roma.unitquat_to_rotmat(roma.rotvec_to_unitquat(values))
            case "euler":
                return roma.euler_to_rotmat("ZYX", values)
            case "angle":
                cos, sin = values.cos(), values.sin()
                return torch.cat([cos, -sin, sin, cos], -1).unflatten(-1, (2, 2))
            case "geographic":
                latitude, longitude = values.unbind(-1)
                good = (latitude.abs() <= math.pi / 2 + 1e-4) & (longitude.abs() <= math.tau + 1e-4)
                problem = "latitude must be within ±90° and longitude within ±360°"
                rows.require(good, problem, self.indices)
                across = latitude.cos()
                return torch.stack(
                    [across * longitude.cos(), across * longitude.sin(), latitude.sin()], -1
                )
        n = math.isqrt(len(self.indices))
        matrix = values.unflatten(-1, (n, n))
        defect = (matrix.mT @ matrix - torch.eye(n)).abs().amax((-2, -1))
        rows.require(defect <= 2 * TOLERANCE, "the matrix is not orthogonal", self.indices)
        problem = "the matrix has determinant -1, so it is a reflection and not a rotation"
        rows.require(torch.linalg.det(matrix) > 0, problem, self.indices)
        return roma.special_procrustes(matrix) if len(rows) else matrix


def find_points(
    table: Table, n: int, rotation: bool, conventions: Conventions, later: bool = False
) -> PointColumns:
    """The columns of a point of SO(n), or of the sphere in Rⁿ; if `later`, those named `_next`."""
    wanted, spellings = _rotation_forms(n) if rotation else _direction_forms(n)
    found = find_set(table.names, wanted, later)
    if found is None:
        spellings = [[name + "_next" * later for name in choice] for choice in spellings]
        what = f"rotation in SO({n})" if rotation else f"direction in {n} dimensions"
        missing = describe_missing(table.names, spellings)
        raise InputError(f"{table.source} holds no {'next ' * later}{what}: {missing}")
    form, indices = found.family, found.indices
    names = [table.names[i] for i in indices]
    if form == "numbered":
        _require_order(conventions, f"The columns {', '.join(names)} do not")
        indices = indices[1:] + indices[:1] if conventions.quaternion_order == "wxyz" else indices
    if form in ("numbered", "vector", "state"):
        form = "quaternion" if rotation else "vector"
    if form not in _DEFAULT_UNIT:
        return PointColumns(form, indices, conventions)
    stated = [conventions.unit("angle", name, parse_name(name).unit) for name in names]
    known = set(filter(None, stated))
    default = known.pop() if len(known) == 1 else _DEFAULT_UNIT[form]
    units = tuple(unit or default or "" for unit in stated)
    if not all(units):
        raise InputError(
            f"The Euler angles {', '.join(names)} have no unit. Say deg or rad with "
            f"{conventions.option('angle_unit')}, or in the header, as in roll_deg."
        )
    return PointColumns(form, indices, conventions, units, unit_assumed=not any(stated))


def name_bare_columns(table: Table, n: int, rotation: bool, d: int, given: Conventions) -> None:
    """Names the columns of a table with no header, where its width leaves one reading."""
    if table.named:
        return
    width = len(table.names)
    is_tum = width == 8 and d == 0
    if not rotation or n != 3 or not (is_tum or width == 4 + d):
        raise InputError(
            f"{table.source} has no header. Add a first line that names its {width} columns"
            + (f"; {given.option('quaternion_order')} alone is not enough." if rotation else ".")
        )
    if not (is_tum and table.separator in " \t"):
        _require_order(given, f"{table.source} has no header, so it does not")
    quaternion = tuple(f"q{axis}" for axis in given.quaternion_order or "xyzw")
    before = ("timestamp", "tx", "ty", "tz") if is_tum else ()
    table.names = (*before, *quaternion, *(f"x{i + 1}" for i in range(d)))


def _require_order(conventions: Conventions, subject: str) -> None:
    if conventions.quaternion_order is None:
        raise InputError(
            f"{subject} say which part of the quaternion is the scalar. Say wxyz or xyzw with "
            f"{conventions.option('quaternion_order')}, or name the columns qw, qx, qy, qz."
        )


type _Forms = tuple[list[tuple[str, Sequence[str]]], list[list[str]]]


def _rotation_forms(n: int) -> _Forms:
    """The sets of columns to look for, best first, and how a message spells the usual ones."""
    matrices: list[tuple[str, Sequence[str]]] = [
        ("matrix", [f"{i}{mark}{j}" for i, j in product(range(base, base + n), repeat=2)])
        for base in (1, 0)
        for mark in (("", "_") if n < 10 else ("_",))
    ]
    entries = [f"r{part}" for part in matrices[0][1]]
    if n == 2:
        return [("angle", [""]), *matrices], [["angle"], entries]
    if n > 3:
        return matrices, [entries]
    return [
        ("quaternion", "xyzw"),
        *matrices,
        ("rotvec", "xyz"),
        ("euler", ["yaw", "pitch", "roll"]),
        ("numbered", "0123"),
        ("numbered", "1234"),
        ("vector", "xyzw"),
    ], [["qw", "qx", "qy", "qz"], entries, ["rx", "ry", "rz"], ["roll", "pitch", "yaw"]]


def _direction_forms(n: int) -> _Forms:
    numbers = [str(i + 1) for i in range(n)]
    if n == 3:
        wanted = [("geographic", ["lat", "lon"]), ("vector", list("xyz")), ("state", numbers)]
        return [*wanted], [["x", "y", "z"], ["latitude", "longitude"]]
    plane = [("vector", ["x", "y"])] if n == 2 else []
    return [("state", numbers), *plane], [[f"x{number}" for number in numbers]]
