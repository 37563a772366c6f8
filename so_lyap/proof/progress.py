"""An ascent's state as plain arrays, so that a later call goes on from it."""

import hashlib
from dataclasses import astuple, replace
from typing import Any

import numpy as np
import torch

from so_lyap.proof.ascent import Ascent
from so_lyap.proof.prover import Obstacle

_FIELDS = ("levels", "closed", "waiting")


def snapshot(ascent: Ascent, subject: str) -> dict[str, Any]:
    """`subject` is a hash of the system and of V."""
    prover = ascent.prover
    ledgers = [
        {name: torch.tensor(getattr(ledger, name)) for name in _FIELDS}
        | {"stack": [[torch.tensor(part) for part in batch] for batch in ledger.stack]}
        for ledger in prover.ledgers
    ]
    return {
        "ledgers": ledgers,
        "checksum": _checksum(ascent, subject, ledgers),
        "obstacle": prover.obstacle and astuple(prover.obstacle),
        "figures": [ascent.goal, ascent.seconds, prover.cells],
    }


def restore(ascent: Ascent, subject: str, stored: dict[str, Any]) -> None:
    """Changes nothing unless the snapshot is whole, and is of the same claims and tiles."""
    prover = ascent.prover
    if len(stored["ledgers"]) != len(prover.ledgers):
        return
    if stored["checksum"] != _checksum(ascent, subject, stored["ledgers"]):
        return
    prover.ledgers = [
        replace(
            ledger,
            stack=tuple((cells.numpy(), owners.numpy()) for cells, owners in kept["stack"]),
            **{name: kept[name].numpy() for name in _FIELDS},
        )
        for ledger, kept in zip(prover.ledgers, stored["ledgers"], strict=True)
    ]
    prover.obstacle = stored["obstacle"] and Obstacle(*stored["obstacle"])
    ascent.goal, ascent.seconds, prover.cells = stored["figures"]


def _checksum(ascent: Ascent, subject: str, ledgers: list[dict[str, Any]]) -> str:
    digest = hashlib.sha256(subject.encode())
    for ledger, kept in zip(ascent.prover.ledgers, ledgers, strict=True):
        stack = [part for batch in kept["stack"] for part in batch]
        for array in (ledger.tiles, *(kept[name] for name in _FIELDS), *stack):
            digest.update(np.ascontiguousarray(array).tobytes())
    return digest.hexdigest()
