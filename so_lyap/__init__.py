"""Regions of attraction on SO(n), and ResNets that stay on the sphere or on SO(3)."""

lazy from so_lyap.runs.loading import load

__all__ = ["load"]
__version__ = "0.1.0"
