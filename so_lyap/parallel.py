"""Shares a compiled loop over rows among torch's threads."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from numpy.typing import NDArray

_WORTH_A_THREAD = 2_000_000  # operations, about half a millisecond
_BLOCK = 128  # parts hold whole blocks of a loop's lanes, so the threads change no result


def over_rows(loop: Callable[..., None], operations: int, *arrays: NDArray[Any]) -> None:
    """Calls `loop` on the same rows of each array. It must release the GIL.

    `operations` is roughly how many one row takes.
    """
    rows = len(arrays[0])
    threads = min(torch.get_num_threads(), rows * operations // _WORTH_A_THREAD, rows // _BLOCK)
    if threads < 2:
        loop(*arrays)
        return
    size = _BLOCK * math.ceil(rows / threads / _BLOCK)
    parts = ([array[start : start + size] for array in arrays] for start in range(0, rows, size))
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(lambda part: loop(*part), parts))
