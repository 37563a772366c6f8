"""Takes the network out of a function of the form floor + factor · exp(network(features))."""

from so_lyap.graph.network import Network
from so_lyap.graph.program import Graph, Node


def peeled(graph: Graph) -> tuple[Graph, Network] | None:
    """A graph of the floor, the factor and the features, and the network. None for other forms."""
    nodes, (index,) = list(graph.nodes), graph.outputs
    blocks = [k for k, node in enumerate(nodes) if node.op == "network"]
    if len(blocks) != 1 or (block := nodes[blocks[0]]).data.outputs != 1:
        return None
    moving = set(blocks)
    for k in range(blocks[0], len(nodes)):
        if moving.intersection(nodes[k].args):
            moving.add(k)

    def added(node: Node) -> int:
        nodes.append(node)
        return len(nodes) - 1

    floor, factor = added(Node("const", (), 0.0)), added(Node("const", (), 1.0))
    while (op := nodes[index].op) in ("add", "mul"):
        other, index = sorted(nodes[index].args, key=moving.__contains__)
        if other in moving:
            return None
        term = added(Node("mul", (factor, other)))
        floor, factor = (added(Node(op, (floor, term))), factor) if op == "add" else (floor, term)
    if op != "exp" or nodes[nodes[index].args[0]].args != tuple(blocks):
        return None
    return Graph(graph.inputs, tuple(nodes), (floor, factor, *block.args)).pruned(), block.data
