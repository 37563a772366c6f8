"""Two routines that compiled code needs in vector form: tanh and a matrix product."""

import functools
import math
from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba.core import cgutils
from numba.extending import intrinsic

#: A tile of a product is as many rows, of this many bytes, as fit in the vector registers.
_TILE_BYTES = 128
_TILE_ROWS = 8 if binding.get_host_cpu_features().get("avx512f") else 2
#: Matrices' sides are padded to a multiple of this.
SIDE = 32


@functools.cache
def tanh_series(dtype: np.dtype[Any]) -> tuple[Any, ...]:
    """The constants of `tanh` in this precision: its range, then expm1's Taylor coefficients."""
    limit, terms = (10, 6) if dtype == np.float32 else (20, 15)
    coefficients = (1 / math.factorial(k) for k in range(terms, 0, -1))
    return tuple(map(dtype.type, (limit, 1 / 32, *coefficients)))


@numba.njit(inline="always", error_model="numpy")
def tanh(a: Any, series: tuple[Any, ...]) -> Any:
    """To a few units in the last place. The C library's would not vectorise."""
    y = (series[0] if abs(a) > series[0] else abs(a)) * series[1]
    e, two = series[2] * y, series[-1] + series[-1]
    for k in range(3, len(series)):
        e = (e + series[k]) * y
    for _ in range(6):  # from expm1(y) to expm1(64 y)
        e *= e + two
    return math.copysign(e / (e + two), a)


@intrinsic
def _add_tile(_: Any, C: Any, A: Any, B: Any, row: Any, column: Any, depth: Any) -> Any:
    """Adds one tile of A @ B to C. The compiler does not keep a tile in registers unaided."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        *arrays, i, j, depth = arguments
        lanes = _TILE_BYTES * 8 // C.dtype.bitwidth
        vector = ir.VectorType(context.get_value_type(C.dtype), lanes)

        def pointer(which: int, *index: Any) -> Any:
            kind = signature.args[which]
            array = context.make_array(kind)(context, builder, arrays[which])
            return cgutils.get_item_pointer(context, builder, kind, array, index)

        def load(address: Any) -> Any:
            return builder.load(builder.bitcast(address, vector.as_pointer()), align=4)

        rows = [builder.add(i, i.type(k)) for k in range(_TILE_ROWS)]
        sums = [cgutils.alloca_once_value(builder, load(pointer(0, r, j))) for r in rows]
        first = ir.VectorType(ir.IntType(32), lanes)([0] * lanes)
        with cgutils.for_range(builder, depth) as loop:
            b = load(pointer(2, loop.index, j))
            for r, total in zip(rows, sums, strict=True):
                a = builder.insert_element(b, builder.load(pointer(1, r, loop.index)), i.type(0))
                term = builder.fmul(builder.shuffle_vector(a, a, first), b, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
        for r, total in zip(rows, sums, strict=True):
            address = builder.bitcast(pointer(0, r, j), vector.as_pointer())
            builder.store(builder.load(total), address, align=4)

    return numba.void(C, A, B, numba.intp, numba.intp, numba.intp), generate


@numba.njit(inline="always")
def add_product(C: Any, A: Any, B: Any, rows: int, depth: int, columns: int) -> None:
    """C[:rows, :columns] += A[:rows, :depth] @ B[:depth, :columns], rounded up to whole tiles."""
    for column in range(0, columns, _TILE_BYTES // C.itemsize):
        for row in range(0, rows, _TILE_ROWS):
            _add_tile(C, A, B, row, column, depth)  # type: ignore[call-arg]
