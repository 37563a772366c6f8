"""Rigorous proofs of regions: bounds on the stored graphs, and branch and bound over them."""

from so_lyap.proof.ascent import Ascent
from so_lyap.proof.progress import restore, snapshot
from so_lyap.proof.prover import Obstacle, Prover
from so_lyap.proof.scope import require_provable

__all__ = ["Ascent", "Obstacle", "Prover", "require_provable", "restore", "snapshot"]
