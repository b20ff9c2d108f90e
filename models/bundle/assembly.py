"""Putting a backbone's published weights into a graph that was stored without them, and quantising it. No torch."""

from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper
from safetensors.numpy import load_file

from curvelens.models.bundle.manifest import GraphFiles
from curvelens.models.bundle.runtime import fold_constants
from curvelens.models.errors import BundleError

BORROWED = "borrowed."
"""A stored graph has an input for each of the backbone's weights, under this and the weight's published name."""
HALVED = ".half"
"""Ends the name of a weight that is stored in half precision."""

_CONSTANTS = {
    "int8.one": np.float32(1),
    "int8.step": np.float32(1 / 127),
    "int8.zero": np.uint8(128),
    "int8.least": np.float32(1e-12),
    "int8.last_axis": np.array([-1]),
}
_MICROSOFT = "com.microsoft"


def assemble(skeleton: Path, weights: Path, files: GraphFiles, folder: Path) -> None:
    model, tensors = onnx.load(skeleton, load_external_data=False), load_file(weights)
    own = {tensor.name.removesuffix(HALVED) for tensor in model.graph.initializer}
    for wanted in [each for each in model.graph.input if each.name.startswith(BORROWED)]:
        if (tensor := tensors.pop(wanted.name.removeprefix(BORROWED), None)) is None:
            raise BundleError(f"The backbone has no weight {wanted.name.removeprefix(BORROWED)}.")
        model.graph.initializer.append(numpy_helper.from_array(tensor.astype(np.float32, copy=False), wanted.name))
        model.graph.input.remove(wanted)
    fold_constants(model.SerializeToString(), folder / files.float_graph)
    if files.int8_graph:
        onnx.save(_quantised(onnx.load(folder / files.float_graph), spared=own), folder / files.int8_graph)


def _quantised(model: onnx.ModelProto, spared: set[str]) -> onnx.ModelProto:
    graph, nodes = model.graph, []
    weights = {
        tensor.name: tensor for tensor in graph.initializer if len(tensor.dims) == 2 and tensor.name not in spared
    }
    for node in graph.node:
        if node.op_type == "MatMul" and (weight := weights.pop(node.input[1], None)):
            matrix = numpy_helper.to_array(weight)
            steps = np.abs(matrix).max(axis=0).clip(1e-12) / 127
            weight.CopyFrom(numpy_helper.from_array(np.rint(matrix / steps).astype(np.int8), weight.name))
            graph.initializer.append(numpy_helper.from_array(steps / 127, f"{weight.name}.steps"))
            nodes += _product_by_token(node.input[0], weight.name, node.output[0])
        else:
            nodes.append(node)
    graph.initializer.extend(numpy_helper.from_array(np.asarray(value), name) for name, value in _CONSTANTS.items())
    del graph.node[:], graph.value_info[:]
    graph.node.extend(nodes)
    if all(each.domain != _MICROSOFT for each in model.opset_import):
        model.opset_import.append(helper.make_opsetid(_MICROSOFT, 1))
    return model


def _product_by_token(x: str, weight: str, y: str) -> list[onnx.NodeProto]:
    """An 8-bit product in which each token has its own scale. ONNX Runtime's own would share one over the batch."""
    operands = [f"{y}.bytes", weight, "int8.one", f"{weight}.steps", "int8.zero"]
    return [
        helper.make_node("Abs", [x], [f"{y}.sizes"]),
        helper.make_node("ReduceMax", [f"{y}.sizes", "int8.last_axis"], [f"{y}.largest"]),
        helper.make_node("Max", [f"{y}.largest", "int8.least"], [f"{y}.scale"]),
        helper.make_node("Div", [x, f"{y}.scale"], [f"{y}.shares"]),
        helper.make_node("QuantizeLinear", [f"{y}.shares", "int8.step", "int8.zero"], [f"{y}.bytes"]),
        helper.make_node("MatMulIntegerToFloat", operands, [f"{y}.unscaled"], domain=_MICROSOFT),
        helper.make_node("Mul", [f"{y}.unscaled", f"{y}.scale"], [y]),
    ]
