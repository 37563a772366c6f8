"""Learning a Lyapunov function, and testing the region that it claims."""

from so_lyap.roa.audit import Audit, Effort, Evidence, audit
from so_lyap.roa.default import DefaultMethod
from so_lyap.roa.method import Dexp, GroupModel, LogModel, Method, Model, Trained
from so_lyap.roa.paper import PaperMethod
from so_lyap.roa.quadratic import QuadraticMethod
from so_lyap.roa.volume import Volume

__all__ = [
    "Audit",
    "DefaultMethod",
    "Dexp",
    "Effort",
    "Evidence",
    "GroupModel",
    "LogModel",
    "Method",
    "Model",
    "PaperMethod",
    "QuadraticMethod",
    "Trained",
    "Volume",
    "audit",
]
