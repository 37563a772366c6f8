"""Spells the core's own Python as CUDA C++, so that a GPU runs the arithmetic that was reviewed.

It knows only the forms that the core uses, and raises on any other. The compiler rejects the rest
of what would change the meaning: a name used outside its block, and a float put in an integer.
"""

import ast
import inspect
import math
import operator
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from so_lyap import lanes
from so_lyap.proof.core import machine

#: These are in gpu.cu, or in CUDA's own library.
_GIVEN: dict[Any, str] = {
    **{each: each.__name__ for each in (np.rint, np.sqrt, np.log, np.sin, np.cos, np.where)},
    **{each: each.__name__ for each in (np.maximum, np.minimum, lanes.two_to, len)},
    **{np.arctan: "atan", abs: "fabs", min: "least", max: "most"},
    **{lanes.full: "double", int: "Int", np.uint64: "Int"},
}
_SIGNS: dict[type, str] = {
    **{ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.BitAnd: "&", ast.BitOr: "|"},
    **{ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="},
    **{ast.Div: "/", ast.FloorDiv: "/", ast.Mod: "%"},  # counts are never negative
}
_DECLARED = {"Lanes": "double", "taylor.Form": "Tuple<5>"}


@cache
def source() -> str:
    """gpu.cu, with `machine.bound_block` and all that it calls in their place."""
    functions: dict[str, str] = {}
    _include(machine.bound_block, functions)
    frame = Path(__file__).with_name("gpu.cu").read_text(encoding="utf-8")
    return frame.replace("// THE CORE", "\n\n".join(functions.values()))


def _include(function: Callable[..., Any], functions: dict[str, str]) -> str:
    name = f"{function.__module__.rpartition('.')[2]}_{function.__name__.lstrip('_')}"
    if name not in functions:
        tree: Any = ast.parse(inspect.getsource(function)).body[0]
        names = [each.arg for each in tree.args.args]
        body = _Speller(function.__globals__, functions, tree).block(tree.body, {*names})
        parameters = ", ".join(f"auto {each}_" for each in names)
        functions[name] = f"DEVICE auto {name}({parameters}) {body}"
    return name


class _Speller:
    def __init__(self, scope: dict[str, Any], functions: dict[str, str], tree: Any) -> None:
        self.scope, self.functions = scope, functions
        stored = [n for n in ast.walk(tree) if isinstance(getattr(n, "ctx", None), ast.Store)]
        self.locals = {each.id for each in stored if isinstance(each, ast.Name)}
        self.locals |= {each.arg for each in tree.args.args}

    def block(self, statements: list[ast.stmt], known: set[str]) -> str:
        """`known` are the names declared around the block."""
        known = {*known}
        return "{\n" + "\n".join(self._statement(each, known) for each in statements) + "\n}"

    def _statement(self, node: ast.stmt, known: set[str]) -> str:
        match node:
            case ast.Expr(ast.Constant(str())):
                return ""
            case ast.Expr(value):
                return f"{self._value(value)};"
            case ast.Return(ast.expr() as value):
                return f"return {self._value(value)};"
            case ast.AnnAssign(ast.Name(name), kind, None):
                known.add(name)
                return f"{_DECLARED[ast.unparse(kind)]} {name}_;"
            case ast.AugAssign(target, op, value):
                return self._assign(target, self._value(ast.BinOp(target, op, value)), known)
            case ast.Assign(targets, value):
                # The whole right side is evaluated before any name changes.
                held, first = f"t{node.lineno}", targets[0]
                if not isinstance(first, ast.Tuple):
                    values, pairs = {held: value}, [(target, held) for target in targets]
                elif isinstance(value, ast.Tuple):
                    values = {f"{held}_{k}": each for k, each in enumerate(value.elts)}
                    pairs = list(zip(first.elts, values, strict=True))
                else:
                    values = {held: value}
                    pairs = [(each, f"{held}.at[{k}]") for k, each in enumerate(first.elts)]
                lines = [f"auto {name} = {self._value(each)};" for name, each in values.items()]
                return " ".join([*lines, *(self._assign(*pair, known) for pair in pairs)])
            case ast.If(test, body, otherwise):
                branches = (self.block(each, known) for each in (body, otherwise))
                return f"if ({self._value(test)}) " + " else ".join(branches)
            case ast.For(ast.Name(name), over, body, []) if name not in known:
                return self._loop(f"{name}_", over, self.block(body, known | {name}))
        raise NotImplementedError(ast.unparse(node))

    def _assign(self, target: ast.expr, value: str, known: set[str]) -> str:
        if isinstance(target, ast.Name) and target.id not in known:
            known.add(target.id)
            return f"auto {target.id}_ = {value};"
        return f"{self._value(target)} = {{{value}}};"

    def _loop(self, k: str, over: ast.expr, body: str) -> str:
        if not (isinstance(over, ast.Call) and self._global(over.func) is range):
            return "\n".join(f"{{ auto {k} = {_literal(x)}; {body} }}" for x in self._global(over))
        ends = [self._value(each) for each in over.args[:2]]
        start, stop = ["0", *ends][-2:]
        step = operator.index(self._global(over.args[2])) if over.args[2:] else 1
        test = f"{k} {'<' if step > 0 else '>'} end"
        return f"for (Int {k} = {start}, end = {stop}; {test}; {k} += {step}) {body}"

    def _global(self, node: ast.expr) -> Any:
        return eval(ast.unparse(node), self.scope)

    def _value(self, node: ast.expr) -> str:
        names = {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}
        if not names & self.locals and not any(isinstance(n, ast.Call) for n in ast.walk(node)):
            return _literal(self._global(node))
        spell = self._value
        match node:
            case ast.Name(name):
                return f"{name}_"
            case ast.UnaryOp(ast.USub(), a):
                return f"(-{spell(a)})"
            case ast.BinOp(a, op, b):
                cast = {ast.Div: "double({})", ast.FloorDiv: "Int{{{}}}"}.get(type(op), "{}")
                return f"({cast.format(spell(a))} {_SIGNS[type(op)]} {cast.format(spell(b))})"
            case ast.Compare(first, ops, rest):
                links = zip([first, *rest], ops, rest, strict=False)
                tests = (f"{spell(a)} {_SIGNS[type(op)]} {spell(b)}" for a, op, b in links)
                return f"({' && '.join(tests)})"
            case ast.IfExp(test, a, b):
                return f"({spell(test)} ? {spell(a)} : {spell(b)})"
            case ast.Tuple(parts):
                return f"Tuple<{len(parts)}>{{{{{', '.join(map(spell, parts))}}}}}"
            case ast.Subscript(a, ast.Tuple([row, column])):
                return spell(ast.Subscript(ast.Subscript(a, row), column))
            case ast.Subscript(a, ast.Slice(ast.expr() as start, None, None)):
                return f"({spell(a)} + {spell(start)})"
            case ast.Subscript(a, index) if not isinstance(index, ast.Slice):
                return f"{spell(a)}[{spell(index)}]"
            case ast.Call(callee, arguments, []):
                function = self._global(callee)
                name = _GIVEN.get(function) or _include(function, self.functions)
                return f"{name}({', '.join(map(spell, arguments))})"
        raise NotImplementedError(ast.unparse(node))


def _literal(number: float) -> str:
    if isinstance(number, int):
        return f"({int(number)})"
    return "INFINITE" if number == math.inf else f"({number.hex()})"
