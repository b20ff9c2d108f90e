"""Exports a torch module to ONNX, and checks that the graph gives the same outputs."""

import logging
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from onnx import numpy_helper
from torch import Tensor, nn

from curvelens.models.bundle.assembly import HALVED
from curvelens.models.bundle.runtime import Outputs, Session
from curvelens.models.errors import ExportError
from curvelens.training.data.disk_array import Inputs, in_batches

_TOLERANCE = 0.02  # About ten times the error that storing the weights in half precision causes.
_SMALLEST_HALVED = 1024


def export_graph(
    module: nn.Module,
    example: NDArray[Any],
    outputs: Sequence[str],
    *,
    any_size: bool = False,
    input_name: str = "pixels",
    further_inputs: Mapping[str, Tensor] | None = None,
) -> onnx.ModelProto:
    """Export with a dynamic batch size. `example` is one input, and the module gets `further_inputs` as a list.

    With `any_size`, the graph takes every height and width that is a multiple of 16.
    """
    further = [list(further_inputs.values())] if further_inputs else []
    shape = {0: torch.export.Dim("batch")}
    if any_size:
        shape |= {1: 16 * torch.export.Dim("rows", min=2), 2: 16 * torch.export.Dim("columns", min=2)}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        # Trace with two inputs, because the exporter treats a dimension of size 1 as constant.
        program = torch.onnx.export(
            module.eval(),
            (torch.tensor(np.stack([example, example])), *further),
            input_names=[input_name, *(further_inputs or ())],
            output_names=list(outputs),
            dynamic_shapes=(shape, *([None] * len(each) for each in further)),
            verbose=False,
        )
    assert program is not None
    model: onnx.ModelProto = program.model_proto
    graph = model.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        del part.metadata_props[:]  # Stack traces, with the paths of the machine that exported.
    return model


def save_halved(model: onnx.ModelProto, path: Path) -> None:
    """Save the graph with its large weights in float16. ONNX Runtime casts them back once, at load."""
    halved = onnx.ModelProto()
    halved.CopyFrom(model)
    for tensor in halved.graph.initializer:
        weights, name = numpy_helper.to_array(tensor), tensor.name
        if weights.dtype == np.float32 and weights.size >= _SMALLEST_HALVED and np.abs(weights).max() < 6e4:
            tensor.CopyFrom(numpy_helper.from_array(weights.astype(np.float16), name + HALVED))
            halved.graph.node.insert(0, onnx.helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT))
    onnx.save(halved, path)


def check_parity(module: nn.Module, session: Session, images: NDArray[Any]) -> None:
    for batch in (images[:1], images[:3], images[:32]):
        with torch.no_grad():
            expected = module(torch.tensor(batch))
        outputs = session.run(np.ascontiguousarray(batch)).items()
        for (name, found), wanted in zip(outputs, expected if isinstance(expected, tuple) else [expected], strict=True):
            gap = np.abs(found - wanted.numpy()).max() / max(1, wanted.abs().max().item())
            if not gap <= _TOLERANCE:
                raise ExportError(f"The graph's {name} differs from torch by {gap:.3g} in a batch of {len(batch)}.")


def run_all(session: Session, images: Inputs) -> Outputs:
    batches = list(map(session.run, in_batches(images, 32)))
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}
