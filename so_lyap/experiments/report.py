"""Gathers what the report of a region shows, and the graphs that its slice viewer runs."""

import base64
from collections.abc import Mapping
from typing import Any

from torch import Tensor

from so_lyap.experiments.slices import coordinates
from so_lyap.export.monitor import Monitor
from so_lyap.graph import Graph
from so_lyap.lie.algebra import positions
from so_lyap.plots.report import write_report
from so_lyap.region import Region
from so_lyap.runs.folder import RunFolder


def write_roa_report(
    folder: RunFolder,
    region: Region,
    result: Mapping[str, Any],
    *,
    command: str,
    config: str,
    baseline: tuple[Region, Mapping[str, Any]] | None = None,
) -> None:
    """`baseline` is the best quadratic's region and audit."""
    write_report(
        folder,
        "roa.html.jinja",
        ["roa.png", "loss.png"],
        system=region.system,
        coordinates=coordinates(region.system),
        cut=region.sublevels().domain.cut,
        proved_level=region.proved_level,
        result=result,
        baseline=baseline and baseline[1],
        viewer=_viewer(region, baseline and baseline[0]),
        command=command,
        config=config,
    )


def _viewer(region: Region, baseline: Region | None) -> dict[str, Any]:
    system = region.system
    monitors = {"tested": Monitor(region)}
    if region.proved_level:
        monitors["proved"] = Monitor(region, proved=True)
    if baseline and baseline.level:
        monitors["quadratic"] = Monitor(baseline)
    return {
        "n": system.n,
        "places": positions(system.n),
        "target": system.target_R.flatten().tolist(),
        "coordinates": [coordinate._asdict() for coordinate in coordinates(system)],
        "regions": [
            {"name": name, "level": monitor.level, **_packed(monitor.graph)}
            for name, monitor in monitors.items()
        ],
    }


def _packed(graph: Graph) -> dict[str, Any]:
    """The graph for the viewer's interpreter: numbers as text, and weights as float32 in base64."""
    networks = list(dict.fromkeys(node.data for node in graph.nodes if node.op == "network"))
    return {
        "nodes": [
            (op, args, networks.index(data) if op == "network" else _number(data))
            for op, args, data in graph.nodes
        ],
        "outputs": graph.outputs,
        "networks": [
            {
                "activation": network.activation,
                "members": [
                    [
                        (_base64(weight[k]), _base64(bias[k]))
                        for weight, bias in zip(network.weights, network.biases, strict=True)
                    ]
                    for k in range(len(network.weights[0]))
                ],
            }
            for network in networks
        ],
    }


def _number(value: float | None) -> str:
    return str(value or 0).replace("inf", "Infinity")


def _base64(values: Tensor) -> str:
    return base64.b64encode(values.numpy(force=True).astype("<f4").tobytes()).decode()
