"""Reads a net's weights back from its ONNX graph, so that a bundle needs no torch checkpoint for warm starts."""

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
            _unprefixed(tensor.name.removesuffix(HALVED)): torch.tensor(numpy_helper.to_array(tensor)).float()
            for tensor in self._graph.initializer
        }

    def restore(self, model: nn.Module) -> None:
        """Load every weight whose name survived export. A batch norm that export folded is replaced by identity."""
        leaves = [(name, module) for name, module in model.named_modules() if not any(module.children())]
        for (name, layer), (following, norm) in pairwise(leaves):
            biases = (self._tensors.get(_unprefixed(f"{name}.{suffix}")) for suffix in ("weight_bias", "bias"))
            bias = next((each for each in biases if each is not None), None)
            folded = isinstance(norm, _NORMS) and _unprefixed(f"{following}.running_var") not in self._tensors
            if isinstance(layer, nn.Conv2d | nn.Linear) and folded and bias is not None:
                layer.bias = nn.Parameter(bias)
                model.set_submodule(following, nn.Identity())
        for name, own in (*model.named_parameters(), *model.named_buffers()):
            if (stored := self._tensors.get(_unprefixed(name))) is not None and stored.shape == own.shape:
                own.data.copy_(stored)

    def class_weights(self, shape: torch.Size) -> Tensor | None:
        """Find the head's weights by their shape in the last matrix product, since export drops their name."""
        products = (node for node in reversed(self._graph.node) if node.op_type == "Gemm")
        stored = (self._tensors.get(_unprefixed(node.input[1])) for node in products)
        return next((each for each in stored if each is not None and each.shape == shape), None)

    def gains(self, axes: str) -> Tensor | None:
        """Return the constant that scales the product with the weight named `axes`, if there is one."""
        products = {node.output[0] for node in self._graph.node if _unprefixed(node.input[-1]) == _unprefixed(axes)}
        factors = (node.input[1] for node in self._graph.node if node.op_type == "Mul" and node.input[0] in products)
        return next((self._tensors.get(_unprefixed(name)) for name in factors), None)


def _unprefixed(name: str) -> str:
    """Strip the prefixes of wrapper modules from a weight's name."""
    return re.sub(r"^(encoder\.|backbone\.)+", "", name)
