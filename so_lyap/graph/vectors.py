"""Routines that compiled code needs in vector form, which the compiler does not find unaided."""

import math
from typing import Any

import numba
from llvmlite import binding, ir
from numba.core import cgutils
from numba.extending import intrinsic

#: A tile of a product is as many rows, of this many bytes, as fit in the vector registers.
_WIDE_TILE = (8 if binding.get_host_cpu_features().get("avx512f") else 2), 128
_NARROW_TILE = 8, 32
#: Matrices' sides are padded to a multiple of this.
SIDE = 32
#: The entries that `tanh` takes at once. Its steps wait on each other, so several vectors overlap.
RUN = 64


@intrinsic
def tanh(_: Any, out: Any, to: Any, source: Any, start: Any, scale: Any) -> Any:
    """out.flat[to:] = tanh(scale · source.flat[start:]), to a few units in the last place."""
    bits = out.dtype.bitwidth
    limit, terms = (10, 6) if bits == 32 else (20, 15)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = ir.VectorType(context.get_value_type(out.dtype), RUN)

        def address(which: int) -> Any:
            array = context.make_array(signature.args[which])(context, builder, arguments[which])
            first = builder.gep(array.data, [arguments[which + 1]])
            return builder.bitcast(first, vector.as_pointer())

        def call(name: str, *args: Any) -> Any:
            shape, symbol = ir.FunctionType(vector, [vector] * len(args)), f"{name}.v{RUN}f{bits}"
            return builder.call(cgutils.get_or_insert_function(builder.module, shape, symbol), args)

        def full(value: float) -> Any:
            return vector([float(value)] * RUN)

        a = builder.fmul(builder.load(address(2), align=4), _spread(builder, arguments[4], vector))
        size = call("llvm.fabs", a)
        size = builder.select(builder.fcmp_ordered(">", size, full(limit)), full(limit), size)
        y, e = builder.fmul(size, full(1 / 32)), full(1 / math.factorial(terms))
        for k in range(terms - 1, 0, -1):
            e = call("llvm.fmuladd", e, y, full(1 / math.factorial(k)))
        e = builder.fmul(e, y)
        for _ in range(6):  # from expm1(y) to expm1(64 y)
            e = builder.fmul(e, builder.fadd(e, full(2)))
        result = call("llvm.copysign", builder.fdiv(e, builder.fadd(e, full(2))), a)
        builder.store(result, address(0), align=4)

    return numba.void(out, numba.intp, source, numba.intp, out.dtype), generate


def _spread(builder: Any, scalar: Any, vector: ir.VectorType) -> Any:
    first = builder.insert_element(vector(None), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), vector.count)(None))


@intrinsic(prefer_literal=True)
def _add_tile(_: Any, C: Any, A: Any, B: Any, row: Any, column: Any, depth: Any, wide: Any) -> Any:
    """Adds one tile of A @ B to C, and keeps it in registers meanwhile."""
    height, size = _WIDE_TILE if wide.literal_value else _NARROW_TILE

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        *arrays, i, j, depth, _ = arguments
        lanes = size * 8 // C.dtype.bitwidth
        vector = ir.VectorType(context.get_value_type(C.dtype), lanes)

        def pointer(which: int, *index: Any) -> Any:
            kind = signature.args[which]
            array = context.make_array(kind)(context, builder, arrays[which])
            return cgutils.get_item_pointer(context, builder, kind, array, index)

        def load(address: Any) -> Any:
            return builder.load(builder.bitcast(address, vector.as_pointer()), align=4)

        rows = [builder.add(i, i.type(k)) for k in range(height)]
        sums = [cgutils.alloca_once_value(builder, load(pointer(0, r, j))) for r in rows]
        with cgutils.for_range(builder, depth) as loop:
            b = load(pointer(2, loop.index, j))
            for r, total in zip(rows, sums, strict=True):
                a = _spread(builder, builder.load(pointer(1, r, loop.index)), vector)
                term = builder.fmul(a, b, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
        for r, total in zip(rows, sums, strict=True):
            address = builder.bitcast(pointer(0, r, j), vector.as_pointer())
            builder.store(builder.load(total), address, align=4)

    return numba.void(C, A, B, numba.intp, numba.intp, numba.intp, wide), generate


@numba.njit(inline="always")
def add_product(C: Any, A: Any, B: Any, rows: int, depth: int, columns: int) -> None:
    """C[:rows, :columns] += A[:rows, :depth] @ B[:depth, :columns], rounded up to whole tiles."""
    wide = columns * C.itemsize > _WIDE_TILE[1] // 2
    height, size = _WIDE_TILE if wide else _NARROW_TILE
    for column in range(0, columns, size // C.itemsize):
        for row in range(0, rows, height):
            if wide:
                _add_tile(C, A, B, row, column, depth, True)  # type: ignore[call-arg]
            else:
                _add_tile(C, A, B, row, column, depth, False)  # type: ignore[call-arg]
