"""Runs the machine on an NVIDIA GPU, in double precision and in bounded memory."""

import threading
from queue import Empty, SimpleQueue

import numpy as np
import torch
from cuda import core

from so_lyap.proof.core.cuda_source import source
from so_lyap.proof.core.machine import Array

_WIDTH = 32  # as in gpu.cu
_STREAMS = 4
_MOST_BYTES = 2**31  # of workspace for each stream


def compiled_for(dims: int, architecture: str) -> core.ObjectCode:
    options = core.ProgramOptions(
        std="c++20", arch=f"sm_{architecture}", define_macro=("DIMS", str(dims))
    )
    return core.Program(source(), "c++", options).compile("cubin")


class Gpu:
    #: Fewer cells than this are done sooner on the processor.
    least_cells = 1024

    def __init__(self, device: str) -> None:
        self._index = torch.device(device).index or 0
        self._bytes = min(torch.cuda.mem_get_info(self._index)[0] // (4 * _STREAMS), _MOST_BYTES)
        self._idle: SimpleQueue[torch.cuda.Stream] = SimpleQueue()
        for _ in range(_STREAMS):
            self._idle.put(torch.cuda.Stream(self._index))
        self._kernels: dict[int, core.Kernel] = {}
        self._compiling = threading.Lock()

    def run_if_free(self, tables: tuple[Array, ...], cells: Array, *sizes: int) -> Array | None:
        """A row of the report for each cell. `sizes` are those that `_run` takes."""
        try:
            stream = self._idle.get_nowait()
        except Empty:
            return None
        try:
            with torch.cuda.stream(stream):
                return self._run(stream, tables, cells, *sizes)
        finally:
            self._idle.put(stream)

    def _run(
        self,
        stream: torch.cuda.Stream,
        tables: tuple[Array, ...],
        cells: Array,
        dims: int,
        report_rows: int,
        work_rows: int,
        traces_start: int,
    ) -> Array:
        device = core.Device(self._index)
        device.set_current()
        with self._compiling:
            if dims not in self._kernels:
                self._kernels[dims] = compiled_for(dims, device.arch).get_kernel("bound")
        narrow = [each.astype(np.int32) if each.dtype == np.int64 else each for each in tables]
        constants = [torch.from_numpy(each).to(stream.device) for each in narrow]
        given = torch.from_numpy(cells).to(stream.device, torch.float64)
        padded = torch.cat([given, given[:1].expand(-len(cells) % _WIDTH, -1, -1)])
        blocks = padded.unflatten(0, (-1, _WIDTH)).permute(0, 3, 2, 1).contiguous()
        # A cell that the kernel did not reach would have no bounds.
        report = blocks.new_full((len(blocks), report_rows, _WIDTH), torch.nan)
        most = max(self._bytes // (8 * _WIDTH * work_rows), 1)
        work = blocks.new_empty(min(most, len(blocks)), work_rows, _WIDTH)
        steps, terms, _, outputs = tables
        counts = len(steps), terms.shape[1], len(outputs), cells[0].size
        numbers = [np.int32(each) for each in (*counts, report_rows, work_rows, traces_start)]
        queue = core.Stream.from_handle(stream.cuda_stream)
        for part, found in zip(blocks.split(most), report.split(most), strict=True):
            addresses = [each.data_ptr() for each in (*constants, part, found, work)]
            shape = core.LaunchConfig(grid=len(part), block=_WIDTH)
            core.launch(queue, shape, self._kernels[dims], *addresses, *numbers)
        return report.mT.reshape(-1, report_rows)[: len(cells)].numpy(force=True)
