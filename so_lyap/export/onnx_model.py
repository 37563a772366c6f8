"""A monitor as an ONNX model in float64: (R, x) -> (value, inside), for a batch of any size."""

import json
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from so_lyap.export.elementary import elementary
from so_lyap.export.monitor import Monitor
from so_lyap.graph import Network

_OPSETS = [helper.make_opsetid("", 17)]
_COMPARISONS = {"lt": "Less", "le": "LessOrEqual", "eq": "Equal"}


def onnx_model(monitor: Monitor) -> ModelProto:
    graph, system = elementary(monitor.graph), monitor.region.system
    writer = _Writer()
    entries = writer.node("Concat", writer.node("Flatten", "R"), "x", axis=1)
    # Each scalar of the graph is a column (batch, 1), or a constant that broadcasts to one.
    rows = writer.node("Shape", writer.column("x", 0))
    names: list[str] = []
    for op, args, data in graph.nodes:
        given = [names[arg] for arg in args]
        if op == "network":
            columns = (writer.node("Expand", name, rows) for name in given)
            names.append(writer.network(data, writer.node("Concat", *columns, axis=1)))
        elif op in ("input", "pick"):
            names.append(writer.column(given[0] if given else entries, data))
        else:
            names.append(writer.scalar(op, given, data))
    value, _, inside = (names[output] for output in graph.outputs)
    for output, name in (("value", value), ("inside", writer.node("Equal", inside, 1.0))):
        column = writer.node("Expand", name, rows)
        writer.nodes.append(helper.make_node("Squeeze", [column, writer.constant([1])], [output]))

    tensor, double = helper.make_tensor_value_info, TensorProto.DOUBLE
    inputs = [
        tensor("R", double, ["batch", system.n, system.n], "takes body to world"),
        tensor("x", double, ["batch", system.d], ", ".join(system.state_names)),
    ]
    outputs = [
        tensor("value", double, ["batch"], "V"),
        tensor("inside", TensorProto.BOOL, ["batch"], "within the limits, with V below the level"),
    ]
    model = helper.make_model(
        helper.make_graph(writer.nodes, "region", inputs, outputs, [*writer.constants.values()]),
        producer_name="so-lyap",
        opset_imports=_OPSETS,
        ir_version=helper.find_min_ir_version_for(_OPSETS),
    )
    helper.set_model_props(model, {key: json.dumps(fact) for key, fact in monitor.facts.items()})
    return model


class _Writer:
    """Each method adds nodes and returns the name of its result."""

    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: dict[tuple[Any, ...], TensorProto] = {}

    def constant(self, value: Any) -> str:
        array = np.asarray(value)
        tensor = numpy_helper.from_array(array, f"c{len(self.constants)}")
        return self.constants.setdefault((array.dtype, array.shape, array.tobytes()), tensor).name

    def node(self, op: str, *inputs: Any, **attributes: Any) -> str:
        names = [given if isinstance(given, str) else self.constant(given) for given in inputs]
        self.nodes.append(helper.make_node(op, names, [f"t{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def column(self, matrix: str, index: int) -> str:
        return self.node("Gather", matrix, [index], axis=1)

    def scalar(self, op: str, args: list[str], data: Any) -> str:
        node = self.node
        match op, *args:
            case ("const",):
                return self.constant(data)
            case "pow", a:
                return node("Pow", a, data)
            case "lt" | "le" | "eq", a, b:
                return node("Cast", node(_COMPARISONS[op], a, b), to=TensorProto.DOUBLE)
            case "where", test, a, b:
                return node("Where", node("Equal", test, 0.0), b, a)
        return node(op.capitalize(), *args)

    def network(self, network: Network, u: str) -> str:
        h = u
        for k, (weight, bias) in enumerate(zip(network.weights, network.biases, strict=True)):
            if k and network.activation == "tanh":
                h = self.node("Tanh", h)
            elif k:
                h = self.node(
                    "Div", h, self.node("Add", self.node("Exp", self.node("Neg", h)), 1.0)
                )
            product = self.node("MatMul", h, weight.mT.double().numpy(force=True))
            h = self.node("Add", product, bias[:, None].double().numpy(force=True))
        return self.node("ReduceMean", h, axes=[0], keepdims=0)
