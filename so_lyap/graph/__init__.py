"""Functions as data: trace them once, then store, run, differentiate or bound them."""

from so_lyap.graph.builder import Builder, Scalar, Scalars
from so_lyap.graph.calculus import tangents
from so_lyap.graph.interpreter import evaluate
from so_lyap.graph.kernel import Kernel
from so_lyap.graph.network import Network
from so_lyap.graph.program import Graph, Node
from so_lyap.graph.signs import SignedBuilder
from so_lyap.graph.tracer import trace

__all__ = [
    "Builder",
    "Graph",
    "Kernel",
    "Network",
    "Node",
    "Scalar",
    "Scalars",
    "SignedBuilder",
    "evaluate",
    "tangents",
    "trace",
]
