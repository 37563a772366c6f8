"""Merges a graph's nodes into the machine's longer instructions, without changing a bit.

The machine's time goes on loading and storing registers, so a product inside a sum is nearly free.
"""

from collections import Counter

from so_lyap.graph.program import Graph, Node, ancestors


def fused(graph: Graph) -> dict[int, Node]:
    """The nodes that the outputs still need, by index. With constants k and l, some become
    `scale` k·a, `shift` a + k, `blend` k·a + l·b, or `blend_product` k·(a·b) + l·c."""
    uses = Counter([*graph.outputs, *(arg for node in graph.nodes for arg in node.args)])
    nodes: list[Node] = []
    for node in graph.nodes:
        node = _with_constant(node, graph)
        nodes.append(_blended(node, nodes, uses) if node.op in ("add", "sub") else node)
    return {index: nodes[index] for index in ancestors(nodes, graph.outputs)}


def _with_constant(node: Node, graph: Graph) -> Node:
    if node.op in ("mul", "add", "sub"):
        for a, b in (node.args, node.args[::-1])[: 1 if node.op == "sub" else 2]:
            op, _, value = graph.nodes[b]
            if op == "const":
                value = -value if node.op == "sub" else value
                return Node("scale" if node.op == "mul" else "shift", (a,), value)
    return Node("scale", node.args, -1.0) if node.op == "neg" else node


def _blended(node: Node, nodes: list[Node], uses: Counter[int]) -> Node:
    terms = []
    for arg, sign in zip(node.args, (1.0, -1.0 if node.op == "sub" else 1.0), strict=True):
        op, inner, factor = nodes[arg]
        terms.append((inner[0], sign * factor) if op == "scale" else (arg, sign))
    for ((a, k), (c, l)), arg in zip((terms, terms[::-1]), node.args, strict=True):
        if nodes[a].op == "mul" and uses[a] == uses[arg] == 1:
            return Node("blend_product", (*nodes[a].args, c), (k, l))
    args, factors = zip(*terms, strict=True)
    return Node("blend", args, factors)
