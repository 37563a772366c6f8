"""A region for use elsewhere: V, its level and the limits, as C or ONNX."""

from pathlib import Path

from so_lyap.errors import InputError
from so_lyap.export.monitor import Monitor
from so_lyap.region import Region
from so_lyap.runs.folder import atomic
lazy from so_lyap.export.c_header import c_header
lazy from so_lyap.export.onnx_model import onnx_model

__all__ = ["Monitor", "write"]


def write(region: Region, format: str, path: str | Path, proved: bool = False) -> Monitor:
    """Writes the tested region, or the proved one. A header's names begin with the file's stem."""
    path, monitor = Path(path), Monitor(region, proved)
    match format:
        case "c":
            content = c_header(monitor, path.stem).encode()
        case "onnx":
            content = onnx_model(monitor).SerializeToString()
        case _:
            raise InputError(f"{format!r} is not a format. Use c or onnx.")
    with atomic(path) as scratch:
        scratch.write_bytes(content)
    return monitor
