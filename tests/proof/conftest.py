import contextlib
import ctypes
import functools
import shutil
import subprocess
from types import SimpleNamespace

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
thread_local struct { int x; } blockIdx, threadIdx;
"""
AFTER = 'extern "C" void go_to(int block, int lane) { blockIdx.x = block, threadIdx.x = lane; }'


@pytest.fixture(scope="session")
def compiled_for_the_processor(tmp_path_factory):
    @functools.cache
    def compiled(dims, _):
        path, text = tmp_path_factory.mktemp("cuda") / "core.so", BEFORE + source() + AFTER
        flags = ["-std=c++20", "-Werror=narrowing", "-shared", "-fPIC", f"-DDIMS={dims}"]
        subprocess.run(["g++", *flags, "-xc++", "-", "-o", path], input=text, text=True, check=True)
        return SimpleNamespace(get_kernel=lambda _: ctypes.CDLL(path))

    return compiled


def launch(_, shape, library, *arguments):
    """One thread at a time. As in cuda.core, a Python int is an address."""
    values = [
        ctypes.c_void_p(a) if type(a) is int else np.ctypeslib.as_ctypes(np.array(a))
        for a in arguments
    ]
    for block, lane in np.ndindex(shape["grid"], shape["block"]):
        library.go_to(block, lane)
        library.bound(*values)


@pytest.fixture
def gpu(monkeypatch, compiled_for_the_processor):
    """The machine's GPU, for batches of any size. Without one, g++ stands in for CUDA."""
    module = pytest.importorskip("so_lyap.proof.core.gpu")
    monkeypatch.setattr(module.Gpu, "least_cells", 1)
    if not torch.cuda.is_available():
        if not shutil.which("g++"):
            pytest.skip("needs a GPU or g++")
        cuda = SimpleNamespace(
            mem_get_info=lambda _: (2**30, 2**30),
            Stream=lambda _: SimpleNamespace(device="cpu", cuda_stream=0),
            stream=contextlib.nullcontext,
        )
        core = SimpleNamespace(
            Device=lambda _: SimpleNamespace(set_current=lambda: None, arch=""),
            Stream=SimpleNamespace(from_handle=int),
            LaunchConfig=dict,
            launch=launch,
        )
        monkeypatch.setattr(module, "torch", SimpleNamespace(**vars(torch) | {"cuda": cuda}))
        monkeypatch.setattr(module, "core", core)
        monkeypatch.setattr(module, "compiled_for", compiled_for_the_processor)
    return module.Gpu("cuda")


@pytest.fixture(params=["processor", "gpu"])
def engine(request, monkeypatch):
    """Runs a test twice, the second time with every program on the GPU."""
    if request.param == "gpu":
        everywhere = functools.partialmethod(Program.__init__, gpu=request.getfixturevalue("gpu"))
        monkeypatch.setattr(Program, "__init__", everywhere)
