"""The wall time of each command, and the speed of `contains`."""

import contextlib
import tempfile
import time

import polars as pl
import torch
from benchmarks.shell import markdown, timed

import so_lyap
from so_lyap import lie

COMMANDS = [
    "--help",
    "list",
    "new mine",
    "train system=pendulum_so3 preset=quick out=run",
    "evaluate run",
    "plot run",
    "query run million.csv",
    "export run --format c --out region.h",
    "export run --format onnx --out region.onnx",
    "train experiment=sphere_resnet",
    "train experiment=so3_resnet out=net",
    "predict net thousand.csv",
    "reproduce dexp",
    "reproduce lyapunov preset=quick",
    "reproduce resnets preset=quick",
]


def table() -> str:
    generator = torch.Generator().manual_seed(0)
    R = lie.sample_haar(10**6, 3, generator)
    x = torch.rand(10**6, 3, generator=generator, dtype=torch.float64) * 2 - 1
    columns = ["qw", "qx", "qy", "qz", "wx", "wy", "wz"]
    states = pl.DataFrame(torch.cat([lie.spinor(R), x], 1).numpy(), columns, orient="row")
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        states.write_csv("million.csv")
        states.head(1000).write_csv("thousand.csv")
        costs = {command: timed(*command.split())[0] for command in COMMANDS}
        region = so_lyap.load("run")
    region.contains(R[:1000], x[:1000])
    start = time.perf_counter()
    region.contains(R, x)
    seconds = time.perf_counter() - start
    rows = [[f"`{command}`", f"{wall:.1f}"] for command, wall in costs.items()]
    rows.append(["`region.contains` on a million states", f"{seconds:.2f}"])
    return markdown(["command", "seconds"], rows)
