import ctypes
import shutil
import subprocess

import numpy as np
import onnx
import pytest
import torch
from onnx.reference import ReferenceEvaluator

from so_lyap import export

STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wshadow", "-Werror"]
DRIVER = """
#include "region.h"
void run(long count, const double *R, const double *x, double *value, double *inside) {
    for (long k = 0; k < count; k++, R += REGION_N * REGION_N, x += REGION_STATES) {
        value[k] = region_value(R, x);
        inside[k] = region_contains(R, x);
    }
}
"""


@pytest.fixture
def compile_c(tmp_path):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")

    def run(source, *flags):
        (tmp_path / "main.c").write_text(source)
        command = ["cc", *STRICT, *flags, "main.c", "-o", "main", "-lm"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    return run


@pytest.fixture(params=["c", "onnx"])
def exported(request, tmp_path):
    """Exports a region, and returns the file as a function (R, x) -> (value, inside)."""

    def as_c(region, proved=False):
        export.write(region, "c", tmp_path / "region.h", proved)
        built = request.getfixturevalue("compile_c")(DRIVER, "-shared", "-fPIC")
        assert built.returncode == 0, built.stderr
        library = ctypes.CDLL(tmp_path / "main")

        def run(R, x):
            arrays = [R.contiguous(), x.contiguous(), *R.new_empty(2, len(R))]
            library.run(ctypes.c_long(len(R)), *(ctypes.c_void_p(a.data_ptr()) for a in arrays))
            return arrays[2], arrays[3] == 1

        return run

    def as_onnx(region, proved=False):
        export.write(region, "onnx", tmp_path / "region.onnx", proved)
        model = onnx.load(tmp_path / "region.onnx")
        onnx.checker.check_model(model, full_check=True)
        evaluator = ReferenceEvaluator(model)

        def run(R, x):
            with np.errstate(all="ignore"):
                outputs = evaluator.run(["value", "inside"], {"R": R.numpy(), "x": x.numpy()})
            return tuple(map(torch.tensor, outputs))

        return run

    return as_c if request.param == "c" else as_onnx
