from typing import Literal

import pytest

from so_lyap.errors import InputError
from so_lyap.experiments.overrides import parse_overrides
from so_lyap.experiments.typed import convert

type Gain = float | list[float]


@pytest.mark.parametrize(
    ("text", "hint", "expected"),
    [
        ("1e-5", float, 1e-5),
        ("1e3", int, 1000),
        ("010", int, 10),
        ("−2", float, -2.0),
        ("9007199254740993", int, 9007199254740993),
        ("[1, 2.5]", Gain, [1.0, 2.5]),
        ("3", Gain, 3.0),
        ("[[-1,1]]", tuple[tuple[float, float], ...], ((-1.0, 1.0),)),
        ("null", float | None, None),
        ("Clip", Literal["tanh", "clip"], "clip"),
        ("yes", bool, True),
        ("007", str, "007"),
        ("dé jà,vu=1.py:f", str, "dé jà,vu=1.py:f"),
        ("'a,b'", str, "a,b"),
        ("[été,b]", list[str], ["été", "b"]),
    ],
)
def test_an_override_takes_its_keys_type(text, hint, expected):
    [value] = parse_overrides([f"key={text}"])["key"]
    converted = convert("key", value, hint)
    assert (converted, type(converted)) == (expected, type(expected))


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ("nan", float),
        ("[1,inf]", Gain),
        ("1e999", float),
        ("1.5", int),
        ("true", float),
        ("2", bool),
        ("0,5", float),
        ("null", str),
        ("[1,2,3]", tuple[float, float]),
        ("hard", Literal["tanh", "clip"]),
    ],
)
def test_a_wrong_value_is_refused_by_its_key(text, hint):
    [value] = parse_overrides([f"key={text}"])["key"]
    with pytest.raises(InputError, match=r"^key must be"):
        convert("key", value, hint)
