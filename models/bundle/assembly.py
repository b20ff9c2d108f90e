"""Inserting a backbone's external weights into a graph that was stored without them, and quantising it to int8."""

from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper
from safetensors.numpy import load_file

from curvelens.models.bundle.manifest import GraphFiles
from curvelens.models.bundle.runtime import fold_constants
from curvelens.models.errors import BundleError

EXTERNAL_PREFIX = "borrowed."
"""Prefixes the graph input of each external weight, before its published name. Stored graphs fix the value."""
HALVED = ".half"
"""Ends the name of a weight that is stored as float16."""

_CONSTANTS = {
    "int8.one": np.float32(1),
    "int8.step": np.float32(1 / 127),
    "int8.zero": np.uint8(128),
    "int8.least": np.float32(1e-12),
    "int8.last_axis": np.array([-1]),
}
_MICROSOFT = "com.microsoft"


def assemble(stored_graph: Path, weights: Path, files: GraphFiles, folder: Path) -> None:
    """Write the complete float graph into `folder`, and its int8 version if `files` names one."""
    model, tensors = onnx.load(stored_graph, load_external_data=False), load_file(weights)
    own = {tensor.name.removesuffix(HALVED) for tensor in model.graph.initializer}
    for wanted in [each for each in model.graph.input if each.name.startswith(EXTERNAL_PREFIX)]:
        if (tensor := tensors.pop(name := wanted.name.removeprefix(EXTERNAL_PREFIX), None)) is None:
            raise BundleError(f"The backbone has no weight {name}.")
        model.graph.initializer.append(numpy_helper.from_array(tensor.astype(np.float32, copy=False), wanted.name))
        model.graph.input.remove(wanted)
    fold_constants(model.SerializeToString(), folder / files.float_graph)
    if files.int8_graph:
        onnx.save(_quantised(onnx.load(folder / files.float_graph), excluded=own), folder / files.int8_graph)


def _quantised(model: onnx.ModelProto, excluded: set[str]) -> onnx.ModelProto:
    """Apply dynamic int8 quantisation to each MatMul, with symmetric weights and a scale for each output column."""
    graph, nodes = model.graph, []
    weights = {
        tensor.name: tensor for tensor in graph.initializer if len(tensor.dims) == 2 and tensor.name not in excluded
    }
    for node in graph.node:
        if node.op_type == "MatMul" and (weight := weights.pop(node.input[1], None)):
            matrix = numpy_helper.to_array(weight)
            steps = np.abs(matrix).max(axis=0).clip(1e-12) / 127
            weight.CopyFrom(numpy_helper.from_array(np.rint(matrix / steps).astype(np.int8), weight.name))
            graph.initializer.append(numpy_helper.from_array(steps / 127, f"{weight.name}.steps"))
            nodes += _per_token_matmul(node.input[0], weight.name, node.output[0])
        else:
            nodes.append(node)
    graph.initializer.extend(numpy_helper.from_array(np.asarray(value), name) for name, value in _CONSTANTS.items())
    del graph.node[:], graph.value_info[:]
    graph.node.extend(nodes)
    if all(each.domain != _MICROSOFT for each in model.opset_import):
        model.opset_import.append(helper.make_opsetid(_MICROSOFT, 1))
    return model


def _per_token_matmul(x: str, weight: str, y: str) -> list[onnx.NodeProto]:
    """Build an int8 MatMul with a scale for each token. ONNX Runtime's own shares one scale over the whole batch."""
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
