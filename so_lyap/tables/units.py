"""Units, and the options that settle what a header leaves open."""

import math
import re
from dataclasses import dataclass

from so_lyap.errors import InputError

_DEGREE = math.pi / 180

# For each quantity: the unit's name, its size in SI units, and how logs spell it.
_UNITS = {
    "angle": {"rad": (1.0, "rad(ian)?s?"), "deg": (_DEGREE, "deg(ree)?s?|°")},
    "rate": {
        "rad/s": (1.0, "rad(ian)?s?(per|p)?s(ec(ond)?)?1?"),
        "deg/s": (_DEGREE, "(deg(ree)?s?|°)(per|p)?s(ec(ond)?)?1?|dps"),
        "rpm": (math.tau / 60, "rpm|revmin"),
    },
    "time": {
        "s": (1.0, "s|sec(ond)?s?"),
        "ms": (1e-3, "ms(ec)?|milli(s|seconds?)"),
        "us": (1e-6, "[uµμ]s(ec)?|micro(s|seconds?)"),
        "ns": (1e-9, "ns(ec)?|nano(s|seconds?)"),
        "min": (60.0, "min(ute)?s?"),
        "h": (3600.0, "h|hrs?|hours?"),
        "d": (86400.0, "d|days?"),
    },
}


def unit_name(quantity: str, spelling: str) -> str | None:
    """The name of the unit that `spelling` means, if it is a unit of that quantity."""
    letters = re.sub(r"[^\w°]|_", "", spelling.lower())
    units = _UNITS[quantity].items()
    return next((name for name, (_, form) in units if re.fullmatch(form, letters)), None)


def unit_size(quantity: str, name: str) -> float:
    return _UNITS[quantity][name][0]


def is_unit(spelling: str) -> bool:
    return any(unit_name(quantity, spelling) for quantity in _UNITS)


@dataclass(frozen=True)
class Conventions:
    """What the user says about a table. `prefix` is how messages spell these options."""

    quaternion_order: str | None = None
    angle_unit: str | None = None
    rate_unit: str | None = None
    time_unit: str | None = None
    world_to_body: bool = False
    prefix: str = "--"

    def __post_init__(self) -> None:
        if self.quaternion_order not in (None, "wxyz", "xyzw"):
            option = self.option("quaternion_order")
            raise InputError(f"{option} is {self.quaternion_order!r}: give wxyz or xyzw.")
        for quantity, units in _UNITS.items():
            given = getattr(self, f"{quantity}_unit")
            if given is not None and unit_name(quantity, given) is None:
                option = self.option(f"{quantity}_unit")
                raise InputError(f"{option} is {given!r}: give {' or '.join(units)}.")

    def option(self, field: str) -> str:
        return self.prefix + (field.replace("_", "-") if self.prefix == "--" else field)

    def unit(self, quantity: str, column: str, stated: str) -> str | None:
        """The unit of a column whose header states `stated`, or None if nothing gives one."""
        option = self.option(f"{quantity}_unit")
        given = unit_name(quantity, getattr(self, f"{quantity}_unit") or "")
        header = unit_name(quantity, stated)
        if header and given and header != given:
            raise InputError(
                f"Column {column!r} is in {header}, but {option} says {given}. Correct one of them."
            )
        if stated and not header and not given:
            raise InputError(
                f"Column {column!r} has the unit {stated!r}, which is no known {quantity} unit. "
                f"Convert it to {' or '.join(_UNITS[quantity])}, or name its unit with {option}."
            )
        return header or given
