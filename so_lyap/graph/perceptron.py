"""A perceptron's value, tangent and gradients on the CPU, compiled.

A block of states goes through every layer while it is still in the processor's cache. With
tangents, a block is a stack: the values' rows, then their derivatives' rows.
"""

import math
from collections.abc import Sequence
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from so_lyap.graph.vectors import RUN, SIDE, add_product, tanh

type Array = NDArray[Any]

_BLOCK = 64
_compile = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})


class Perceptron:
    def __init__(self, weights: Sequence[Array], biases: Sequence[Array], activation: str) -> None:
        self.silu, dtype = activation == "silu", weights[0].dtype
        self.sizes = np.array([weights[0].shape[1], *map(len, weights)])
        side = -(-self.sizes.max() // SIDE) * SIDE
        self.weights = _aligned((len(weights), side, side), dtype)
        self.transposed = _aligned(self.weights.shape, dtype)
        self.biases = np.zeros((len(weights), side), dtype)
        self.weights[:] = 0
        for k, (weight, bias) in enumerate(zip(weights, biases, strict=True)):
            self.weights[k, : len(weight), : weight.shape[1]] = weight
            self.biases[k, : len(bias)] = bias
        self.transposed[:] = self.weights.transpose(0, 2, 1)

    def forward(self, inputs: Array, record: bool) -> tuple[Array, Array]:
        """`inputs` is (batch, 1 or 2, width): values, then any tangents. So is the output.

        Also returns the tape for `backward`, which is whole only if `record` is set.
        """
        layers, side = self.biases.shape
        blocks = -(-len(inputs) // _BLOCK) if record else 1
        tape = _aligned((blocks, 2 * layers, 2 * _BLOCK, side), inputs.dtype)
        outputs = np.empty((*inputs.shape[:2], self.sizes[-1]), inputs.dtype)
        _forward(self.transposed, self.biases, self.sizes, self.silu, inputs, tape, outputs)
        return outputs, tape

    def backward(
        self, tape: Array, grad: Array, to_inputs: bool, to_weights: bool
    ) -> tuple[Array, list[Array]]:
        """The gradients of a recorded pass with tangents: the inputs', then the weights' and
        the biases'. Those not asked for are zero."""
        inputs = np.zeros((len(grad), 2, self.sizes[0]), grad.dtype)
        weights, biases = _aligned(self.weights.shape, grad.dtype), np.zeros_like(self.biases)
        weights[:] = 0
        work = _aligned((2, *tape.shape[2:]), grad.dtype)
        _backward(
            self.weights,
            self.sizes,
            tape,
            grad,
            work,
            to_inputs,
            inputs,
            to_weights,
            weights,
            biases,
        )
        shapes = list(enumerate(zip(self.sizes[1:], self.sizes, strict=False)))
        to_layers = [weights[k, :rows, :columns] for k, (rows, columns) in shapes]
        return inputs, to_layers + [biases[k, :rows] for k, (rows, _) in shapes]


def _aligned(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """An empty array that starts on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * dtype.itemsize
    raw = np.empty(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype).reshape(shape)


@numba.njit(inline="always")
def _clear(stack: Array) -> None:
    entries = stack.reshape(stack.size)  # numba's own slice assignment is not vectorised
    for i in range(len(entries)):
        entries[i] = 0


@numba.njit(inline="always")
def _load(stack: Array, source: Array, start: int) -> None:
    _clear(stack)
    for i in range(min(_BLOCK, len(source) - start)):
        for part in range(source.shape[1]):
            for j in range(source.shape[2]):
                stack[part * _BLOCK + i, j] = source[start + i, part, j]


@numba.njit(inline="always")
def _store(stack: Array, target: Array, start: int) -> None:
    for i in range(min(_BLOCK, len(target) - start)):
        for part in range(target.shape[1]):
            for j in range(target.shape[2]):
                target[start + i, part, j] = stack[part * _BLOCK + i, j]


@_compile
def _activate(silu: bool, tangent: bool, stack: Array, factors: Array) -> None:
    """In place. `factors` gets the slope, and the second derivative times the tangent."""
    size, one, half = stack.size // 2, stack.dtype.type(1), stack.dtype.type(0.5)
    z, dz = stack.reshape(2, size)[0], stack.reshape(2, size)[1]
    slope, bend = factors.reshape(2, size)[0], factors.reshape(2, size)[1]
    for i in range(0, size, RUN):
        tanh(slope, i, z, i, half if silu else one)  # type: ignore[call-arg]
    if not tangent:
        for i in range(size):
            z[i] = z[i] * (half + half * slope[i]) if silu else slope[i]
        return
    for i in range(size):
        t, rate = slope[i], dz[i]
        sigma = half + half * t
        first = sigma + z[i] * sigma * (one - sigma) if silu else one - t * t
        second = sigma - first * t if silu else -(t + t) * first
        z[i], dz[i] = z[i] * sigma if silu else t, first * rate
        slope[i], bend[i] = first, second * rate


@_compile
def _forward(
    transposed: Array,
    biases: Array,
    sizes: Array,
    silu: bool,
    inputs: Array,
    tape: Array,
    outputs: Array,
) -> None:
    """A block's tape holds, for each layer, its input and then its activation's factors."""
    layers, rows = len(biases), inputs.shape[1] * _BLOCK
    for start in range(0, len(inputs), _BLOCK):
        page = tape[start // _BLOCK % len(tape)]
        _load(page[0], inputs, start)
        for k in range(layers):
            z = page[min(2 * k + 2, 2 * layers - 1)]
            for i in range(_BLOCK):
                for j in range(z.shape[1]):
                    z[i, j] = biases[k, j]
            _clear(z[_BLOCK:rows])
            add_product(z, page[2 * k], transposed[k], rows, sizes[k], sizes[k + 1])
            if k + 1 < layers:
                _activate(silu, rows > _BLOCK, z, page[2 * k + 1])
        _store(page[-1], outputs, start)


@_compile
def _backward(
    weights: Array,
    sizes: Array,
    tape: Array,
    grad: Array,
    work: Array,
    want_inputs: bool,
    to_inputs: Array,
    want_weights: bool,
    to_weights: Array,
    to_biases: Array,
) -> None:
    size = work[0].size // 2
    for start in range(0, len(grad), _BLOCK):
        page, g, spare = tape[start // _BLOCK], work[0], work[1]
        _load(g, grad, start)
        for k in range(len(weights) - 1, -1, -1):
            if want_weights:
                add_product(to_weights[k], g.T, page[2 * k], sizes[k + 1], len(g), sizes[k])
                for i in range(_BLOCK):
                    for j in range(g.shape[1]):
                        to_biases[k, j] += g[i, j]
            if k or want_inputs:
                _clear(spare)
                add_product(spare, g, weights[k], len(g), sizes[k + 1], sizes[k])
                g, spare = spare, g
            if k:
                value, rate = g.reshape(2, size)[0], g.reshape(2, size)[1]
                factors = page[2 * k - 1].reshape(2, size)
                slope, bend = factors[0], factors[1]
                for i in range(size):
                    value[i], rate[i] = value[i] * slope[i] + rate[i] * bend[i], rate[i] * slope[i]
        if want_inputs:
            _store(g, to_inputs, start)
