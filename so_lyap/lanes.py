"""A few floats that numba treats as one number, for work on several cells or matrices at once.

Each operation here is one IEEE 754 operation on every lane; a product and a sum may fuse. Without
numba the same code runs on NumPy vectors, which is how the tests plant faults in it.
Proofs trust this file.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_jitable, register_model, type_callable

#: Two of the processor's vectors.
WIDTH = 16 if binding.get_host_cpu_features().get("avx512f") else 8

#: A float for each cell or matrix.
type Lanes = Any
#: A sequence of `Lanes`. A slice is a view, and only its start counts.
type Rows = Any

#: Lets compiled code call a plain function.
compiled: Callable[[Callable[..., Any]], Callable[..., Any]] = register_jitable(
    error_model="numpy", _nrt=False, forceinline=True
)


def rows(array: Any) -> Rows:
    """The rows of a contiguous float64 array whose last axis has length WIDTH."""
    return array.reshape(-1, WIDTH)


def full(value: float) -> Lanes:
    return np.full(WIDTH, float(value))


def two_to(exponent: Lanes) -> Lanes:
    """2 to a whole power between -1022 and 1023."""
    return np.exp2(exponent)


def _register(name: str, machine_type: ir.Type) -> types.Type:
    kind = type(name, (types.Type,), {"__module__": __name__})
    globals()[name] = kind  # numba's cache pickles types by name

    class Model(models.PrimitiveModel):
        def __init__(self, manager: Any, numba_type: types.Type) -> None:
            super().__init__(manager, numba_type, machine_type)

    register_model(kind)(Model)
    return kind(name)


_FLOATS = ir.VectorType(ir.DoubleType(), WIDTH)
_INTEGERS = ir.VectorType(ir.IntType(64), WIDTH)
_LANES = _register("_Lanes", _FLOATS)
_MASK = _register("_Mask", ir.VectorType(ir.IntType(1), WIDTH))
_ROWS = _register("_Rows", _FLOATS.as_pointer())


def _spread(context: Any, builder: Any, value: Any, kind: types.Type) -> Any:
    if not isinstance(kind, types.Number):
        return value
    scalar = context.cast(builder, value, kind, types.float64)
    first = builder.insert_element(_FLOATS(None), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))


def _define(function: Any, result: Any, forms: list[tuple[Any, ...]], emit: Any) -> None:
    """Gives a function its meaning on these argument types. A number stands for equal lanes."""

    def typer(*given: Any) -> Any:
        for form in forms:
            pairs = zip(given, form, strict=False)
            fit = (isinstance(a, b) if isinstance(b, type) else a == b for a, b in pairs)
            if len(given) == len(form) and all(fit):
                return result
        return None

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pairs = zip(args, signature.args, strict=True)
        if function not in (operator.getitem, operator.setitem):
            args = [_spread(context, builder, value, kind) for value, kind in pairs]
        if function is rows:
            args = [context.make_array(signature.args[0])(context, builder, args[0]).data]
        return emit(builder, *args)

    typers: dict[int, Any] = {
        1: lambda a: typer(a),
        2: lambda a, b: typer(a, b),
        3: lambda a, b, c: typer(a, b, c),
    }
    type_callable(function)(lambda _: typers[len(forms[0])])
    for form in forms:
        lower_builtin(function, *form)(lower)


def _intrinsic(name: str) -> Any:
    def emit(builder: Any, x: Any) -> Any:
        shape = ir.FunctionType(_FLOATS, [_FLOATS])
        symbol = f"llvm.{name}.v{WIDTH}f64"
        return builder.call(cgutils.get_or_insert_function(builder.module, shape, symbol), [x])

    return emit


def _arithmetic(name: str) -> Any:
    return lambda builder, a, b: getattr(builder, name)(a, b, flags=("contract",))


def _comparison(symbol: str) -> Any:
    return lambda builder, a, b: builder.fcmp_ordered(symbol, a, b)


def _extreme(symbol: str) -> Any:
    def emit(builder: Any, a: Any, b: Any) -> Any:
        first = builder.or_(builder.fcmp_ordered(symbol, a, b), builder.fcmp_unordered("uno", a, a))
        return builder.select(first, a, b)  # NaN if either is, as in NumPy

    return emit


def _any(builder: Any, mask: Any) -> Any:
    return cgutils.is_true(builder, builder.bitcast(mask, ir.IntType(WIDTH)))


def _two_to(builder: Any, exponent: Any) -> Any:
    biased = builder.bitcast(builder.fadd(exponent, _FLOATS([2.0**52 + 1023] * WIDTH)), _INTEGERS)
    return builder.bitcast(builder.shl(biased, _INTEGERS([52] * WIDTH)), _FLOATS)


def _store(builder: Any, start: Any, index: Any, value: Any) -> Any:
    builder.store(value, builder.gep(start, [index]), align=8)
    return cgutils.get_null_value(cgutils.voidptr_t)


_ONE = [(_LANES,)]
_TWO = [(_LANES, _LANES), (_LANES, types.Number), (types.Number, _LANES)]
for _function, _result, _forms, _emit in (
    (operator.add, _LANES, _TWO, _arithmetic("fadd")),
    (operator.sub, _LANES, _TWO, _arithmetic("fsub")),
    (operator.mul, _LANES, _TWO, _arithmetic("fmul")),
    (operator.truediv, _LANES, _TWO, _arithmetic("fdiv")),
    (operator.neg, _LANES, _ONE, lambda builder, x: builder.fneg(x)),
    (operator.lt, _MASK, _TWO, _comparison("<")),
    (operator.gt, _MASK, _TWO, _comparison(">")),
    (operator.eq, _MASK, _TWO, _comparison("==")),
    (operator.and_, _MASK, [(_MASK, _MASK)], lambda builder, a, b: builder.and_(a, b)),
    (operator.or_, _MASK, [(_MASK, _MASK)], lambda builder, a, b: builder.or_(a, b)),
    (np.any, types.boolean, [(_MASK,)], _any),
    (abs, _LANES, _ONE, _intrinsic("fabs")),
    (np.rint, _LANES, _ONE, _intrinsic("rint")),
    (np.sqrt, _LANES, _ONE, _intrinsic("sqrt")),
    # These four call the C library, lane by lane.
    (np.log, _LANES, _ONE, _intrinsic("log")),
    (np.sin, _LANES, _ONE, _intrinsic("sin")),
    (np.cos, _LANES, _ONE, _intrinsic("cos")),
    (np.arctan, _LANES, _ONE, _intrinsic("atan")),
    (np.maximum, _LANES, _TWO, _extreme(">")),
    (np.minimum, _LANES, _TWO, _extreme("<")),
    (np.where, _LANES, [(_MASK, *form) for form in _TWO], lambda b, *args: b.select(*args)),
    (two_to, _LANES, _ONE, _two_to),
    (full, _LANES, [(types.Number,)], lambda _, x: x),
    (rows, _ROWS, [(types.Array,)], lambda b, data: b.bitcast(data, _FLOATS.as_pointer())),
    (
        operator.getitem,
        _LANES,
        [(_ROWS, types.Integer)],
        lambda b, start, index: b.load(b.gep(start, [index]), align=8),
    ),
    (
        operator.getitem,
        _ROWS,
        [(_ROWS, types.SliceType)],
        lambda b, start, span: b.gep(start, [b.extract_value(span, 0)]),
    ),
    (operator.setitem, types.none, [(_ROWS, types.Integer, _LANES)], _store),
):
    _define(_function, _result, _forms, _emit)
