"""A trained net's weights, read back from its bundle's graph, so that bundles need hold them only once."""

import re
from itertools import pairwise
from pathlib import Path

import onnx
import torch
from onnx import numpy_helper
from torch import Tensor, nn

from curvelens.models.bundle.assembly import HALVED

_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d)


class StoredWeights:
    def __init__(self, path: Path) -> None:
        self._graph = onnx.load(path, load_external_data=False).graph
        self._tensors = {
            _bare(tensor.name.removesuffix(HALVED)): torch.tensor(numpy_helper.to_array(tensor)).float()
            for tensor in self._graph.initializer
        }

    def restore(self, model: nn.Module) -> None:
        """Fill in every weight that kept its name. A norm that export folded into the layer before it stays folded."""
        leaves = [(name, module) for name, module in model.named_modules() if not any(module.children())]
        for (name, layer), (following, norm) in pairwise(leaves):
            biases = (self._tensors.get(_bare(f"{name}.{suffix}")) for suffix in ("weight_bias", "bias"))
            bias = next((each for each in biases if each is not None), None)
            folded = isinstance(norm, _NORMS) and _bare(f"{following}.running_var") not in self._tensors
            if isinstance(layer, nn.Conv2d | nn.Linear) and folded and bias is not None:
                layer.bias = nn.Parameter(bias)
                model.set_submodule(following, nn.Identity())
        for name, own in (*model.named_parameters(), *model.named_buffers()):
            if (stored := self._tensors.get(_bare(name))) is not None and stored.shape == own.shape:
                own.data.copy_(stored)

    def class_weights(self, shape: torch.Size) -> Tensor | None:
        """Of the last product. Export scales them, and drops their name."""
        products = (node for node in reversed(self._graph.node) if node.op_type == "Gemm")
        stored = (self._tensors.get(_bare(node.input[1])) for node in products)
        return next((each for each in stored if each is not None and each.shape == shape), None)

    def gains(self, axes: str) -> Tensor | None:
        """The constant that multiplies a product with the weight of that name."""
        products = {node.output[0] for node in self._graph.node if _bare(node.input[-1]) == _bare(axes)}
        factors = (node.input[1] for node in self._graph.node if node.op_type == "Mul" and node.input[0] in products)
        return next((self._tensors.get(_bare(name)) for name in factors), None)


def _bare(name: str) -> str:
    """Without the wrappers that a net may have had around it."""
    return re.sub(r"^(encoder\.|backbone\.)+", "", name)
