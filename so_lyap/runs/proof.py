"""proof.json: a proved level, tied by hashes to the dynamics, the limits and the weights."""

import hashlib
import json
from contextlib import suppress
from typing import Any

from so_lyap.errors import InputError
from so_lyap.graph import Graph
from so_lyap.region import Lyapunov
from so_lyap.runs.folder import FORMAT, RunFolder
from so_lyap.systems import System

PROOF = "proof.json"
#: The search's state, for a later `verify` to go on from. The proof does not depend on it.
PROGRESS = "proof_progress.pt"
_OWN = "proved_lyapunov_{}.json"


def _hash(*content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def _weights(V: Lyapunov) -> str:
    return _hash(V.graph.to_json(), V.cut)


def hashes(system: System, tested: Lyapunov, proved: Lyapunov) -> dict[str, str]:
    stored = system.to_json()
    dynamics = [stored.pop(key) for key in ("n", "dynamics", "target_rotvec", "target_x")]
    del stored["name"], stored["state_names"]
    return {
        "dynamics": _hash(dynamics),
        "limits": _hash(stored),
        "weights": _weights(tested),
        "proved_weights": _weights(proved),
    }


def save_proof(
    folder: RunFolder,
    system: System,
    tested: Lyapunov,
    proved: Lyapunov,
    level: float,
    details: dict[str, Any],
) -> None:
    """A V of the prover's own gets a new file name, so the old proof stands until this one does."""
    ties, name = hashes(system, tested, proved), None
    if ties["proved_weights"] != ties["weights"]:
        name = _OWN.format(ties["proved_weights"][:8])
        folder.write(name, {"cut": proved.cut, "graph": proved.graph.to_json()})
    proof = {"level": level, "lyapunov": name, "hashes": ties, "seal": _hash(level, ties)}
    folder.write(PROOF, {"format": FORMAT} | proof | details)
    for path in folder.path.glob(_OWN.format("*")):
        if path.name != name:
            path.unlink()


def load_proof(
    folder: RunFolder, system: System, tested: Lyapunov
) -> tuple[Lyapunov, float] | None:
    """The proved V and its level. None if there is no proof, or if anything in it has changed."""

    def parse(proof: dict[str, Any]) -> tuple[Lyapunov, float] | None:
        proved = tested
        if proof["lyapunov"] is not None:
            name = _OWN.format(proof["hashes"]["proved_weights"][:8])
            proved = folder.read(name, lambda V: Lyapunov(Graph.from_json(V["graph"]), V["cut"]))
        ties = hashes(system, tested, proved)
        whole = proof["hashes"] == ties and proof["seal"] == _hash(proof["level"], ties)
        return (proved, proof["level"]) if whole else None

    with suppress(InputError):
        return folder.read(PROOF, parse)
    return None
