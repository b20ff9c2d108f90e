"""Tiny bundles, with any kernel."""

import shutil
from pathlib import Path

import numpy as np
import torch

from curvelens.models.bundle.catalogue import BUILT_IN
from curvelens.models.bundle.folder import Bundle, file_hash, write_manifest
from curvelens.models.bundle.manifest import GraphFiles, KernelParameters, Manifest
from curvelens.models.geometry import sphere
from curvelens.models.geometry.kernels import named_kernel
from curvelens.training.engine.export.bundle import write_reference
from curvelens.training.engine.export.graph import export_graph, save_halved

PARAMETERS = {"curvature": 1.0, "entry": "clip", "xi": 0.8, "alpha": 0.7}


class Tiny(torch.nn.Module):
    def __init__(self, name, dimensions=12):
        super().__init__()
        self.on_sphere = name == "sphere"
        self.kernel = named_kernel("sphere", "cosine") if self.on_sphere else named_kernel("", name, **PARAMETERS)
        self.register_buffer("weight", torch.randn(48, dimensions, generator=torch.Generator().manual_seed(0)) / 10)

    def points(self, pixels):
        x = (pixels.flatten(1).to(self.weight.dtype) / 255 - 0.5) @ self.weight
        return sphere.project(x) if self.on_sphere else self.kernel.points(x)

    def forward(self, pixels):
        return self.kernel.embed(self.points(pixels))


def tiny_bundle(folder, name, dimensions=12):
    folder.mkdir(parents=True)
    model, files = Tiny(name, dimensions), GraphFiles(float_graph="encoder.onnx", reference="encoder.reference.npz")
    save_halved(export_graph(model, np.zeros((4, 4, 3), np.uint8), ["embedding"]), folder / files.float_graph)
    write_reference(files, folder, (4, 4))
    manifest = Manifest(
        input_size=(4, 4),
        space=model.kernel.space,
        kernel="cosine" if model.on_sphere else name,
        kernel_parameters=KernelParameters(**PARAMETERS),
        metric=model.kernel.metric,
        labels=(),
        encoder=files,
        files={path.name: file_hash(path) for path in folder.iterdir()},
    )
    write_manifest(folder, manifest)
    return Bundle.open(folder)


def released_malaria(folder):
    """The built-in model of release 0.3.0, which scores fields with the single-cell encoder that today's still has."""
    shutil.copytree(Path(__file__).parent / "releases" / "0.3.0" / "malaria", folder)
    for file in (BUILT_IN / "malaria").glob("encoder.*"):
        shutil.copy(file, folder)
    return Bundle.open(folder)
