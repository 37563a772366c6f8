"""A monitor as a C99 header."""

import math
import re
import textwrap
import unicodedata
from collections.abc import Iterator
from typing import Any

import jinja2

from so_lyap.export.monitor import MARGIN, Monitor
from so_lyap.graph import Graph, Network

# Any other operation is the function of that name in math.h. Like torch's, and unlike fmin and
# fmax, min and max pass a NaN on.
_EXPRESSIONS = {
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "mul": "{0} * {1}",
    "div": "{0} / {1}",
    "neg": "-{0}",
    "abs": "fabs({0})",
    "sigmoid": "1 / (1 + exp(-{0}))",
    "sign": "({0} > 0) - ({0} < 0)",
    "min": "{0} < {1} || isnan({0}) ? {0} : {1}",
    "max": "{0} > {1} || isnan({0}) ? {0} : {1}",
    "lt": "{0} < {1}",
    "le": "{0} <= {1}",
    "eq": "{0} == {1}",
    "where": "{0} != 0 ? {1} : {2}",
}


def c_header(monitor: Monitor, stem: str) -> str:
    graph, name = monitor.graph, prefix(stem)
    networks = list(dict.fromkeys(node.data for node in graph.nodes if node.op == "network"))
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("so_lyap.export"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"number": _number, "numbers": _numbers, "comment": _comment}
    return environment.get_template("monitor.h.jinja").render(
        monitor.facts,
        name=name,
        NAME=name.upper(),
        margin=MARGIN,
        networks=networks,
        statements=_statements(graph, monitor.region.system.n, networks, name),
        outputs=graph.outputs,
    )


def prefix(stem: str) -> str:
    """The C identifier nearest to a file's name."""
    plain = unicodedata.normalize("NFKD", stem).encode("ascii", "ignore").decode()
    name = "_".join(re.findall("[A-Za-z0-9]+", plain))
    return name if name[:1].isalpha() else f"region_{name}".rstrip("_")


def _statements(graph: Graph, n: int, networks: list[Network], name: str) -> Iterator[str]:
    for index, (op, args, data) in enumerate(graph.nodes):
        given = [f"t{arg}" for arg in args]
        match op:
            case "network":
                yield f"const double u{index}[] = {{{', '.join(given)}}};"
                yield f"double t{index}[{data.outputs}];"
                yield f"{name}_network{networks.index(data)}(u{index}, t{index});"
                continue
            case "input":
                value = f"R[{data}]" if data < n * n else f"x[{data - n * n}]"
            case "const":
                value = _number(data)
            case "pick":
                value = f"{given[0]}[{data}]"
            case "pow":
                value = f"pow({given[0]}, {_number(data)})"
            case _:
                value = _EXPRESSIONS.get(op, f"{op}({', '.join(given)})").format(*given)
        yield f"const double t{index} = {value};"


def _number(value: float) -> str:
    text = repr(float(value))
    return text if math.isfinite(value) else text.replace("inf", "HUGE_VAL").replace("nan", "NAN")


def _numbers(values: Any) -> str:
    return "\n    ".join(textwrap.wrap(", ".join(map(_number, values)), 96, break_on_hyphens=False))


def _comment(text: str) -> str:
    """The user's text, without what could end a comment or splice a line."""
    return re.sub(r"[^\w .,:()+-]", "_", text, flags=re.ASCII)
