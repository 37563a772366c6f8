"""What a column's name means, in the spellings that real logs use."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from so_lyap.errors import InputError
from so_lyap.tables.units import is_unit

_BEFORE = r"(?P<before>(\w+_)?)"
_BETWEEN = r"(?P<between>(_\w+?)??)_?"
_AFTER = r"(?P<after>(_\w+)?)"
_QUATERNION = "(q|quat|quaternion|ori|orientation|att|attitude|rot|rotation)"
_RATE = "(w|omega|ω|gyro?|gyroscope|rates?|ang(ular)?_?(vel(ocity)?|rate|speed))"

# Each pattern names one part of one family. Words around it, such as a frame, label the set.
_FAMILIES = [
    (family, re.compile(pattern))
    for family, pattern in [
        ("quaternion", rf"{_BEFORE}{_QUATERNION}{_BETWEEN}(?P<part>[wxyz]){_AFTER}"),
        ("numbered", rf"{_BEFORE}(q|quat|quaternion){_BETWEEN}(?P<part>[0-4]){_AFTER}"),
        ("matrix", r"(r|m|rot|dcm)_(?P<part>\d\d|\d+_\d+)"),
        ("rotvec", r"(r|rv|rot_?vec|rotation_vector)_?(?P<part>[xyz])"),
        ("rate", rf"{_BEFORE}{_RATE}{_BETWEEN}(?P<part>[xyz]|\d+){_AFTER}"),
        ("mavlink", r"(?P<part>roll|pitch|yaw)_?speed"),
        ("euler", rf"{_BEFORE}(?P<part>roll|pitch|yaw)(_angle)?{_AFTER}"),
        ("angle", r"(?P<part>)(angle|theta|θ)"),
        ("speed", rf"(?P<part>)({_RATE}|theta_?dot|x)"),
        ("state", r"x_(?P<part>\d+)"),
        ("aircraft", r"(?P<part>[pqr])"),
        ("geographic", rf"{_BEFORE}(?P<part>lat|lon|lng)(itude|g|gitude)?{_AFTER}"),
        ("vector", rf"{_BEFORE}(?P<part>[wxyz])"),
    ]
]

# Words that mark a column as something other than the state itself.
_OTHER = re.compile(
    r"^b$|(^|_)(bias|des|desired|d|sp|setpoint|cmd|command|ref|target|goal|err|error|std|sigma|var|"
    r"cov|dot|rate|speed|vel|velocity|acc|accel|acceleration|offset|prev|input|world|inertial)(_|$)"
)


@dataclass(frozen=True)
class Name:
    """A column's name, taken apart: `roll_next [deg]` has the stem `roll`."""

    stem: str
    unit: str
    later: bool


@lru_cache(maxsize=4096)
def parse_name(name: str) -> Name:
    unit = ""
    if bracket := re.search(r"[\[(]([^\[\]()]*[^\d\[\]()][^\[\]()]*)[\])]", name):
        unit = bracket[1].strip(" -")
        name = name.replace(bracket[0], " ")
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    words = re.findall(r"\d+|°|[^\W\d_]+", spaced)
    later = len(words) > 1 and "next" in words
    words = [word for word in words if not (later and word == "next")]
    # A unit may also be the last words of the name, as in `wx_deg_s`.
    for start in range(max(1, len(words) - 3), len(words)):
        if not unit and is_unit(ending := "".join(words[start:])) and ending != "d":
            unit, words = ending, words[:start]
    return Name("_".join(words), unit, later)


@lru_cache(maxsize=4096)
def _roles(stem: str) -> list[tuple[str, str, str]]:
    """The (family, label, part) triples that a stem could be."""
    roles = []
    for family, pattern in _FAMILIES:
        if match := pattern.fullmatch(stem):
            around = (match.groupdict().get(key) or "" for key in ("before", "between", "after"))
            label = "_".join(filter(None, (words.strip("_") for words in around)))
            if not _OTHER.search(label):
                roles.append((family, label, match["part"].replace("lng", "lon")))
    return roles


def is_state(name: str) -> bool:
    """Whether a column of this name could hold part of a state."""
    return bool(_roles(parse_name(name).stem))


@dataclass(frozen=True)
class Found:
    """The columns of one complete set, in the order that was asked for."""

    family: str
    indices: tuple[int, ...]


def find_set(
    names: Sequence[str], wanted: Sequence[tuple[str, Sequence[str]]], later: bool = False
) -> Found | None:
    """The first of the `wanted` (family, parts) that is complete. Plain names go first."""
    sets: dict[tuple[str, str], dict[str, list[int]]] = {}
    for index, name in enumerate(map(parse_name, names)):
        for family, label, part in _roles(name.stem) if name.later == later else ():
            sets.setdefault((family, label), {}).setdefault(part, []).append(index)
    for plain in (True, False):
        for family, parts in wanted:
            complete = [
                columns
                for (kind, label), columns in sets.items()
                if kind == family and (not label) == plain and all(p in columns for p in parts)
            ]
            if not complete:
                continue
            for part in parts:
                rivals = [repr(names[index]) for columns in complete for index in columns[part]]
                if len(rivals) > 1:
                    raise InputError(
                        f"The columns {' and '.join(rivals)} could each be the same part of the "
                        "state. Rename or remove those that are not meant."
                    )
            return Found(family, tuple(complete[0][part][0] for part in parts))
    return None


def find_named(names: Sequence[str], wanted: str) -> int | None:
    """The column that the user calls `wanted`, in any letter case, with or without its unit."""
    exact = [i for i, name in enumerate(names) if name.casefold() == wanted.strip("# ").casefold()]
    goal = parse_name(wanted)
    alike = [
        i
        for i, name in enumerate(map(parse_name, names))
        if (name.stem, name.later) == (goal.stem, goal.later) and goal.unit in ("", name.unit)
    ]
    matches = exact or alike
    if len(matches) > 1:
        raise InputError(f"{len(matches)} columns are called {wanted!r}. Rename all but one.")
    return matches[0] if matches else None


def describe_missing(names: Sequence[str], choices: Sequence[Sequence[str]]) -> str:
    """Says what the most nearly complete of the `choices` of columns lacks."""
    present = {role[::2] for name in names for role in _roles(parse_name(name).stem)}
    has_later = {parse_name(name).stem for name in names if parse_name(name).later}

    def absent(choice: Sequence[str]) -> list[str]:
        parsed = [(column, parse_name(column)) for column in choice]
        return [
            column
            for column, name in parsed
            if _roles(name.stem)[0][::2] not in present
            or (name.later and name.stem not in has_later)
        ]

    nearest = max(choices, key=lambda choice: 1 - len(absent(choice)) / len(choice))
    lacking = absent(nearest)
    spelled = [",".join(c) if len(c) < 5 else f"{c[0]} to {c[-1]}" for c in choices]
    hint = f"there is no column {', '.join(lacking)}; " if 0 < len(lacking) < len(nearest) else ""
    shown = ", ".join(names[:40]) + (", ..." if len(names) > 40 else "")
    return f"{hint}give {', or '.join(spelled)}. Its columns are: {shown}."
