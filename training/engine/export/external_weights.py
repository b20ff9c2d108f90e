"""Exports a net on a pretrained transformer without its unchanged weights, which serving gets from the hub."""

import logging
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from huggingface_hub import hf_hub_download
from safetensors import safe_open
from torch import Tensor, nn

from curvelens.models.bundle.assembly import EXTERNAL_PREFIX, assemble
from curvelens.models.bundle.folder import file_hash
from curvelens.models.bundle.manifest import Backbone, GraphFiles
from curvelens.models.bundle.runtime import Session
from curvelens.models.images.decode import Pixels
from curvelens.models.nets.extractor import Extractor
from curvelens.models.nets.vit import IntermediateVit
from curvelens.training.engine.export import int8
from curvelens.training.engine.export.bundle import graph_files, write_reference
from curvelens.training.engine.export.graph import check_parity, export_graph, save_halved

_WEIGHTS, _TRANSFORMER = "model.safetensors", "backbone.backbone.vit"

logger = logging.getLogger(__name__)


class _WeightsAsInputs(nn.Module):
    """Takes the backbone's weights as graph inputs, so that constant folding cannot copy them into the graph."""

    def __init__(self, encoder: nn.Module, names: list[str]) -> None:
        super().__init__()
        self.encoder, self._names = encoder, names

    def forward(self, pixels: Tensor, weights: list[Tensor]) -> Any:
        given = {f"{_TRANSFORMER}.{name}": weight for name, weight in zip(self._names, weights, strict=True)}
        return torch.func.functional_call(self.encoder, given, (pixels,))


class ExternalWeights(NamedTuple):
    """A net's `weights` that are still identical to those in the hub's `file`."""

    backbone: Backbone
    file: Path
    weights: dict[str, Tensor]


def find_external_weights(extractor: Extractor, *, pretrained: bool) -> ExternalWeights | None:
    wrapper = extractor.backbone
    published = wrapper.pretrained_cfg if pretrained and isinstance(wrapper, IntermediateVit) else {}
    # A file of another name is in another library's layout, which timm converts as it loads.
    if not (repository := published.get("hf_hub_id")) or published.get("hf_hub_filename") not in (None, _WEIGHTS):
        return None
    assert isinstance(wrapper, IntermediateVit)
    path = Path(hf_hub_download(repository, _WEIGHTS))
    with safe_open(path, "pt") as file:
        names, own = set(file.keys()), wrapper.vit.state_dict().items()
        unchanged = {name: each.clone() for name, each in own if name in names and file.get_tensor(name).equal(each)}
    backbone = Backbone(repository=repository, file=_WEIGHTS, size=path.stat().st_size, sha256=file_hash(path))
    return ExternalWeights(backbone, path, unchanged) if unchanged else None


def write_with_external_weights(
    net: nn.Module,
    outputs: Sequence[str],
    external: ExternalWeights,
    val: Pixels,
    check: int8.QualityCheck,
    folder: Path,
) -> GraphFiles:
    inputs = {EXTERNAL_PREFIX + name: weight for name, weight in external.weights.items()}
    graph = export_graph(_WeightsAsInputs(net, list(external.weights)), val[0], outputs, further_inputs=inputs)
    save_halved(graph, folder / (files := graph_files("encoder")).float_graph)
    with tempfile.TemporaryDirectory() as name:
        assemble(folder / files.float_graph, external.file, files, assembled := Path(name))
        float_session, int8_session = Session(assembled / files.float_graph), Session(assembled / str(files.int8_graph))
        check_parity(net, float_session, val[:5])
        if reason := int8.reason_if_worse(int8_session, float_session, val, check, timed=2):
            logger.warning("The bundle has no int8 graph, because %s.", reason)
            files = files.model_copy(update={"int8_graph": None})
        write_reference(files, assembled, (val.shape[1], val.shape[2]))
        (folder / files.reference).write_bytes((assembled / files.reference).read_bytes())
    return files
