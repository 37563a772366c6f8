import ctypes
import functools
import shutil
import subprocess

import numpy as np
import pytest
import torch

from so_lyap.proof.core.cuda_source import source
from so_lyap.proof.core.program import Program

BEFORE = """
#include <bit>
#include <cmath>
#define __device__
#define __global__
#define __launch_bounds__(threads)
#define __longlong_as_double(bits) std::bit_cast<double>(bits)
struct { int x; } blockIdx, threadIdx;
"""
AFTER = 'extern "C" void go_to(int block, int lane) { blockIdx.x = block, threadIdx.x = lane; }'


class Emulator:
    """Runs the CUDA source on the processor, one thread at a time."""

    least_cells = 1

    def __init__(self, folder):
        self.folder = folder

    @functools.cache  # noqa: B019
    def library(self, dims):
        path = self.folder / f"{dims}.so"
        flags = ["-std=c++20", "-Werror=narrowing", "-shared", "-fPIC", f"-DDIMS={dims}"]
        text = BEFORE + source() + AFTER
        subprocess.run(["g++", *flags, "-xc++", "-", "-o", path], input=text, text=True, check=True)
        return ctypes.CDLL(path)

    def run_if_free(self, tables, cells, dims, report_rows, work_rows, start):
        padded = np.resize(cells, (-(-len(cells) // 32), 32, *cells.shape[1:]))
        arrays = [each if each.dtype == float else each.astype(np.int32) for each in tables]
        arrays.append(padded.transpose(0, 3, 2, 1).astype(float, order="C"))
        arrays += [np.full((len(padded), rows, 32), np.nan) for rows in (report_rows, work_rows)]
        counts = len(tables[0]), tables[1].shape[1], len(tables[3]), cells[0].size
        for cell in range(len(cells)):
            self.library(dims).go_to(*divmod(cell, 32))
            pointers = [each.ctypes for each in arrays]
            self.library(dims).bound(*pointers, *counts, report_rows, work_rows, start)
        return arrays[-2].transpose(0, 2, 1).reshape(-1, report_rows)[: len(cells)]


@pytest.fixture(scope="session")
def gpu(tmp_path_factory):
    """The machine's GPU, made to take batches of any size, or else an emulator."""
    if torch.cuda.is_available():
        from so_lyap.proof.core.gpu import Gpu

        real = Gpu("cuda")
        real.least_cells = 1
        return real
    if not shutil.which("g++"):
        pytest.skip("needs a GPU or g++")
    return Emulator(tmp_path_factory.mktemp("cuda"))


@pytest.fixture(params=["processor", "gpu"])
def engine(request, monkeypatch):
    """Runs a test twice, the second time with every program on the GPU."""
    if request.param == "gpu":
        everywhere = functools.partialmethod(Program.__init__, gpu=request.getfixturevalue("gpu"))
        monkeypatch.setattr(Program, "__init__", everywhere)
