"""Refuses, before any work, what the prover cannot prove."""

import numpy as np
import torch

from so_lyap.errors import InputError, WorkError
from so_lyap.graph import Graph, evaluate
from so_lyap.proof.core.claims import Problem
from so_lyap.proof.core.program import Program
from so_lyap.systems import Domain, System

#: The number of cells grows exponentially with the number of states.
MOST_STATES = 12


def require_provable(system: System) -> None:
    if system.n > 3:
        raise InputError(
            f"verify proves regions for n = 2 and n = 3, and this system has n = {system.n}. "
            "Its region can be tested harder with `so-lyap evaluate --effort 10`."
        )
    if system.m + system.d > MOST_STATES:
        raise InputError(
            f"verify proves systems of up to {MOST_STATES} states, and this one has "
            f"{system.m + system.d}. Its region can be tested harder with `so-lyap evaluate`."
        )
    domain = Domain(system)
    R, x = domain.decode(domain.sample(16, torch.Generator().manual_seed(0)))
    for graph in filter(None, (system.dynamics, system.constraint)):
        _require_rotations(graph, torch.cat([R.flatten(1), x], 1))
    nothing = Graph.from_json(
        {"inputs": domain.size, "nodes": [["input", [], 0]], "outputs": [0], "sources": {}}
    )
    problem = Problem(system, nothing, cut=False)  # names any operation that has no bounds
    target = np.stack([problem.target, problem.target])[None]
    if np.isinf(Program(problem.f, len(problem.inputs), 1).bound(target).upper).any():
        raise WorkError(
            "Nothing can be proved: at the target, f jumps, is undefined or has no bounded slope. "
            "Replace sign or a bare sqrt there by a smooth or clamped form, such as tanh."
        )


def _require_rotations(graph: Graph, states: torch.Tensor) -> None:
    """The prover's formula for `lie.log` agrees with the library's on rotations alone."""
    for index, node in enumerate(graph.nodes):
        if node.op == "lie_log" and len(node.args) == 9:
            M = evaluate(Graph(graph.inputs, graph.nodes[:index], node.args), states).view(-1, 3, 3)
            if (defect := (M.mT @ M - torch.eye(3)).abs().max()) > 1e-12:
                raise InputError(
                    f"{graph.sources.get(index, 'an unknown line')}: the prover has bounds for "
                    f"lie.log of a rotation, and this matrix is {defect:.1g} from being one. Build "
                    "constant rotations with lie.exp, in float64."
                )
