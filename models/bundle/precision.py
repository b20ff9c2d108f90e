"""Lowering the precision of a graph's backbone. Colour normalisation and geometry always stay in float32."""

from collections.abc import Collection
from pathlib import Path

import onnx

_IN_HALF = ".float16"


def outside_the_backbone(graph: onnx.GraphProto, ends: Collection[str] = ("Conv",)) -> list[str]:
    """List the nodes before the first convolution, and after the last of the operators `ends`."""
    operators = [node.op_type for node in graph.node]
    if "Conv" not in operators:
        return [node.name for node in graph.node]
    first, last = operators.index("Conv"), max(place for place, name in enumerate(operators) if name in ends)
    while last + 1 < len(operators) and operators[last + 1] in ("Add", "Relu"):
        last += 1
    return [node.name for place, node in enumerate(graph.node) if not first <= place <= last]


def in_half_precision(path: Path) -> bytes:
    """Convert the backbone to float16. ONNX Runtime's converter would also round between the excluded nodes."""
    graph = (model := onnx.shape_inference.infer_shapes(onnx.load(path))).graph
    excluded = set(outside_the_backbone(graph, ("Conv", "LayerNormalization")))
    floats = {each.name for each in graph.value_info if each.type.tensor_type.elem_type == onnx.TensorProto.FLOAT}
    floats |= {each.name for each in graph.initializer if each.data_type == onnx.TensorProto.FLOAT}
    needed_as_float32 = {name for node in graph.node if node.name in excluded for name in node.input}
    halved, nodes = set[str](), []
    for node in graph.node:
        if node.name in excluded:
            nodes.append(node)
            continue
        entering, leaving = floats.intersection(node.input) - halved, floats.intersection(node.output)
        halved |= entering | leaving
        for names in (node.input, node.output):
            names[:] = [name + _IN_HALF * (name in floats) for name in names]
        nodes += (_cast(name, name + _IN_HALF, onnx.TensorProto.FLOAT16) for name in sorted(entering))
        nodes += (node, *(_cast(name + _IN_HALF, name, onnx.TensorProto.FLOAT) for name in leaving & needed_as_float32))
    del graph.node[:], graph.value_info[:]
    graph.node.extend(nodes)
    return bytes(model.SerializeToString())


def _cast(source: str, target: str, kind: int) -> onnx.NodeProto:
    return onnx.helper.make_node("Cast", [source], [target], to=kind)
