"""The GPU's share of a proof. test_bounds.py compares its bounds with mpmath."""

import ast
import itertools

import numpy as np
import pytest
import torch

from so_lyap.graph import Builder
from so_lyap.proof.core import cuda_source
from so_lyap.proof.core.algebra import Algebra
from so_lyap.proof.core.claims import Problem
from so_lyap.proof.core.ledger import halve
from so_lyap.proof.core.program import Program
from so_lyap.proof.splitting import widest_sides
from so_lyap.systems import Pendulum

needs_cuda = pytest.mark.skipif(not torch.version.cuda, reason="needs a CUDA build of torch")


@pytest.fixture(scope="module")
def claim():
    builder = Builder(7)
    w, *rest = builder.inputs
    V = builder.graph([(1 - w) ** 2 + sum((k + 1) * each * each for k, each in enumerate(rest))])
    return Problem(Pendulum(n=3).build("pendulum"), V, cut=False).claims()[0]


def assert_agrees_with_the_processor(claim, gpu, count):
    cells = halve(claim.roots, widest_sides(claim.roots, np.ones(7), 12))[0][::7][:count]
    ours = Program([-claim.log_V, *claim.conditions], 7, 6, gpu).bound(cells)
    theirs = claim.program.bound(cells)
    assert np.isfinite(theirs.upper).mean() > 0.5
    for name in ("upper", "middle", "slack", "slope"):
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), 1e-6, 1e-9)


def test_six_states_get_the_processors_bounds(claim, gpu):
    assert_agrees_with_the_processor(claim, gpu, 333)


@pytest.mark.parametrize("refusals", [2, 100])
def test_the_processor_works_while_the_gpu_is_busy(claim, gpu, refusals, monkeypatch):
    run, calls = gpu.run_if_free, itertools.count()
    monkeypatch.setattr(gpu, "run_if_free", lambda *a: run(*a) if next(calls) >= refusals else None)
    assert_agrees_with_the_processor(claim, gpu, 700)


def test_a_batch_past_the_workspace_is_done_in_turns(claim, gpu, monkeypatch):
    monkeypatch.setattr(gpu, "_bytes", 4_000_000)
    assert_agrees_with_the_processor(claim, gpu, 1001)


def test_no_cells_have_no_bounds(gpu):
    assert Program(Algebra().inputs(1), 1, 1, gpu).bound(np.empty((0, 2, 1))).upper.shape == (0, 1)


@needs_cuda
def test_nvidias_compiler_takes_the_source():
    from so_lyap.proof.core.gpu import compiled_for

    assert compiled_for(2, "80").code.startswith(b"\x7fELF")


@pytest.mark.parametrize(
    "body",
    ["while x: x = x - 1", "y = x[1:3]", "y = x and x", "for x in range(3): y = x", "y = f(a=x)"],
)
def test_python_without_a_cuda_spelling_is_refused(body):
    tree = ast.parse(f"def f(x):\n    {body}").body[0]
    with pytest.raises(NotImplementedError):
        cuda_source._Speller({}, {}, tree).block(tree.body, {"x"})
