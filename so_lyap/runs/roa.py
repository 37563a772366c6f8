"""What a region-of-attraction run stores: the system, V, its training, and the baseline."""

import hashlib
import json
import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

from so_lyap.errors import InputError
from so_lyap.graph import Graph
from so_lyap.region import Lyapunov, Region
from so_lyap.runs.folder import RESULT, RunFolder
from so_lyap.runs.proof import load_proof
from so_lyap.systems import Domain, System

SYSTEM = "system.json"
LYAPUNOV = "lyapunov.json"
HISTORY = "history.json"
BASELINE = "baseline.json"


def lyapunov_to_json(lyapunov: Lyapunov) -> dict[str, Any]:
    return {"cut": lyapunov.cut, "graph": lyapunov.graph.to_json()}


def lyapunov_from_json(stored: dict[str, Any], system: System) -> Lyapunov:
    graph = Graph.from_json(stored["graph"])
    if (graph.inputs, len(graph.outputs)) != (Domain(system).size, 1):
        raise ValueError("V does not fit the system")
    return Lyapunov(graph, bool(stored["cut"]))


def digests(folder: RunFolder) -> dict[str, str]:
    """Hashes that tie a level to the system and the V that were audited."""
    return {name: folder.read(name, _digest) for name in (SYSTEM, LYAPUNOV)}


def _digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


class RoaRun:
    """`result` stands in for result.json while that is still to be written."""

    def __init__(self, folder: RunFolder, result: dict[str, Any] | None = None) -> None:
        self.folder = folder
        self.result = folder.read(RESULT, _checked) if result is None else result

    @cached_property
    def system(self) -> System:
        return self._audited(SYSTEM, System.from_json)

    @cached_property
    def lyapunov(self) -> Lyapunov:
        system = self.system
        return self._audited(LYAPUNOV, lambda stored: lyapunov_from_json(stored, system))

    @cached_property
    def region(self) -> Region:
        proof = load_proof(self.folder, self.system, self.lyapunov) or (None, None)
        return Region(self.system, self.lyapunov, self.result["level"], *proof)

    @cached_property
    def baseline(self) -> tuple[Region, dict[str, Any]] | None:
        """The best quadratic's region and audit, unless the run is that itself."""
        system = self.system

        def parse(stored: dict[str, Any]) -> tuple[Region, dict[str, Any]]:
            result = _checked(stored["result"])
            V = lyapunov_from_json(stored["lyapunov"], system)
            return Region(system, V, result["level"]), result

        return self.folder.read(BASELINE, parse) if self.folder.has(BASELINE) else None

    def _audited[T](self, name: str, parse: Callable[[Any], T]) -> T:
        def checked(stored: Any) -> T:
            if "digests" in self.result and self.result["digests"][name] != _digest(stored):
                raise InputError("it has changed since the audit")
            return parse(stored)

        return self.folder.read(name, checked)


def _checked(result: dict[str, Any]) -> dict[str, Any]:
    numbers = [result[key] for key in ("level", "volume_fraction", "true_fraction", "coverage")]
    if not all(0 <= number < math.inf for number in numbers):
        raise ValueError("a figure is out of range")
    return result


def load_region(folder: RunFolder) -> Region:
    return RoaRun(folder).region
