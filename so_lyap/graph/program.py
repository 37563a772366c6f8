"""A graph is a straight-line program on scalars. Its JSON form is what a run stores."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from so_lyap.graph.network import Network
from so_lyap.graph.ops import DERIVED, SCALAR


class Node(NamedTuple):
    """`args` are the positions of earlier nodes.

    `data` is the index of an `input` or a `pick`, the value of a `const`, the exponent of a
    `pow`, or the weights of a `network`.
    """

    op: str
    args: tuple[int, ...] = ()
    data: Any = None


@dataclass(frozen=True, eq=False)
class Graph:
    inputs: int
    nodes: tuple[Node, ...]
    outputs: tuple[int, ...]
    #: For traced nodes, the "file:line" that made them.
    sources: dict[int, str] = field(default_factory=dict)

    def pruned(self) -> Graph:
        """The same function, without the nodes that no output needs."""
        place = {old: new for new, old in enumerate(ancestors(self.nodes, self.outputs))}
        kept = (self.nodes[old] for old in place)
        return Graph(
            self.inputs,
            tuple([Node(op, tuple(map(place.__getitem__, args)), data) for op, args, data in kept]),
            tuple(place[output] for output in self.outputs),
            {new: self.sources[old] for old, new in place.items() if old in self.sources},
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "inputs": self.inputs,
            "nodes": [[op, list(args), _encode(data)] for op, args, data in self.nodes],
            "outputs": list(self.outputs),
            "sources": {str(index): source for index, source in self.sources.items()},
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        """Raises ValueError unless every node is an allowed operation on earlier nodes."""
        nodes: list[Node] = []
        for op, args, data in stored["nodes"]:
            if op == "network":
                data = Network.from_json(data)
            elif op in ("const", "pow"):
                data = float(data)
            node = Node(op, tuple(args), data)
            if not _is_well_formed(node, nodes, stored["inputs"]):
                raise ValueError(f"node {len(nodes)} of the graph ({op!r}) is malformed")
            nodes.append(node)
        if not all(_is_scalar(index, nodes) for index in stored["outputs"]):
            raise ValueError("an output of the graph is not one of its nodes")
        sources = {int(index): str(source) for index, source in stored["sources"].items()}
        return cls(stored["inputs"], tuple(nodes), tuple(stored["outputs"]), sources)


def ancestors(nodes: Sequence[Node], outputs: Iterable[int]) -> list[int]:
    """The nodes that the outputs depend on, themselves included, in order."""
    needed = set(outputs)
    for index in range(max(needed, default=-1), -1, -1):
        if index in needed:
            needed.update(nodes[index].args)
    return sorted(needed)


def block_width(node: Node) -> int:
    """How many outputs a block node has; 0 for any other node."""
    match node.op:
        case "lie_log":
            return math.comb(math.isqrt(len(node.args)), 2)
        case "dexp_inv":
            return len(node.args) // 2
        case "network":
            return int(node.data.outputs)
        case "network_tangent":
            return 2 * int(node.data.outputs)
    return 0


def _encode(data: Any) -> Any:
    if isinstance(data, Network):
        return data.to_json()
    # JSON has no infinity, which a one-sided clamp may hold.
    return str(data) if isinstance(data, float) and not math.isfinite(data) else data


def _is_scalar(index: Any, nodes: list[Node]) -> bool:
    return isinstance(index, int) and 0 <= index < len(nodes) and not block_width(nodes[index])


def _is_well_formed(node: Node, earlier: list[Node], inputs: int) -> bool:
    op, args, data = node
    if op == "pick":
        return (
            len(args) == 1
            and args[0] in range(len(earlier))
            and data in range(block_width(earlier[args[0]]))
        )
    if op in DERIVED or not all(_is_scalar(arg, earlier) for arg in args):
        return False
    match op:
        case "input":
            return not args and data in range(inputs)
        case "const":
            return not args
        case "lie_log":
            return len(args) >= 9 and math.isqrt(len(args)) ** 2 == len(args)
        case "network":
            return bool(len(args) == data.inputs)
    return op in SCALAR and len(args) == SCALAR[op][0]
